"""Enzyme's optimizer gives right results, or is left out."""

import functools
import itertools
import os
import sys

import numpy as np
import pytest
from optimizer import judge
from optimizer.pipelines import DOWN, EVERYTHING, FOR_SHARDS, UP, Optimizer, apply, logged, name_of
from optimizer.programs import programs
from support.harness import TESTS, isolated, run
from support.library import ROOT, Client
from support.mlir_host import PassError

VERDICTS = [
    line.split(maxsplit=2)
    for line in (ROOT / "src/compiler/enzyme/patterns/verdicts.txt").read_text().splitlines()
    if line and not line.startswith("#")
]

PRODUCT = """(%a: tensor<2xf64>, %b: tensor<2xf64>) -> tensor<2xf64> {
  %product = stablehlo.multiply %a, %b : tensor<2xf64>
  %y = stablehlo.abs %product : tensor<2xf64>
  return %y : tensor<2xf64>
}"""
XOR = PRODUCT.replace("multiply", "xor").replace("f64", "i64")
SIGN = """(%a: tensor<2xi64>, %b: tensor<2xi64>) -> tensor<2xi1> {
  %product = stablehlo.multiply %a, %b : tensor<2xi64>
  %zero = stablehlo.constant dense<0> : tensor<2xi64>
  %y = stablehlo.compare LT, %product, %zero, SIGNED : (tensor<2xi64>, tensor<2xi64>) -> tensor<2xi1>
  return %y : tensor<2xi1>
}"""
OVERLAP = """(%x: tensor<6xf64>, %p: tensor<3xf64>, %q: tensor<3xf64>) -> tensor<6xf64> {
  %zero = stablehlo.constant dense<0> : tensor<i32>
  %two = stablehlo.constant dense<2> : tensor<i32>
  %first = stablehlo.dynamic_update_slice %x, %p, %two
    : (tensor<6xf64>, tensor<3xf64>, tensor<i32>) -> tensor<6xf64>
  %y = stablehlo.dynamic_update_slice %first, %q, %zero
    : (tensor<6xf64>, tensor<3xf64>, tensor<i32>) -> tensor<6xf64>
  return %y : tensor<6xf64>
}"""
BORDER = """(%x: tensor<3x1xf64>) -> tensor<2xf64> {
  %zero = stablehlo.constant dense<0.0> : tensor<f64>
  %one = stablehlo.constant dense<1.0> : tensor<f64>
  %padded = stablehlo.pad %x, %one, low = [0, 1], high = [0, 0], interior = [0, 0]
    : (tensor<3x1xf64>, tensor<f64>) -> tensor<3x2xf64>
  %y = stablehlo.reduce(%padded init: %zero) applies stablehlo.add across dimensions = [0]
    : (tensor<3x2xf64>, tensor<f64>) -> tensor<2xf64>
  return %y : tensor<2xf64>
}"""
STRIDED = """(%a: tensor<4x4xf64>, %b: tensor<4x4xf64>) -> tensor<2x4xf64> {
  %product = stablehlo.dot_general %a, %b, contracting_dims = [1] x [0]
    : (tensor<4x4xf64>, tensor<4x4xf64>) -> tensor<4x4xf64>
  %y = stablehlo.slice %product [0:3:2, 0:4] : (tensor<4x4xf64>) -> tensor<2x4xf64>
  return %y : tensor<2x4xf64>
}"""
SQUARE = np.arange(16.0).reshape(4, 4)
# Each function is right with the patterns that hosts get, and not with the one that is named.
CASES = {
    "abs of a product": ("abs_positive_simplify", PRODUCT, [[1.0, -2], [-1.0, 2]], [1, 4]),
    "abs of xor": ("abs_positive_simplify", XOR, [[1, 2], [-4, -4]], [3, 2]),
    "sign of a product": ("compare_op_canon", SIGN, [[1, -2], [1, 2]], [False, True]),
    "overlapping updates": (
        "dus_dus_concat", OVERLAP, [np.zeros(6), [1.0, 2, 3], [10.0, 20, 30]], [10, 20, 30, 2, 3, 0],
    ),
    "sum with a border": ("reduce_pad", BORDER, [[[2.0], [4], [6]]], [3, 12]),
    "strided product": ("slice_dot_general", STRIDED, [SQUARE] * 2, (SQUARE @ SQUARE)[::2].tolist()),
}  # fmt: skip


@pytest.fixture(scope="module")
def optimizer():
    return Optimizer()


def result(optimizer, client, function, inputs, pipelines):
    with optimizer.optimized(f"func.func @main{function}", pipelines) as module:
        return client.call(optimizer.compile(client, module), *inputs)[0].tolist()


def command(*arguments):
    return run(sys.executable, "-m", "optimizer", *arguments, cwd=TESTS, timeout=500).stdout


def test_random_programs_are_right():
    assert command("check", 500) == "500 right, 0 not\n"


def test_random_programs_are_right_with_every_option():
    assert command("check", 200, "--first", 1000, "--everything") == "200 right, 0 not\n"


@pytest.mark.parametrize("case", CASES)
def test_a_pattern_that_errs_is_off(optimizer, client, case):
    pattern, function, inputs, expected = CASES[case]
    assert result(optimizer, client, function, inputs, optimizer.pipelines()) == expected
    try:
        assert result(optimizer, client, function, inputs, [apply([pattern])]) != expected
    except PassError as error:
        assert "doesn't match" in str(error)


def test_the_check_finds_a_bad_pattern_and_blames_it_alone():
    optimizer = Optimizer()
    optimizer.lists[UP][0].append("abs_positive_simplify")
    optimizer.patterns["abs_positive_simplify"] = "abs_positive_simplify"

    def faults(some, pipelines):
        return judge.interpreted_faults(some, judge.rewritten(optimizer, some, pipelines))

    with_abs = (each for each in programs(1, ["plain"]) if '"stablehlo.abs"' in each.text)
    tried = list(itertools.islice(with_abs, 100))
    wrong = faults(tried, optimizer.pipelines())
    program = min((each for each in tried if each.seed in wrong), key=lambda each: len(each.text))
    assert judge.blame(optimizer, faults, program) == ["abs_positive_simplify"]


def test_hosts_get_exactly_the_patterns_that_are_on(optimizer):
    promises = [{}, EVERYTHING, EVERYTHING | {"no_nan": True, "all_finite": True}]
    given = {
        pattern
        for flags, way in itertools.product(promises, [UP, DOWN])
        for pattern in itertools.chain(*optimizer.ask_for_lists(way, flags))
    }
    # Reactant.jl and the library name these themselves, in a program for several devices.
    given |= {*FOR_SHARDS, "lower_multipad"}
    on = {name for verdict, name, *_ in VERDICTS if verdict != "off"}
    assert {pattern if pattern in on else name_of(pattern) for pattern in given} == on


def test_each_verdict_is_known_and_each_pattern_that_is_off_has_a_reason():
    assert {line[0] for line in VERDICTS} <= {"needed", "tested", "read", "guarded", "off"}
    assert [line for line in VERDICTS if line[0] == "off" and len(line) < 3] == []
    assert len({line[1] for line in VERDICTS}) == len(VERDICTS)


UPDATING_LOOP = """func.func @main(%x: tensor<4xf64>, %y: tensor<4xf64>, %n: tensor<i64>) -> tensor<4xf64> {
  %one = stablehlo.constant dense<1> : tensor<i64>
  %last:2 = stablehlo.while(%i = %one, %z = %x) : tensor<i64>, tensor<4xf64> cond {
    EFFECT
    %more = stablehlo.compare LT, %i, %n : (tensor<i64>, tensor<i64>) -> tensor<i1>
    stablehlo.return %more : tensor<i1>
  } do {
    %next = stablehlo.add %i, %one : tensor<i64>
    %real = stablehlo.convert %i : (tensor<i64>) -> tensor<f64>
    %part = stablehlo.broadcast_in_dim %real, dims = [] : (tensor<f64>) -> tensor<2xf64>
    %new = stablehlo.dynamic_update_slice %y, %part, %one
      : (tensor<4xf64>, tensor<2xf64>, tensor<i64>) -> tensor<4xf64>
    stablehlo.return %next, %new : tensor<i64>, tensor<4xf64>
  }
  return %last#1 : tensor<4xf64>
}"""


def test_a_loops_condition_is_repeated_only_if_it_has_no_effects(optimizer):
    def conditions(effect):
        text = UPDATING_LOOP.replace("EFFECT", effect)
        with optimizer.optimized(text, optimizer.pipelines(["while_dus"])) as module:
            return optimizer.text(module).count("stablehlo.compare")

    assert conditions("") == 2
    assert conditions("stablehlo.custom_call @tick() {has_side_effect = true} : () -> ()") == 1


def test_a_host_can_exclude_more(optimizer):
    ask = functools.partial(optimizer.ask_for_lists, UP, {})
    assert set(ask()[0]) - set(ask([b"cse_slice"])[0]) == {"cse_slice<16>"}


ROTATED = """func.func @main(%x: tensor<4xi32>) -> (tensor<4xi32>, tensor<0xi32>) {
  %y = "enzymexla.rotate"(%x) {amount = 1 : i32, dimension = 0 : i32}
    : (tensor<4xi32>) -> tensor<4xi32>
  %both = stablehlo.concatenate %x, %y, dim = 0 : (tensor<4xi32>, tensor<4xi32>) -> tensor<8xi32>
  %none = stablehlo.slice %both [4:4] : (tensor<8xi32>) -> tensor<0xi32>
  return %y, %none : tensor<4xi32>, tensor<0xi32>
}"""


@isolated()
def test_an_optimization_that_fails_or_crashes_is_left_out():
    optimizer, client = Optimizer(), Client()

    def run_with(patterns, text, *inputs):
        with logged() as log:
            module = optimizer.run(optimizer.parse(text), f"cse,{apply(patterns)},cse")
        assert "compiling without Enzyme's optimizations" in log[0]
        return client.call(optimizer.compile(client, module), *inputs)[0], log[0]

    product, log = run_with(["slice_dot_general"], f"func.func @main{STRIDED}", SQUARE, SQUARE)
    assert (product == (SQUARE @ SQUARE)[::2]).all() and "doesn't match" in log
    # What is needed for lowering stays.
    x = np.arange(4, dtype="i4")
    rotated, log = run_with(["slice_concat", "lower_rotate"], ROTATED, x)
    assert rotated.tolist() == [1, 2, 3, 0] and "the pass worker crashed" in log


def test_a_fault_of_the_program_is_still_an_error(optimizer):
    module = optimizer.parse(ROTATED.replace("amount = 1 : i32, ", ""))
    before = optimizer.text(module)
    with pytest.raises(PassError, match="requires attribute 'amount'"), logged():
        optimizer.run(module, apply(["cse_slice"]))
    assert optimizer.text(module) == before


@isolated()
def test_the_cache_outlives_no_change_of_the_list(tmp_path):
    os.environ["REACTANT_CACHE_DIR"] = str(tmp_path)
    optimizer, client = Optimizer(), Client()
    # What is kept is the worker's whole list, which the library filters each time.
    entries = [path.read_bytes() for path in (tmp_path / "passes").iterdir() if path.is_file()]
    assert any(b"abs_positive_simplify" in entry for entry in entries)
    assert "abs_positive_simplify" not in Optimizer().patterns
    _, function, inputs, expected = CASES["abs of a product"]
    for patterns in [["cse_abs", "abs_positive_simplify"], ["cse_abs"]] * 2:
        got = result(optimizer, client, function, inputs, [apply(patterns)])
        assert (got == expected) == (len(patterns) == 1)
