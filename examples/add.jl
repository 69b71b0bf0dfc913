# Compiles a program, runs it on two arrays and prints the result.

const lib = joinpath(@__DIR__, "..", "target", "release", "libReactantExtra.so")
const Handle = Ptr{Cvoid}
const F32 = 11

# From here on, a call that fails throws.
fail(message::Cstring)::Nothing = error(unsafe_string(message))
unsafe_store!(cglobal((:ReactantThrowError, lib), Ptr{Cvoid}), @cfunction(fail, Cvoid, (Cstring,)))

program = """
    func.func @main(%x: tensor<3xf32>, %y: tensor<3xf32>) -> tensor<3xf32> {
      %sum = stablehlo.add %x, %y : tensor<3xf32>
      return %sum : tensor<3xf32>
    }"""

client = @ccall lib.MakeCPUClient(1::UInt8, 0::Cint)::Handle
device = @ccall lib.ClientGetDevice(client::Handle, 0::Cint)::Handle
add = @ccall lib.ReactantCompile(
    client::Handle, program::Ptr{UInt8}, sizeof(program)::Csize_t, C_NULL::Ptr{UInt8}, 0::Csize_t
)::Handle

# The library is row-major, so it takes Julia's dimensions in reverse.
upload(x::Array{Float32})::Handle = @ccall lib.ArrayFromHostBuffer(
    client::Handle, x::Ptr{Float32}, F32::UInt64, ndims(x)::Csize_t,
    Int64[reverse(size(x))...]::Ptr{Int64}, device::Handle,
)::Handle

arguments = [upload(Float32[1, 2, 3]), upload(Float32[10, 20, 30])]
result = Ref{Handle}()
@ccall lib.XLAExecuteSharded(
    add::Handle, 2::Cint, arguments::Ptr{Handle}, device::Handle, C_NULL::Ptr{UInt8},
    1::Cint, result::Ptr{Handle}, C_NULL::Ptr{UInt8}, C_NULL::Ptr{Handle},
)::Cvoid

total = zeros(Float32, 3)
@ccall lib.BufferToHost(result[]::Handle, total::Ptr{Float32})::Cvoid
println(total)

for buffer in [arguments; result[]]
    @ccall lib.PjRtBufferFree(buffer::Handle)::Cvoid
end
@ccall lib.ExecutableFree(add::Handle)::Cvoid
@ccall lib.FreeClient(client::Handle)::Cvoid
