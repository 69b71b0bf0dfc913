using Base.Threads: @spawn, Atomic

function hook_throws()
    buffer, program = upload(1), compile(main("%y = stablehlo.add %x, %x : $T"))
    wrong = upload([1, 2])
    function fail(rounds)
        for _ in 1:rounds
            @assert occursin("should be s64[]", thrown(() -> launch(program, wrong)).message)
            @assert occursin("got NULL", thrown(() -> launch(C_NULL, buffer)).message)
        end
    end
    # Bytes in use by malloc: the eighth field of mallinfo2.
    in_use() = (GC.gc(); (@ccall mallinfo2()::NTuple{10,Csize_t})[8] % Int)
    fail(100), in_use()
    before = in_use()
    fail(10_000)
    @assert in_use() - before < 100_000
    foreach(wait, [@spawn fail(2_500) for _ in 1:4])
    @assert doubles()
    # Each throw has undone its deferral of Ctrl-C.
    @assert occursin("sigatomic", thrown(() -> @ccall jl_sigatomic_end()::Cvoid).msg)
end

function callbacks_collect()
    for queued in (true, false)
        program = calling(x -> (GC.gc(false); sum(fill(x, 1000))); queued)
        @assert download(launch(program, upload(2))) == 2000
        tasks = [@spawn [download(launch(program, upload(i))) for i in 1:10] for _ in 1:4]
        @assert all(task -> fetch(task) == 1000:1000:10_000, tasks)
    end
end

function others_collect_during_a_wait()
    collected, started = Atomic{Bool}(false), Atomic{Bool}(false)
    result = launch(calling(x -> (started[] = true; hold(collected); x)), upload(3))
    waiter = @spawn download(result)
    @spawn (hold(started); Libc.systemsleep(0.2); GC.gc(); collected[] = true)
    @assert download(result) == 3 == fetch(waiter)
end

function callbacks_print()
    for queued in (true, false)
        program = calling(x -> (println("line ", x); sleep(0.001); x); queued)
        # More than the plugin queues without blocking.
        results = [launch(program, upload(i)) for i in 1:40]
        @assert download.(results) == 1:40
    end
end

function callbacks_call_the_library()
    other, ready = compile(main("%y = stablehlo.add %x, %x : $T")), upload(5)
    for queued in (true, false)
        program = calling(; queued) do x
            yield()
            @assert occursin("inside a callback", thrown(() -> launch(other, ready)).message)
            x + download(ready) + download(upload(1))
        end
        @assert download(launch(program, upload(1))) == 7
        tasks = [@spawn download(launch(program, upload(i))) for i in 1:20]
        @assert fetch.(tasks) == 7:26
    end
end

function dropped_results(wait_each)
    wide = "tensor<8388608xi64>"
    program = compile(main("%y = stablehlo.broadcast_in_dim %x, dims = [] : ($T) -> $wide", wide))
    rounds, kept = cld(50 * 10^9, 64 << 20), nothing
    for i in 1:rounds
        # The last result survives a collection, as a loop's state does, and so grows old.
        kept = launch(program, upload(i))
        wait_each == "wait" && @assert download(kept) == i
    end
    @assert download(kept) == rounds
    println("peak ", kib("VmHWM") * 1024)
end

"As Reactant.jl uploads: it drops each array's owner, even that of a shard which it will assemble."
function dropped_ifrt_uploads()
    ENV["XLA_FLAGS"] = "--xla_force_host_platform_device_count=4"
    data, collections = zeros(Int64, 8 << 20), Ref(0)
    devices = [@ccall LIB.ClientGetDevice(client()::Handle, id::Cint)::Handle for id in 0:3]
    function shard(device)
        handle = @ccall LIB.ifrt_client_make_single_shard_array_from_host_buffer(
            client()::Handle, data::Ptr{Int64}, 5::Cint, 1::Cint, length(data)::Ref{Int64},
            0::Cint, device::Handle, ""::Cstring,
        )::Handle
        finalizer(owner -> @ccall(LIB.ifrt_free_array(owner[]::Handle)::Cvoid), Ref(handle))[]
    end
    replicated = @ccall LIB.ReactantOpShardingDecode(""::Cstring, 0::Csize_t)::Handle
    sharding = @ccall LIB.ifrt_sharding_from_xla_hlo_sharding(
        client()::Handle, devices::Ptr{Handle}, 4::Int32,
        @ccall(LIB.ifrt_memory_kind_with_optional_memory_space()::Handle)::Handle,
        @ccall(LIB.hlo_sharding_from_op_sharding(replicated::Handle)::Handle)::Handle,
    )::Handle
    shards = fill(C_NULL, 4)
    for _ in 1:10
        shards[1] = shard(devices[1])
        before = Base.gc_num().pause
        for index in 2:4
            shards[index] = shard(devices[index])
        end
        whole = @ccall LIB.ifrt_client_assemble_array_from_single_shards(
            client()::Handle, 1::Int32, length(data)::Ref{Int64}, sharding::Handle, 4::Int32,
            shards::Ptr{Handle}, 2::Int32,
        )::Handle
        collections[] += Base.gc_num().pause - before
        finalizer(owner -> @ccall(LIB.ifrt_free_array(owner[]::Handle)::Cvoid), Ref(whole))
    end
    @assert collections[] == 0
    for used in (1, 2), round in 1:40
        shard(devices[mod1(round, used)])
    end
    @assert kib("VmHWM") < 1_800_000
end

function ctrl_c_in_waits()
    for times in (1, 1, 50, 50, 50), wait_in in (:download, :launch)
        released = Atomic{Bool}(false)
        program, argument = calling(x -> (hold(released); x)), upload(times)
        result = launch(program, argument)
        work = wait_in == :download ? () -> download(result) : () -> foreach(_ -> launch(program, argument), 1:100)
        @assert interrupted(work, times) isa InterruptException
        released[] = true
        @assert download(result) == times == download(launch(program, argument))
    end
    @assert doubles()
end

function ctrl_c_is_deferred_when_julia_says_so()
    result, value = launch(calling(x -> (Libc.systemsleep(2); x)), upload(9)), 0
    exception = interrupted(() -> (Base.disable_sigint(() -> value = download(result)); hold(Ref(false))))
    @assert exception isa InterruptException && value == 9
end

"With a plugin that hangs where FAKE_PLUGIN says."
function ctrl_c_in_a_load_and_a_compile()
    ENV["FAKE_PLUGIN"] = "hang@get"
    @assert interrupted(client) isa InterruptException
    ENV["FAKE_PLUGIN"] = ""
    client()
    ENV["FAKE_PLUGIN"] = "hang@compile"
    @assert interrupted(() -> compile(main("%y = stablehlo.negate %x : $T"))) isa InterruptException
    while @ccall(waitpid((-1)::Cint, C_NULL::Handle, 0x40000001::Cuint)::Cint) >= 0
        Libc.systemsleep(0.05)
    end
    ENV["FAKE_PLUGIN"] = ""
    @assert doubles()
end

function exit_with_callbacks_in_flight()
    started = Atomic{Bool}(false)
    program = calling(x -> (started[] = true; Libc.systemsleep(0.002); sum(fill(x, 1000))))
    global results = [launch(program, upload(i)) for i in 1:300]
    hold(started)
    atexit(() -> @ccall LIB.FreeClient(client()::Handle)::Cvoid)
end

function exit_with_a_callback_that_never_returns()
    started = Atomic{Bool}(false)
    global result = launch(calling(x -> (started[] = true; hold(Ref(false)))), upload(1))
    hold(started)
    atexit(() -> @ccall LIB.FreeClient(client()::Handle)::Cvoid)
end

"The main thread keeps Python's lock, as it does under PythonCall."
function python_state(libpython, plugin)
    python = dlopen(libpython, RTLD_GLOBAL)
    ccall(dlsym(python, :Py_InitializeEx), Cvoid, (Cint,), 0)
    message = load(plugin)
    @assert occursin("SIGABRT", message) && occursin("!(py_module != __null)", message)
    script = "import sys; sys.modules['fake_vendor_module'] = type(sys)('fake_vendor_module')"
    ccall(dlsym(python, :PyRun_SimpleString), Cint, (Cstring,), script)
    @assert load(plugin) == :loaded
    @assert @ccall(LIB.InitializePjrtPlugin("fake"::Cstring, C_NULL::Handle)::Cint) == 0
    @assert doubles()
end

using LinearAlgebra: BLAS

function loads_beside_blas(folder)
    BLAS.set_num_threads(2)
    started, done = Atomic{Bool}(false), Atomic{Bool}(false)
    products, matrix = Atomic{Int}(0), ones(300, 300)
    task = @spawn while !done[]
        @assert (matrix * matrix)[1] == 300
        products[] += 1
        started[] = true
    end
    hold(started)
    first, descriptors = products[], length(readdir("/proc/self/fd"))
    @assert all(index -> load("$folder/$index.so") == :loaded, 0:499)
    @assert products[] > first && length(readdir("/proc/self/fd")) == descriptors
    done[] = true
    wait(task)
end
