# Acceptance checks for Reactant.jl on this library. They need no package but Reactant.
#
#     reactant-extra julia check --project path/to/project

using LinearAlgebra, Random, Reactant, Test
using Reactant: Enzyme, Ops, XLA, to_rarray

const RNG = Xoshiro(1)
const FLOATS = (Float32, Float64, ComplexF32, ComplexF64)

sample(T::Type, dims::Int...) = rand(RNG, T, dims...)
well_conditioned(T::Type, n::Int) = reverse(sample(T, n, n) + n * I; dims=1)

"The exception that `f` throws, and its message. Reactant's own log of it is left out."
function failure(f::Function)
    try
        Base.CoreLogging.with_logger(f, Base.CoreLogging.NullLogger())
    catch exception
        return sprint(showerror, exception)
    end
    return "nothing was thrown"
end

function library()
    handle = Reactant.Reactant_jll.libReactantExtra_handle
    is_ours = Base.Libc.Libdl.dlsym(handle, :ReactantLastError; throw_error=false) !== nothing
    is_ours || error("This project uses upstream's library. Run `reactant-extra julia enable`.")
    return Reactant.Reactant_jll.libReactantExtra_path
end

function round_trips()
    for T in (Bool, Int8, UInt16, Int32, Int64, Float16, FLOATS...), dims in ((5,), (2, 3, 4), (0, 2))
        x = sample(T, dims...)
        @test Array(to_rarray(x)) == x
    end
    @test Float64(ConcreteRNumber(1.5)) == 1.5
end

function compiled_functions()
    x, y = sample(Float32, 8, 4), sample(Float32, 4, 3)
    layer(x, y) = sum(tanh.(x * y); dims=1)
    @test @jit(layer(to_rarray(x), to_rarray(y))) ≈ layer(x, y)

    compiled = @compile layer(to_rarray(x), to_rarray(y))
    @test compiled(to_rarray(2x), to_rarray(y)) ≈ layer(2x, y)

    mask, z = sample(Bool, 30, 7), sample(Float64, 30, 7)
    masked(z) = ifelse.(mask, z, -z)
    @test Array(@jit masked(to_rarray(z))) == masked(z)
end

function branch(x)
    @trace if sum(x) > 0
        y = 2 .* x
    else
        y = x .- 1
    end
    return y
end

function iterate_cosine(x, steps)
    @trace for _ in 1:steps
        x = cos.(x)
    end
    return x
end

function control_flow()
    x = sample(Float64, 6)
    @test @jit(branch(to_rarray(x))) ≈ branch(x)
    @test @jit(branch(to_rarray(-x))) ≈ branch(-x)
    @test @jit(iterate_cosine(to_rarray(x), ConcreteRNumber(5))) ≈ iterate_cosine(x, 5)
end

function gradients()
    x, W = sample(Float64, 4), sample(Float64, 3, 4)
    loss(W, x) = sum(abs2, W * sin.(x))
    dW, dx = @jit Enzyme.gradient(Enzyme.Reverse, loss, to_rarray(W), to_rarray(x))
    @test dW ≈ 2 * (W * sin.(x)) * sin.(x)'
    @test dx ≈ 2 * (W' * W * sin.(x)) .* cos.(x)

    cubes(x) = sum(x .^ 3)
    slope(x, dx) = only(Enzyme.autodiff(Enzyme.Forward, cubes, Enzyme.Duplicated(x, dx)))
    @test @jit(slope(to_rarray(x), to_rarray(ones(4)))) ≈ 3 * sum(abs2, x)
end

call_back(f!, x) = Ops.julia_callback(f!, ((Float64, size(x)),), x)
running_sum!(output, x) = (cumsum!(output, x); nothing)

function callback()
    x = sample(Float64, 7)
    @test @jit(call_back(running_sum!, to_rarray(x))) ≈ cumsum(x)
end

function factorizations(A, B)
    F, S = lu(A), svd(A)
    return (; F.factors, F.perm, S.U, S.S, S.Vt, solution=A \ B, inverse=inv(A), determinant=det(A))
end

"Reactant.jl has no `qr` of its own for traced arrays, only Enzyme's operation."
function thin_qr(A::Reactant.TracedRArray{T,2}) where {T}
    (m, n), k = size(A), minimum(size(A))
    tensor(T, dims...) = Reactant.MLIR.IR.TensorType(Int[dims...], Reactant.MLIR.IR.Type(T))
    op = Reactant.MLIR.Dialects.enzymexla.linalg_qr(
        A.mlir_data; Q=tensor(T, m, k), R=tensor(T, k, n), info=tensor(Int32)
    )
    factor(i, dims) = Reactant.TracedRArray{T,2}((), Reactant.MLIR.IR.result(op, i), dims)
    return factor(1, (m, k)), factor(2, (k, n))
end

cholesky_solve(A, B) = cholesky(A) \ B
lu_solve(A, B) = lu(A) \ B
singular_values(A) = svd(A).S

function linear_algebra(T::Type)
    A, B = well_conditioned(T, 5), sample(T, 5, 2)
    result = @jit factorizations(to_rarray(A), to_rarray(B))
    @test result.factors ≈ lu(A).factors
    @test Array(result.perm) == lu(A).p
    @test Array(result.U) * Diagonal(Array(result.S)) * Array(result.Vt) ≈ A
    @test result.solution ≈ A \ B
    @test result.inverse ≈ inv(A)
    @test result.determinant ≈ det(A)
    Q, R = Array.(@jit thin_qr(to_rarray(B)))
    @test Q * R ≈ B && Q' * Q ≈ I && istriu(R)
    @test @jit(cholesky_solve(to_rarray(A' * A), to_rarray(B))) ≈ (A' * A) \ B

    As, Bs = [well_conditioned(T, 4) for _ in 1:3], [sample(T, 4, 2) for _ in 1:3]
    grams = [A' * A for A in As]
    @test @jit(lu_solve(to_rarray(stack(As)), to_rarray(stack(Bs)))) ≈ stack(As .\ Bs)
    @test @jit(cholesky_solve(to_rarray(stack(grams)), to_rarray(stack(Bs)))) ≈ stack(grams .\ Bs)
    @test @jit(singular_values(to_rarray(stack(As)))) ≈ stack(svdvals.(As))
end

scale!(x, y) = (x .*= y; nothing)

function donation()
    x, y = to_rarray(fill(2.0, 64)), to_rarray(fill(3.0, 64))
    before = only(x.data)
    @jit scale!(x, y)
    @test Array(x) == fill(6.0, 64)
    @test Array(y) == fill(3.0, 64)
    @test occursin("donated", failure(() -> XLA.to_host(before.buffer, zeros(64), Reactant.Sharding.NoShardInfo())))
end

refuse!(_, _) = error("this callback always fails")
unknown_target(x) = only(Ops.hlo_call("""
    func.func @main(%x: tensor<2xf64>) -> tensor<2xf64> {
        %y = stablehlo.custom_call @no_such_target(%x) {api_version = 4 : i32} : (tensor<2xf64>) -> tensor<2xf64>
        return %y : tensor<2xf64>
    }""", x))
thrower(x) = only(Ops.hlo_call("""
    func.func @main(%x: tensor<2xf64>) -> tensor<2xf64> {
        stablehlo.custom_call @xla_always_throw_error() {api_version = 4 : i32,
            backend_config = {message = "thrown by the program"}, has_side_effect = true} : () -> ()
        return %x : tensor<2xf64>
    }""", 2 .* x))
underivable(x) = Enzyme.gradient(Enzyme.Reverse, sum ∘ unknown_target, x)

function errors()
    x = to_rarray([1.0, 2.0])
    @test occursin("no-such-pass", failure(() -> @jit optimize = "no-such-pass" sum(x)))
    @test occursin("could not compute the adjoint", failure(() -> @jit underivable(x)))
    @test occursin("no_such_target", failure(() -> @jit unknown_target(x)))
    @test occursin("thrown by the program", failure(() -> Array(@jit thrower(x))))
    @test occursin("callback", failure(() -> Array(@jit call_back(refuse!, x))))
    @test occursin("99", failure(() -> XLA.get_device(XLA.default_backend(), 99)))
    @test @jit(sum(x)) == 3
end

@testset verbose = true "Reactant.jl on $(library())" begin
    @testset "array round trips" round_trips()
    @testset "@jit and @compile" compiled_functions()
    @testset "control flow" control_flow()
    @testset "gradients" gradients()
    @testset "a callback" callback()
    @testset "linear algebra in $T" for T in FLOATS
        linear_algebra(T)
    end
    @testset "donation" donation()
    @testset "errors" errors()
end
