"""Derivatives and batches of the operations that Enzyme's own rules get wrong, on the plugin."""

import contextlib

import numpy as np
import pytest
from optimizer.arithmetic import compared
from optimizer.builder import Builder, array, dense
from optimizer.movement import numbers
from optimizer.pipelines import Optimizer, apply, logged
from optimizer.program import PRODUCERS, function
from optimizer.transforms import activities
from support.library import raw
from support.mlir_host import PassError

X = [0.3, -0.7, 0.6, 0.2]
COMPLEX = "complex<f64>"


@pytest.fixture(scope="module")
def compiled(client):
    """From a module's text to a function of arrays. No pattern is on, so none can hide a fault."""
    optimizer = Optimizer()
    with contextlib.ExitStack() as cleanup:

        def compile_(text):
            with optimizer.optimized(text, optimizer.pipelines([])[:1]) as module:
                executable = optimizer.compile(client, module)
            cleanup.callback(raw.ExecutableFree, executable)
            return lambda *arrays: client.call(executable, *arrays)

        yield compile_


class Module:
    """Functions that start from `f`, which is what `body` makes of one vector."""

    def __init__(self, body, size):
        self.g, self.texts = Builder(0, PRODUCERS), []
        self.x = self.g.fresh([size], "f64")
        self.y = self.define("f", [self.x], lambda x: [flat(self.g, body(self.g, x))])[0]

    def define(self, name, parameters, body):
        with self.g.changed(lines=[]):
            results = body(*parameters)
            self.texts.append(function(name, parameters, self.g.lines, results, name != "main"))
        return results

    def like(self, *values, batch=()):
        return [self.g.fresh([*batch, *value.shape], "f64") for value in values]

    def derivative(self, mode, callee, x, seed, y, **attributes):
        """The callee's value, and the product of its Jacobian with the seed."""
        name, activity = {"forward": ("fwddiff", "dup"), "reverse": ("autodiff", "active")}[mode]
        product = self.like(y if mode == "forward" else x, batch=seed.shape[:-1])
        return self.g.emit(
            f"enzyme.{name}", [x, seed], self.like(y) + product, fn=f"@{callee}",
            activity=activities(activity), ret_activity=activities(activity), **attributes,
        )  # fmt: skip

    def main(self, parameters, body):
        self.define("main", parameters, body)
        return "\n".join(self.texts)


def jacobian(compiled, module, mode, x, callee="f", y=None):
    """The value and the Jacobian. With a width, one run gives all of it."""
    y = y or module.y
    seeds = np.eye(len(x) if mode == "forward" else y.shape[0])
    seeds = np.vstack([seeds, seeds[:1]])
    text = module.main(
        [module.x, module.g.fresh(seeds.shape, "f64")],
        lambda x, seed: module.derivative(mode, callee, x, seed, y, width=len(seeds)),
    )
    value, rows = compiled(text)(np.array(x, float), seeds)
    return value, rows[:-1].T if mode == "forward" else rows[:-1]


def primal(compiled, module, callee="f", y=None):
    results = module.like(y or module.y)
    run = compiled(
        module.main(
            [module.x], lambda x: module.g.emit("func.call", [x], results, callee=f"@{callee}")
        )
    )
    return lambda x: run(np.array(x, float))[0]


def differences(f, x, step=1e-4):
    """Central differences of the fourth order."""
    weights = {-2: 1, -1: -8, 1: 8, 2: -1}
    columns = [sum(w * f(x + n * step * d) for n, w in weights.items()) for d in np.eye(len(x))]
    return np.transpose(columns) / (12 * step)


def flat(g, x):
    if x.element == COMPLEX:
        parts = [flat(g, g.op(part, [x], element="f64")) for part in ("real", "imag")]
        return g.op("concatenate", parts, [2 * parts[0].shape[0]], dimension=0)
    return g.op("reshape", [x], [int(np.prod(x.shape))])


def part(g, x, start, size):
    bounds = {"start_indices": [start], "limit_indices": [start + size], "strides": [1]}
    return g.op("slice", [x], [size], **{name: array(value) for name, value in bounds.items()})


def first(g, x):
    return g.op("reshape", [part(g, x, 0, 1)], [])


def halves(g, x):
    size = x.shape[0] // 2
    return part(g, x, 0, size), part(g, x, size, size)


def as_complex(g, x):
    return g.op("complex", halves(g, x), element=COMPLEX)


def combiner(g, name):
    scalars = [g.fresh((), "f64") for _ in range(2)]
    return g.region(scalars, lambda old, new: [g.op(name, [old, new]) if name else new])


def unary(name, **attributes):
    return lambda g, x: g.op(name, [x], **attributes)


def gelu(form):
    return unary("enzymexla.math.gelu", gelu_approximation=f"#enzymexla.gelu_approximation<{form}>")


def reduce(name, start):
    def body(g, x):
        initial = first(g, x) if start is None else g.constant(start, "f64")
        operands = [g.op("reshape", [x], [1, *x.shape]), initial]
        return g.op("reduce", operands, [1], regions=[combiner(g, name)], dimensions=array([1]))

    return body


def window(name, start, size, count, padding=(0, 0), **steps):
    return lambda g, x: g.op(
        "reduce_window", [x, g.constant(start, "f64")], [count], regions=[combiner(g, name)],
        window_dimensions=array([size]), padding=dense([padding], "i64"),
        **{key: array([step]) for key, step in steps.items()},
    )  # fmt: skip


def pad(low, high, interior=0, constant=False):
    def body(g, x):
        operand = g.constant(X, "f64") if constant else x
        return g.op(
            "pad", [operand, first(g, x)], [low + 4 + 3 * interior + high],
            edge_padding_low=array([low]), edge_padding_high=array([high]),
            interior_padding=array([interior]),
        )  # fmt: skip

    return body


def gather(g, x):
    dimensions = numbers(
        "gather", collapsed_slice_dims=[0], start_index_map=[0], index_vector_dim=1
    )
    indices = g.constant([-1, 2, 9], "i32")
    return g.op(
        "gather", [x, indices], [3], "f64", dimension_numbers=dimensions, slice_sizes=array([1])
    )


def scatter(name, indices, unique=False, into=None, updates=None):
    dimensions = numbers(
        "scatter", inserted_window_dims=[0], scatter_dims_to_operand_dims=[0], index_vector_dim=1
    )

    def body(g, x):
        target = g.constant(into, "f64") if into else g.op("sine", [x])
        new = g.constant(updates, "f64") if updates else part(g, x, 1, 3)
        return g.op(
            "scatter", [target, g.constant(indices, "i64"), new], x.shape,
            regions=[combiner(g, name)], scatter_dimension_numbers=dimensions,
            unique_indices=str(unique).lower(),
        )  # fmt: skip

    return body


def compared_scatter(g, x):
    is_less = compared(g, scatter("add", [2, 0, 3])(g, x), x, "LT")
    return g.op("select", [is_less, x, g.op("sine", [x])], x.shape, "f64")


def flipped_convolution(g, x):
    operands = [g.op("reshape", [part(g, x, 0, 4)], [1, 1, 4])]
    operands.append(g.op("reshape", [part(g, x, 1, 3)], [1, 1, 3]))
    return g.op(
        "convolution", operands, [1, 1, 2], window_reversal="array<i1: true>",
        dimension_numbers="#stablehlo.conv<[b, f, 0]x[o, i, 0]->[b, f, 0]>",
        feature_group_count=1, batch_group_count=1,
    )  # fmt: skip


def sort(g, x):
    before = g.region([g.fresh((), "f64") for _ in "ab"], lambda *ab: [compared(g, *ab, "LT")])
    return g.op("sort", [x], regions=[before], dimension=0)


def top_k(g, x):
    return g.emit("chlo.top_k", [x], [g.fresh([2], "f64"), g.fresh([2], "i32")], k=2)[0]


def fft(kind, length, count, element):
    def body(g, x):
        x = g.op("reshape", [x], [2, x.shape[0] // 2]) if kind == "RFFT" else as_complex(g, x)
        x = x if kind == "RFFT" else g.op("reshape", [x], [2, x.shape[0] // 2])
        return g.op(
            "fft", [x], [2, count], element, fft_type=f"#stablehlo<fft_type {kind}>",
            fft_length=array(length),
        )  # fmt: skip

    return body


def batch_norm(result):
    def body(g, x):
        operands = [g.op("reshape", [x], [3, 2]), part(g, x, 0, 2), part(g, x, 2, 2)]
        attributes = {"epsilon": "0.125 : f32", "feature_index": 1}
        if result is None:
            operands += [part(g, x, 1, 2), g.op("exponential", [part(g, x, 3, 2)])]
            return g.op("batch_norm_inference", operands, [3, 2], **attributes)
        results = [g.fresh(each.shape, "f64") for each in operands]
        return g.emit("batch_norm_training", operands, results, **attributes)[result]

    return body


def loop(start, limit, step, direction="LT", integer="i64", place=0, advance=None):
    """`place` is the counter's among the loop's values. The others are `x` and a constant."""

    def body(g, x):
        starts = [x, g.constant(0, integer)]
        starts.insert(place, g.constant(start, integer))
        end = g.constant(limit, integer) if isinstance(limit, int) else limit(g, x)
        increment = g.constant(step, integer)

        def like_starts():
            return [g.fresh(each.shape, each.element) for each in starts]

        def iterate(*carried):
            counter, (y, constant) = carried[place], carried[:place] + carried[place + 1 :]
            nexts = [advance(g, y, x) if advance else g.op("sine", [y]), constant]
            nexts.insert(place, g.op("add", [counter, increment]))
            return nexts

        more = g.region(like_starts(), lambda *all_: [compared(g, all_[place], end, direction)])
        regions = [more, g.region(like_starts(), iterate)]
        return g.emit("while", starts, like_starts(), regions)[place == 0]

    return body


def five(g, x):
    """A limit that is not known until the program runs."""
    return g.op("convert", [g.op("add", [first(g, x), g.constant(5, "f64")])], element="i64")


def branches(g, y, x):
    def branch(depth):
        if not depth:
            return [g.op("multiply", [y, x])]
        always = compared(g, first(g, x), g.constant(9, "f64"), "LT")
        regions = [g.region([], lambda: branch(depth - 1)), g.region([], lambda: [y])]
        return [g.op("if", [always], y.shape, "f64", regions)]

    return branch(2)[0]


def case(g, x):
    regions = [g.region([], lambda name=name: [g.op(name, [x])]) for name in ("sine", "cosine")]
    return g.op("case", [g.op("convert", [five(g, x)], element="i32")], x.shape, "f64", regions)


def pooled_in_loop(g, y, x):
    best = reduce("maximum", -np.inf)(g, g.op("multiply", [y, x]))
    normalized = batch_norm(0)(g, g.op("add", [y, x]))
    best = g.op("broadcast_in_dim", [best], y.shape, broadcast_dimensions=array([0]))
    return g.op("multiply", [best, flat(g, normalized)])


POSITIVE, LONG = [1.3, 1.7, 2.6, 3.2], [*X, 0.9, -0.4]
LONGER = [*LONG, *POSITIVE, 0.1, -1.2]
# Each is smooth at its point, which is X if none is given.
SMOOTH = {
    **{name: (unary(f"chlo.{name}"), X) for name in [
        "acos", "asin", "asinh", "atan", "atanh", "cosh", "erf", "erf_inv", "erfc", "sinh"]},
    **{name: (unary(f"chlo.{name}"), POSITIVE) for name in ["acosh", "digamma", "lgamma"]},
    **{name: (unary(f"enzymexla.math.{name}"), X) for name in ["relu", "softplus", "sinc", "cosc"]},
    **{f"gelu {form}": (gelu(form), X) for form in ["NONE", "TANH", "SIGMOID"]},
    **{name: (unary(name), X) for name in ["tan", "optimization_barrier"]},
    "polygamma": (lambda g, x: g.op("chlo.polygamma", [g.constant(1, "f64", [4]), x]), POSITIVE),
    "hypot": (lambda g, x: g.op("enzymexla.math.hypot", halves(g, x)), X),
    "remainder": (lambda g, x: g.op("remainder", halves(g, x)[::-1]), [0.25, -0.7, 0.6, 1.9]),
    "complex abs": (lambda g, x: g.op("abs", [as_complex(g, x)], element="f64"), X),
    **{f"complex {name}": (lambda g, x, name=name: g.op(name, [as_complex(g, x)]), X) for name in [
        "sign", "exponential", "log", "sqrt", "tan", "tanh", "chlo.conj", "chlo.acosh", "chlo.atanh",
        "chlo.asin"]},
    "product with a zero": (reduce("multiply", 1), [0.3, 0, 0.6, 2, -1]),
    "sum from a variable": (reduce("add", None), X),
    "maximum from a variable": (reduce("maximum", None), [3, 1, 2, 0]),
    "running sum": (window("add", 0, 6, 6, (5, 0)), LONG),
    "running product": (window("multiply", 1, 4, 4, (3, 0)), [0.3, 0, 0.6, 2]),
    "pooling": (window("maximum", -np.inf, 2, 2, window_strides=2), X),
    "dilated pooling": (window("maximum", -np.inf, 2, 2, window_dilations=2), X),
    "pooling from zero": (window("minimum", 0, 2, 3), X),
    "negative padding": (pad(-1, -2, 1), X),
    "padding of a constant": (pad(1, 2, constant=True), X),
    "gather out of bounds": (gather, X),
    "scatter out of bounds": (scatter("add", [-1, 2, 9]), X),
    **{f"scatter by {name} into zeros": (scatter(name, [2, 9, 2], into=[0] * 4), X) for name in [
        None, "add", "subtract", "maximum", "minimum"]},
    "repeated assignment": (scatter(None, [2, 0, 2]), X),
    "assigned zeros": (scatter(None, [2, 0, 3], unique=True, updates=[0] * 3), X),
    "scatter that is only compared": (compared_scatter, X),
    "scattered product": (scatter("multiply", [2, 0, 3], unique=True, into=X), X),
    "flipped convolution": (flipped_convolution, X),
    "clamp by scalars": (
        lambda g, x: g.op("clamp", [g.constant(-0.5, "f64"), x, first(g, g.op("sine", [x]))], [4]), X),
    "sort": (sort, X),
    "top k": (top_k, X),
    "fft": (fft("FFT", [3], 3, COMPLEX), LONGER),
    "ifft": (fft("IFFT", [2, 3], 3, COMPLEX), LONGER),
    "rfft": (fft("RFFT", [2, 3], 2, COMPLEX), LONG),
    "odd irfft": (fft("IRFFT", [5], 5, "f64"), LONGER),
    "even irfft": (fft("IRFFT", [2, 4], 4, "f64"), LONGER),
    **{f"batch norm {name}": (batch_norm(result), LONG) for name, result in [
        ("output", 0), ("mean", 1), ("variance", 2), ("inference", None)]},
    "loop in steps": (loop(1, 7, 3, "LE"), X),
    "loop downwards": (loop(3, 0, -1, "GT"), X),
    "loop that never runs": (loop(0, 0, 1), X),
    "loop with an i32 counter": (loop(0, 3, 1, integer="i32"), X),
    "loop with the counter last": (loop(0, 3, 1, place=2), X),
    "loop to a variable limit": (loop(0, five, 2, advance=lambda g, y, x: g.op("add", [y, x])), X),
    "branches in a loop": (loop(0, 3, 1, advance=branches), X),
    "reductions in a loop": (loop(0, 2, 1, advance=pooled_in_loop), LONG),
    "case": (case, X),
}  # fmt: skip
# Each has a kink or a pole nearby, and so comes with its Jacobian.
KINKED = {
    "tied maximum": (reduce("maximum", -np.inf), [2, 1, 2, 2], [[1 / 3, 0, 1 / 3, 1 / 3]]),
    "constant": (lambda g, x: g.constant([1, 2], "f64"), [3], [[0], [0]]),
    "tied scatter": (
        scatter("maximum", [0, 0, 1], into=[0, 5, 0, 0]), [9, 2, 2, 1],
        [[0, 0.5, 0.5, 0], *np.zeros([3, 4])]),
    "infinite minimum": (reduce("minimum", np.inf), [1, -np.inf], [[0, 1]]),
    "powers of zero": (
        lambda g, x: g.op("power", halves(g, x)), [0, 0, 2, 1], [[0, 0, 0, 0], [0, 1, 0, 0]]),
    "zeroth power": (
        lambda g, x: g.op("power", [x, g.constant([0, 1], "f64")]), [0, 0], [[0, 0], [0, 1]]),
    "hypot of zeros": (SMOOTH["hypot"][0], [0, 0], [[0, 0]]),
    "complex abs of zero": (SMOOTH["complex abs"][0], [0, 0], [[0, 0]]),
    "division by a tiny number": (
        lambda g, x: g.op("divide", [x, g.constant(1e-200, "f64", [1])]), [1], [[1e200]]),
}  # fmt: skip
MODES = ["forward", "reverse"]


@pytest.mark.parametrize("name", [*SMOOTH, *KINKED])
def test_first_derivative(compiled, name):
    body, x, *given = (SMOOTH | KINKED)[name]
    f = primal(compiled, Module(body, len(x)))
    expected = given[0] if given else differences(f, x)
    for mode in MODES:
        value, got = jacobian(compiled, Module(body, len(x)), mode, x)
        np.testing.assert_allclose(value, f(x), rtol=1e-13, atol=1e-15, err_msg=mode)
        np.testing.assert_allclose(got, expected, rtol=1e-9, atol=1e-9, err_msg=mode)


@pytest.mark.parametrize("name", [
    "atanh", "lgamma", "gelu TANH", "complex abs", "product with a zero", "maximum from a variable",
    "pooling", "running sum", "gather out of bounds", "repeated assignment", "scatter out of bounds",
    "flipped convolution", "sort", "even irfft", "batch norm output", "loop in steps",
    "assigned zeros",
])  # fmt: skip
def test_second_derivative(compiled, name):
    body, x = SMOOTH[name]

    def with_derivative(mode):
        """The sine keeps a linear operation's second derivative from being zero."""
        module = Module(lambda g, x: g.op("sine", [flat(g, body(g, x))]), len(x))
        (size,) = (module.x if mode == "forward" else module.y).shape

        def derive(x):
            seed = module.g.constant(np.linspace(1, 2, size), "f64")
            return module.derivative(mode, "f", x, seed, module.y)[1:]

        return module, module.define("d", [module.x], derive)[0]

    for inner in MODES:
        module, y = with_derivative(inner)
        expected = differences(primal(compiled, module, "d", y), x)
        for outer in MODES:
            module, y = with_derivative(inner)
            _, got = jacobian(compiled, module, outer, x, "d", y)
            np.testing.assert_allclose(got, expected, 1e-7, 1e-7, err_msg=f"{outer} of {inner}")


def unsigned_branch(g, x):
    is_small = compared(g, first(g, x), g.constant(0.25, "f64"), "LT")
    regions = [g.region([], lambda n=n: [g.constant(n, "ui8")]) for n in (3, 200)]
    return g.op("convert", [g.op("if", [is_small], (), "ui8", regions)], element="f64")


BATCHED = {
    "unsigned branch": (unsigned_branch, X),
    "rotation": (unary("enzymexla.rotate", amount="1 : i32", dimension="0 : i32"), X),
    **{name: SMOOTH[name] for name in [
        "case", "loop to a variable limit", "clamp by scalars", "maximum from a variable",
        "padding of a constant", "batch norm output", "gelu TANH", "top k", "rfft"]},
}  # fmt: skip


def batch_of(module, callee, x, y):
    results = module.like(y, batch=x.shape[:-1])
    shape = array(x.shape[:-1])
    return module.g.emit("enzyme.batch", [x], results, fn=f"@{callee}", batch_shape=shape)


@pytest.mark.parametrize("name", BATCHED)
def test_batch(compiled, name):
    body, x = BATCHED[name]
    f, module = primal(compiled, Module(body, len(x))), Module(body, len(x))
    rows = np.array([np.roll(x, n) for n in range(4)], float).reshape(2, 2, -1)
    text = module.main(
        module.like(module.x, batch=[2, 2]), lambda x: batch_of(module, "f", x, module.y)
    )
    np.testing.assert_allclose(
        compiled(text)(rows)[0], np.apply_along_axis(f, 2, rows), 1e-12, 1e-12
    )


def test_batch_of_gradients(compiled):
    module = Module(reduce("multiply", 1), 3)

    def gradient(x):
        return module.derivative("reverse", "f", x, module.g.constant([1], "f64"), module.y)[1:]

    module.define("d", [module.x], gradient)
    text = module.main(
        module.like(module.x, batch=[2]), lambda x: batch_of(module, "d", x, module.x)
    )
    (got,) = compiled(text)(np.array([[0.0, 2, 3], [4, 5, 6]]))
    assert got.tolist() == [[6, 0, 0], [30, 24, 20]]


def cholesky(g, x):
    return g.op("cholesky", [g.op("reshape", [x], [2, 2])], lower="true")


@pytest.mark.parametrize(("body", "complaint"), [
    (cholesky, "could not compute the adjoint .*stablehlo.cholesky"),
    (unary("chlo.bessel_i1e"), "could not compute the adjoint .*chlo.bessel_i1e"),
    (reduce("subtract", 0), "Unsupported operation in reduction (?s:.*)stablehlo.reduce"),
    (scatter("divide", [2, 0, 2]), "AutoDiffScatterRev only supports"),
    (scatter("multiply", [2, 0, 2]), "Mul scatter with non-unique indices"),
    (loop(0, five, 2), "WhileOp does not have known iteration count"),
])  # fmt: skip
def test_gradient_that_is_refused(compiled, body, complaint):
    with pytest.raises(PassError, match=complaint):
        jacobian(compiled, Module(body, 4), "reverse", X)


def test_function_that_takes_its_own_derivative(compiled):
    module = Module(unary("sine"), 4)
    text = module.main([module.x], lambda x: module.derivative("forward", "main", x, x, x)[1:])
    with pytest.raises(PassError, match="cannot take its own derivative"):
        compiled(text)


def test_derivative_survives_the_failure_of_a_pattern():
    """After one trip to the worker, its attributes are properties, which a copy must keep."""
    optimizer, module = Optimizer(), Module(unary("sine"), 4)

    def body(x):
        zero = module.g.constant(0, "i32")
        return [*module.derivative("forward", "f", x, x, x), module.g.op("divide", [zero, zero])]

    parsed = optimizer.run(optimizer.parse(module.main([module.x], body)), "cse")
    with logged() as log:
        optimizer.run(parsed, apply(["div_const_prop"]))
    assert "without" in log[0] and "enzyme_dup" in optimizer.text(parsed)
