import ctypes as c
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.embed import INFERRED, ON_DEVICE, TO_DEVICE, TO_HOST, Runtime, initialize, unary
from support.harness import build, isolated, run
from support.library import Failure, raw


@pytest.fixture
def runtime():
    runtime = Runtime()
    yield runtime
    raw.reactantXLADeInit(runtime.slot)


def test_example(tmp_path):
    program = build("../examples/embed.c", tmp_path)
    done = run(program)
    assert (done.stdout, done.stderr) == ("1 4 6 4\n", "")
    failed = run(program, env={"REACTANT_CPU_PLUGIN": tmp_path / "none"}, status=1)
    assert failed.stderr.startswith("Error: REACTANT_CPU_PLUGIN names") and not failed.stdout


def test_copies_agree_with_a_model(runtime):
    random = np.random.default_rng(2)
    models = [random.integers(0, 256, size, np.uint8) for size in [8, 8, 256, 256, 1000]]
    bases = [runtime.put(model.view(np.int32), np.int32) for model in models]
    for _ in range(500):
        to, source = random.integers(0, len(models), 2)
        most = min(models[to].size, models[source].size)
        size = int(random.choice([most, random.integers(0, most + 1)]))
        at, start = (int(random.integers(0, models[i].size - size + 1)) for i in (to, source))
        direction = int(random.choice([TO_DEVICE, ON_DEVICE, INFERRED]))
        part = models[source][start:][:size].copy()
        origin = part.ctypes.data if direction == TO_DEVICE else bases[source] + start
        runtime.copy(bases[to] + at, origin, size, direction)
        models[to][at:][:size] = part
        assert runtime.get(bases[to] + at, size, np.uint8) == part.tolist()
    for base, model in zip(bases, models, strict=True):
        assert runtime.get(base, model.size, np.uint8) == model.tolist()


def test_host_to_host(runtime):
    array = np.arange(4, dtype=np.uint8)
    runtime.copy(array.ctypes.data + 1, array.ctypes.data, 3, 0)
    assert array.tolist() == [0, 0, 1, 2]


def test_bad_pointers(runtime):
    pointer, freed, host = runtime.put([1, 2]), runtime.put([3]), c.create_string_buffer(64)
    raw.reactantXLAFree(runtime.slot, freed)
    for nothing in [freed, None, pointer + 4]:
        raw.reactantXLAFree(runtime.slot, nothing)
    for arguments, message in [
        ((host, pointer + 4, 8, TO_HOST), "offset 4 and size 8 reach past the 8 bytes"),
        ((pointer, pointer + 4, 2**60, ON_DEVICE), "reach past"),
        ((pointer + 12, host, 1, TO_DEVICE), "dst is 0x.* not in a live allocation"),
        ((host, freed, 4, TO_HOST), "src is 0x.* not in a live allocation"),
        ((host, Runtime().put([1]), 4, TO_HOST), "of this runtime"),
        ((host, pointer, 4, TO_DEVICE), "direction is 1, .* from the device to the host"),
        ((host, pointer, 4, 9), "direction is 9"),
        ((None, pointer, 4, TO_HOST), "dst is NULL"),
    ]:
        with pytest.raises(Failure, match=message):
            runtime.copy(*arguments)
    assert runtime.get(pointer, 2) == [1, 2]


def test_programs_are_known_by_their_text(runtime):
    pointer, text = runtime.put([3, 4]), c.create_string_buffer(1000)
    for op, expected in [("add %x, %x", [6, 8]), ("negate %x", [-6, -8])]:
        text.value = unary("2xf32", op).encode()
        runtime.run(text, pointer)
        assert runtime.get(pointer, 2) == expected


@pytest.mark.parametrize(
    "type, dtype",
    [("i16", np.int16), ("ui64", np.uint64), ("f64", np.float64), ("complex<f32>", np.complex64)],
)
def test_bytes_take_the_type_of_the_parameter(runtime, type, dtype):
    pointer = runtime.put(np.array([1, 2, 3, 4], dtype).view(np.int8), np.int8)
    runtime.run(unary(f"2x2x{type}"), pointer)
    runtime.run(unary(f"?x{type}"), pointer)
    assert runtime.get(pointer, 4, dtype) == [4, 8, 12, 16]


def test_open_sizes(runtime):
    add_length = """func.func private @f(%x: tensor<?xi32>) -> tensor<?xi32> {
      %n = stablehlo.get_dimension_size %x, dim = 0 : (tensor<?xi32>) -> tensor<i32>
      %shape = stablehlo.reshape %n : (tensor<i32>) -> tensor<1xi32>
      %all = stablehlo.dynamic_broadcast_in_dim %n, %shape, dims = []
        : (tensor<i32>, tensor<1xi32>) -> tensor<?xi32>
      %y = stablehlo.add %x, %all : tensor<?xi32>
      return %y : tensor<?xi32>
    }"""
    pointer = runtime.put([[0, 0], [0, 0], [0, 0]], np.int32)
    runtime.run(add_length, pointer)
    runtime.run(add_length, pointer + 16)
    runtime.run(unary("?x?xi32"), pointer)
    assert runtime.get(pointer, 6, np.int32) == [12, 12, 12, 12, 16, 16]
    with pytest.raises(Failure, match="argument 0: its type leaves several sizes open"):
        runtime.run(unary("?x?xi32"), pointer + 4)


@pytest.mark.parametrize("size", ["2", "?"])
def test_arguments_that_overlap(runtime, size):
    text = """// func.func @decoy()
    func.func @main(%out: tensor<Nxf32> {my.note = "),"} loc("a"), %x: tensor<Nxf32> {})
        -> (tensor<Nxf32>, tensor<Nxf32>) {
      %y = stablehlo.multiply %x, %x : tensor<Nxf32>
      return %y, %x : tensor<Nxf32>, tensor<Nxf32>
    }
    func.func private @unused() { return }""".replace("N", size)
    pointer = runtime.put([2, 3])
    runtime.run(text, pointer, pointer)
    assert runtime.get(pointer, 2) == [4, 9]
    if size == "2":
        pointer = runtime.put([2, 3, 5])
        runtime.run(text, pointer + 4, pointer)
        assert runtime.get(pointer, 3) == [2, 4, 9]


@pytest.mark.parametrize(
    "type, dtype, first, second",
    [("i32", np.int32, 256, 1), ("f64", np.float64, 0.3, 2.0), ("ui16", np.uint16, 1, 256)],
)
def test_two_results_for_one_element_are_never_mixed(runtime, type, dtype, first, second):
    text = f"""func.func @main(%a: T, %b: T) -> (T, T) {{
      %first = stablehlo.constant dense<[{first}, {first}, {0 * first}]> : T
      %second = stablehlo.constant dense<[{second}, {0 * second}, {second}]> : T
      return %first, %second : T, T
    }}""".replace("T", f"tensor<3x{type}>")
    pointer = runtime.put([0, 0, 0], dtype)
    runtime.run(text, pointer, pointer)
    assert runtime.get(pointer, 3, dtype) == [second, first, second]


@pytest.mark.parametrize(
    "text, message",
    [
        ("", "empty"),
        ("module {}", "no func.func"),
        ("func.func @f(%x: memref<2xf32>) { return }", "parameter 0: `memref<2xf32>` is not"),
        ("func.func @f() { return }", "takes 0 arguments, and got 1"),
        (unary("3xf32"), r"argument 0: it should be f32\[3\], and only 8 bytes"),
        (unary("2xf32", "nonsense %x"), "stablehlo.nonsense"),
        (unary("?xf32", "nonsense %x"), "stablehlo.nonsense"),
        ("func.func @f(%x: tensor<2xf32>) { return }", "alias|new value"),
        (
            """func.func @f(%x: tensor<2xf32>) -> tensor<f32> {
              %y = stablehlo.constant dense<1.0> : tensor<f32>
              return %y : tensor<f32>
            }""",
            "alias|new value",
        ),
    ],
)
def test_a_bad_program_loses_nothing(runtime, text, message):
    pointer = runtime.put([1, 2])
    with pytest.raises(Failure, match=message):
        runtime.run(text, pointer)
    assert runtime.get(pointer, 2) == [1, 2]


def test_threads_take_turns(runtime):
    pointer = runtime.put([1] * 4, np.int64)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda _: runtime.run(unary("4xi64"), pointer), range(60)))
    assert runtime.get(pointer, 4, np.int64) == [2**60] * 4


def test_repeated_initialization():
    runtime = Runtime()
    for _ in range(3):
        pointer = runtime.put([5])
        initialize(runtime.slot)
        with pytest.raises(Failure, match='is for "xla", not for "xla-tpu"'):
            initialize(runtime.slot, b"xla-tpu")
        raw.reactantXLADeInit(runtime.slot)
        assert runtime.get(pointer, 1) == [5]
        raw.reactantXLADeInit(runtime.slot)
        raw.reactantXLADeInit(runtime.slot)
        assert runtime.handle.value is None
        with pytest.raises(Failure, match="a runtime, and got NULL"):
            runtime.get(pointer, 1)
        initialize(runtime.slot)


@isolated(XLA_FLAGS="--xla_force_host_platform_device_count=2", OMPI_COMM_WORLD_RANK=3)
def test_a_rank_of_mpi():
    runtime = Runtime()
    pointer = runtime.put([1])
    runtime.run(unary("1xf32"), pointer)
    assert runtime.get(pointer, 1) == [2]


@isolated(TPU_LIBRARY_PATH=None, REACTANT_CUDA_PLUGIN="/no/such/plugin")
def test_no_backend_falls_back_to_the_cpu():
    for backend, setting in [(b"xla-tpu", "TPU_LIBRARY_PATH"), (b"xla-gpu", "REACTANT_CUDA")]:
        with pytest.raises(Failure, match=setting):
            initialize(c.byref(c.c_void_p()), backend)
