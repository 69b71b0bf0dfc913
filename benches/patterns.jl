# Times Reactant.jl programs that Enzyme's patterns speed up, on whichever library the project uses.
# The project needs Lux, Optimisers and Reactant.
#
#     julia --project=path/to/project benches/patterns.jl

using Lux, Optimisers, Random, Reactant

"The least time of `step` in milliseconds."
function fastest(step::Function; seconds::Real=3)
    times, start = Float64[], time()
    while time() - start < seconds || length(times) < 10
        push!(times, @elapsed step())
    end
    return round(1000 * minimum(times); sigdigits=3)
end

function training(model::AbstractLuxLayer, x::Array{Float32})
    rng, device = Xoshiro(1), reactant_device(; force=true)
    parameters, states = Lux.setup(rng, model)
    data = device((x, randn(rng, Float32, 10, size(x)[end])))
    state = Training.TrainState(model, device(parameters), device(states), Adam(1.0f-3))
    function step()
        _, loss, _, state = Training.single_train_step!(AutoEnzyme(), MSELoss(), data, state)
        return Float32(loss)
    end
    step()
    return fastest(step)
end

function heat(u::AbstractMatrix, steps::Int)
    @trace track_numbers = false for _ in 1:steps
        middle = u[2:(end - 1), 2:(end - 1)]
        around = u[1:(end - 2), 2:(end - 1)] .+ u[3:end, 2:(end - 1)] .+
                 u[2:(end - 1), 1:(end - 2)] .+ u[2:(end - 1), 3:end]
        u[2:(end - 1), 2:(end - 1)] = middle .+ 0.1 .* (around .- 4 .* middle)
    end
    return u
end

function periodic(u::AbstractMatrix, steps::Int)
    @trace track_numbers = false for _ in 1:steps
        around = circshift(u, (1, 0)) .+ circshift(u, (-1, 0)) .+
                 circshift(u, (0, 1)) .+ circshift(u, (0, -1))
        u .= u .+ 0.1 .* (around .- 4 .* u)
    end
    return u
end

function stencil(f::Function)
    u = Reactant.to_rarray(rand(Xoshiro(1), 512, 512))
    compiled = @compile sync = true f(u, 50)
    return fastest(() -> compiled(u, 50))
end

dense = Chain(Dense(256 => 512, gelu), Dense(512 => 512, relu), Dense(512 => 10))
convolutional = Chain(
    Conv((3, 3), 3 => 16, relu; pad=1), BatchNorm(16), MaxPool((2, 2)),
    Conv((3, 3), 16 => 32, relu; pad=1), GlobalMeanPool(), FlattenLayer(), Dense(32 => 10), softmax,
)
println("dense training step: ", training(dense, randn(Float32, 256, 128)), " ms")
println("CNN training step: ", training(convolutional, randn(Float32, 32, 32, 3, 16)), " ms")
println("stencil loop with a border: ", stencil(heat), " ms")
println("periodic stencil loop: ", stencil(periodic), " ms")
