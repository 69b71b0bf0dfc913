# A Julia host as Reactant.jl is one: plain ccalls, finalizers, and an error hook that throws.
# `julia host.jl LIBRARY CASE [ARGUMENTS]` runs one of the functions in host_cases.jl.
using Libdl

const LIB = ARGS[1]
const Handle = Ptr{Cvoid}

struct LibraryError <: Exception
    message::String
end
throw_error(message::Cstring) = throw(LibraryError(unsafe_string(message)))
unsafe_store!(
    Ptr{Handle}(dlsym(dlopen(LIB, RTLD_DEEPBIND), :ReactantThrowError)),
    @cfunction(throw_error, Union{}, (Cstring,)),
)

function thrown(work)
    try
        work()
    catch exception
        return exception
    end
    error("nothing was thrown")
end

mutable struct Buffer
    handle::Handle
    Buffer(handle) = finalizer(b -> @ccall(LIB.PjRtBufferFree(b.handle::Handle)::Cvoid), new(handle))
end
Base.unsafe_convert(::Type{Handle}, buffer::Buffer) = buffer.handle

const CLIENT = Ref(C_NULL)
client() = CLIENT[] != C_NULL ? CLIENT[] : (CLIENT[] = @ccall LIB.MakeCPUClient(1::UInt8, 0::Cint)::Handle)
device() = @ccall LIB.ClientGetDevice(client()::Handle, 0::Cint)::Handle

compile(text) = @ccall LIB.ReactantCompile(
    client()::Handle, text::Ptr{UInt8}, sizeof(text)::Csize_t, C_NULL::Handle, 0::Csize_t
)::Handle

upload(data::Array{Int64}) = Buffer(@ccall LIB.ArrayFromHostBuffer(
    client()::Handle, data::Ptr{Int64}, 5::UInt64, ndims(data)::Csize_t,
    Int64[size(data)...]::Ptr{Int64}, device()::Handle,
)::Handle)
upload(value::Int64) = upload(fill(value))

function launch(program, argument::Buffer)
    result = Ref{Handle}()
    GC.@preserve argument @ccall LIB.XLAExecute(
        program::Handle, 1::Cint, argument.handle::Ref{Handle}, C_NULL::Handle, 1::Cint,
        result::Ref{Handle}, C_NULL::Handle, C_NULL::Handle,
    )::Cvoid
    Buffer(result[])
end

"The buffer's first element."
function download(buffer::Buffer)
    value = Ref{Int64}()
    @ccall LIB.CopyFromBuffer(
        client()::Handle, buffer::Handle, value::Ref{Int64}, 0::Csize_t, 8::Csize_t, C_NULL::Handle
    )::Cvoid
    value[]
end

const T = "tensor<i64>"
main(body, result=T) = "func.func @main(%x: $T) -> $result { $body return %y : $result }"
doubles() = download(launch(compile(main("%y = stablehlo.add %x, %x : $T")), upload(21))) == 42

const BODY = Ref{Function}()
function callback(inputs::Ptr{Ptr{Int64}}, outputs::Ptr{Ptr{Int64}}, ::Int32)
    unsafe_store!(unsafe_load(outputs), BODY[](unsafe_load(unsafe_load(inputs))))
    true
end

"A program that applies `body`: on one of XLA's threads if `queued`, and else on the caller's."
function calling(body; queued=true)
    BODY[] = body
    address = Int(@cfunction(callback, Bool, (Ptr{Ptr{Int64}}, Ptr{Ptr{Int64}}, Int32)))
    wide = queued ? "tensor<100000xi64>" : "tensor<1xi64>"
    compile(main("""
        %0 = stablehlo.broadcast_in_dim %x, dims = [] : ($T) -> $wide
        %1 = stablehlo.iota dim = 0 : $wide
        %2 = stablehlo.add %0, %1 : $wide
        %y = stablehlo.custom_call @reactant_julia_callback(%2) {api_version = 4 : i32,
            backend_config = {callback_ptr = $address : i64}} : ($wide) -> $T
        """))
end

"Holds a callback, without Julia's scheduler, until `flag` is set."
hold(flag) = while !flag[]
    GC.safepoint()
    Libc.systemsleep(0.001)
end

kib(field) = parse(Int, match(Regex("$field:\\s*(\\d+)"), read("/proc/self/status", String))[1])

load(path) = begin
    error = Ref{Cstring}()
    table = @ccall LIB.LoadPjrtPlugin("fake"::Cstring, path::Cstring, error::Ref{Cstring})::Handle
    table == C_NULL ? unsafe_string(error[]) : :loaded
end

"""
Presses Ctrl-C `times` times while the main thread is in `work`, and returns what that throws. The
presses come from C, so that Julia's handling of them cannot hold them up.
"""
function interrupted(work, times=1)
    Base.exit_on_sigint(false)
    presser = dlopen(ENV["PRESSER"])
    ccall(dlsym(presser, :press_once_asleep), Cvoid, (Cint,), times)
    settled(work, dlsym(presser, :finish), min(times, 4))
end

"""
What `work` throws, once every press has landed. One that is under way when the wait ends can land
anywhere, even in a `catch`, and then takes the next of the nested `handlers`.
"""
function settled(work, finish, handlers)
    exception = thrown(() -> handlers == 1 ? work() : throw(settled(work, finish, handlers - 1)))
    ccall(finish, Cvoid, ())
    Base.disable_sigint(() -> nothing)
    exception
end

include("host_cases.jl")
Base.invokelatest(getfield(Main, Symbol(ARGS[2])), ARGS[3:end]...)
println("passed")
