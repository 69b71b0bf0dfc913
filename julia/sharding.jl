# Checks of sharded programs in Reactant.jl, under whichever `xla_runtime` the project prefers.
#
#     XLA_FLAGS=--xla_force_host_platform_device_count=8 julia --project=path/to/project sharding.jl

using Random, Reactant, Test
using Reactant: Enzyme, Ops, XLA, to_rarray
using Reactant.Sharding: Mesh, NamedSharding

length(Reactant.addressable_devices()) >= 8 || error("XLA_FLAGS must ask for 8 devices")

const RNG = Xoshiro(1)
const MESH = Mesh(reshape(collect(0:7), 2, 4), (:x, :y))
const IS_IFRT = XLA.runtime() isa Val{:IFRT}

sample(dims::Int...) = randn(RNG, Float32, dims...) ./ 3
shard(x::Array, spec...; mesh::Mesh=MESH) = to_rarray(x; sharding=NamedSharding(mesh, spec))

function round_trips()
    x = sample(8, 16)
    for spec in ((:x, :y), (:y, :x), (nothing, :y), ((:x, :y), nothing), (nothing, nothing))
        @test Array(shard(x, spec...)) == x
    end
    uneven = sample(7, 10)
    @test Array(shard(uneven, :x, :y)) == uneven
    @test Array(@jit sum(shard(uneven, :x, :y); dims=1)) ≈ sum(uneven; dims=1)
end

function matmul()
    a, b = sample(32, 64), sample(64, 48)
    product = @jit shard(a, :x, :y) * shard(b, :y, :x)
    @test Reactant.Sharding.is_sharded(product)
    @test Array(product) ≈ Array(@jit to_rarray(a) * to_rarray(b))
    @test Array(product) ≈ a * b
    @test Array(@jit shard(a, :x, :y) * to_rarray(b)) ≈ a * b
end

loss(w1, w2, x, y) = sum(abs2, w2 * tanh.(w1 * x) .- y) / length(y)

function train!(w1, w2, x, y)
    d1, d2 = Enzyme.gradient(Enzyme.Reverse, loss, w1, w2, Enzyme.Const(x), Enzyme.Const(y))
    w1 .-= 0.1f0 .* d1
    w2 .-= 0.1f0 .* d2
    return nothing
end

function train_by_hand!(w1, w2, x, y)
    hidden = tanh.(w1 * x)
    residual = 2 .* (w2 * hidden .- y) ./ length(y)
    w1 .-= 0.1f0 .* ((w2' * residual) .* (1 .- hidden .^ 2)) * x'
    w2 .-= 0.1f0 .* residual * hidden'
    return nothing
end

function training()
    plain = w1, w2, x, y = sample(32, 16), sample(4, 32), sample(16, 64), sample(4, 64)
    whole = to_rarray.(plain)
    sharded = (shard.((w1, w2), nothing, nothing)..., shard.((x, y), nothing, Ref((:x, :y)))...)
    @test occursin("all-reduce", repr(@code_xla train!(sharded...)))
    before = loss(plain...)
    for (step!, arguments) in (
        (train_by_hand!, plain), (@compile(train!(whole...)), whole),
        (@compile(train!(sharded...)), sharded),
    )
        foreach(_ -> step!(arguments...), 1:20)
    end
    @test loss(plain...) < before / 2
    for i in 1:2
        @test Array(sharded[i]) ≈ Array(whole[i]) rtol = 1e-5
        @test Array(sharded[i]) ≈ plain[i] rtol = 1e-5
    end
end

"The devices go on to the product's collectives after they have thrown."
function thrower(x)
    positive = only(Ops.hlo_call("""
        func.func @main(%positive: tensor<i1>) -> tensor<i1> {
            %same = stablehlo.custom_call @xla_throw_error(%positive) {api_version = 4 : i32,
                backend_config = {message = "the sum is positive"}, output_operand_aliases =
                [#stablehlo.output_operand_alias<output_tuple_indices = [], operand_index = 0,
                operand_tuple_indices = []>]} : (tensor<i1>) -> tensor<i1>
            return %same : tensor<i1>
        }""", sum(x) > 0))
    return ifelse.(positive, -x, x) * x
end

function failure()
    x = abs.(sample(8, 8))
    compiled = @compile thrower(shard(x, :x, :y))
    @test_throws "the sum is positive" Array(compiled(shard(x, :x, :y)))
    @test Array(compiled(shard(-x, :x, :y))) ≈ x * x
end

function shuffled_mesh()
    mesh, x = Mesh(reshape([4, 6, 0, 2, 7, 3, 1, 5], 4, 2), (:x, :y)), sample(8, 8)
    @test Array(@jit shard(x, :x, :y; mesh) * shard(x, :y, nothing; mesh)) ≈ x * x
end

"Reactant.jl keeps only the handles of the shards that it assembles."
function collection_before_assembly()
    client, devices = XLA.default_backend(), XLA.get_device.(Ref(XLA.default_backend()), 0:7)
    sharding = XLA.sharding(shard(zeros(Float32, 8), (:x, :y)).data)
    handles = map(1:8) do i
        array = XLA.IFRT.Array(client, Float32[i], devices[i])
        finalize(array)
        array.buffer
    end
    whole = XLA.IFRT.Array(Reactant.MLIR.API.ifrt_client_assemble_array_from_single_shards(
        client.client, 1, [8], sharding.ptr, 8, handles, 2
    ))
    data = zeros(Float32, 8)
    GC.@preserve whole sharding Reactant.MLIR.API.ifrt_array_copy_to_host_buffer(whole.buffer, data)
    @test sort(data) == 1:8
end

@testset verbose = true "Sharding under $(IS_IFRT ? "IFRT" : "PJRT")" begin
    @testset "round trips" round_trips()
    @testset "a matmul on a 2x4 mesh" matmul()
    @testset "data-parallel training" training()
    @testset "a failure" failure()
    if IS_IFRT
        @testset "devices in any order" shuffled_mesh()
        @testset "a collection before an assembly" collection_before_assembly()
    end
end
