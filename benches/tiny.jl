# Times the tiny program from Julia: julia tiny.jl LIBRARY FOLDER
const lib = ARGS[1]
const Handle = Ptr{Cvoid}

function step(executable::Handle, arguments::Vector{Handle}, device::Handle)::Nothing
    result, future, has_future = Ref{Handle}(), Ref{Handle}(), Ref{UInt8}()
    @ccall lib.XLAExecuteSharded(
        executable::Handle, 2::Cint, arguments::Ptr{Handle}, device::Handle, C_NULL::Ptr{UInt8},
        1::Cint, result::Ptr{Handle}, has_future::Ptr{UInt8}, future::Ptr{Handle},
    )::Cvoid
    @ccall lib.FutureAwait(future[]::Handle)::Cvoid
    @ccall lib.FreeFuture(future[]::Handle)::Cvoid
    return @ccall lib.PjRtBufferFree(result[]::Handle)::Cvoid
end

function main(code::String)::Nothing
    client = @ccall lib.MakeCPUClient(1::UInt8, 0::Cint)::Handle
    device = @ccall lib.ClientGetDevice(client::Handle, 0::Cint)::Handle
    executable = @ccall lib.ReactantCompile(
        client::Handle, code::Cstring, sizeof(code)::Csize_t, C_NULL::Handle, 0::Csize_t
    )::Handle
    x = @ccall lib.ArrayFromHostBuffer(
        client::Handle, zeros(Float32, 4)::Ptr{Float32}, 11::UInt64, 1::Csize_t, [4]::Ptr{Int64},
        device::Handle,
    )::Handle
    arguments, calls = [x, x], 8191
    times = [@elapsed(foreach(_ -> step(executable, arguments, device), 1:calls)) for _ in 1:11]
    (@ccall lib.ReactantLastErrorCode()::Int32) == 0 || error("the program failed")
    return println("{\"seconds\": $(sort(times[3:end])[5] / calls)}")
end

main(read(joinpath(ARGS[2], "program.mlir"), String))
