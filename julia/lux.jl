# Trains a small Lux model on this library. The project needs Lux, Optimisers and Reactant.
#
#     julia --project=path/to/project julia/lux.jl

using Lux, Optimisers, Random, Reactant, Test

function train(steps::Int)
    rng, device = Xoshiro(1), reactant_device(; force=true)
    x = rand(rng, Float32, 2, 64)
    y = sin.(3 .* x[1:1, :]) .* x[2:2, :]
    model = Chain(Dense(2 => 16, tanh), Dense(16 => 1))
    parameters, states = device(Lux.setup(rng, model))
    data = device((x, y))
    @test data[1] isa Reactant.ConcreteRArray
    @test cpu_device()(data) == (x, y)

    state = Training.TrainState(model, parameters, states, Adam(0.02f0))
    losses = map(1:steps) do _
        _, loss, _, state = Training.single_train_step!(AutoEnzyme(), MSELoss(), data, state)
        Float32(loss)
    end
    println("The loss fell from $(first(losses)) to $(last(losses)) in $steps steps.")

    # Plain Julia must find the trained model as good as Reactant does.
    prediction, _ = model(x, cpu_device()(state.parameters), cpu_device()(state.states))
    @test MSELoss()(prediction, y) < first(losses) / 50
end

@testset "Lux" train(300)
