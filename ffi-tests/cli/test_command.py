"""`reactant-extra run` and `doctor`."""

import io
import re

import jax
import numpy as np
import pytest
from support.exported import lower
from support.harness import CPU_PLUGIN, run
from support.library import COMMAND, DTYPES

MATRIX = np.arange(6, dtype="float32").reshape(2, 3)


def identity(*arrays):
    with jax.enable_x64():
        return lower(lambda *arrays: arrays, *arrays)


def saved(array, save=np.save, **options):
    file = io.BytesIO()
    save(file, array, **options)
    return file.getvalue()


@pytest.fixture
def command(tmp_path):
    """Runs a program on arrays, or on the contents of files."""

    def command(program, *inputs, options=(), **settings):
        names = ["my program.mlir", *(f"input{index}.npy" for index in range(len(inputs)))]
        for name, content in zip(names, [program, *inputs], strict=True):
            content = content.encode() if isinstance(content, str) else content
            (tmp_path / name).write_bytes(content if isinstance(content, bytes) else saved(content))
        return run(COMMAND, "run", *names, *options, cwd=tmp_path, **settings)

    return command


def sample(dtype):
    """Every value of a type of one byte, and assorted ones of a larger type."""
    if dtype.itemsize == 1:
        bits = 1 if dtype == "bool" else int(re.search(r"\d", dtype.name)[0])
        return np.arange(1 << bits, dtype="uint8").view(dtype)
    noise = np.random.default_rng(0).integers(0, 256, 200 * dtype.itemsize, "uint8").view(dtype)
    extremes = [0, 1] if dtype.kind in "iu" else [0, -0.0, np.inf, -np.inf, np.nan, 0.1]
    return np.concatenate([noise, np.array(extremes, dtype)])


SAMPLES = [sample(dtype) for dtype in DTYPES.values()]


@pytest.mark.parametrize("bytecode", [False, True])
def test_a_program_runs_and_prints(command, bytecode):
    program = lower(lambda a, s: (a * s, a.argmax(), a[:0]), MATRIX, 1.5, bytecode=bytecode)
    done = command(program, MATRIX, np.float32(1.5))
    assert done.stdout == "f32[2,3]\n[[0.0, 1.5, 3.0],\n [4.5, 6.0, 7.5]]\ns32[]\n5\nf32[0,3]\n[]\n"
    assert done.stderr == ""


def test_a_program_as_windows_saves_it(command):
    program = identity(MATRIX[0]).replace("\n", "\r\n")
    for content in program.encode("utf-8-sig"), f"// é\r\n{program}".encode("cp1252"):
        assert command(content, MATRIX[0]).stdout == "f32[3]\n[0.0, 1.0, 2.0]\n"
    assert "save it as UTF-8" in command(program.encode("utf-16"), MATRIX[0], status=1).stderr


@pytest.mark.filterwarnings("ignore:invalid value")
def test_every_type_prints_numpys_values(command):
    lines = command(identity(*SAMPLES), *SAMPLES).stdout.splitlines()
    for array, line in zip(SAMPLES, lines[1::2], strict=True):
        words = line.strip("[]").split(", ")
        if array.dtype == "bool" or "int" in array.dtype.name:
            assert words == [str(value).lower() for value in array.tolist()]
        elif array.dtype.kind == "c":
            values = np.array([complex(word[:-1] + "j") for word in words], array.dtype)
            np.testing.assert_array_equal(
                values.view(values.real.dtype), array.view(array.real.dtype)
            )
        else:
            exact = array if array.dtype == "float64" else array.astype("float32")
            values = np.array(words, exact.dtype)
            np.testing.assert_array_equal(values, exact, array.dtype.name)
            assert (np.signbit(values) == np.signbit(exact))[exact == 0].all()


def test_a_large_array_shows_its_ends(command):
    array = np.arange(2000, dtype="int32").reshape(2, 1000)
    assert command(identity(array), array).stdout == (
        "s32[2,1000]\n[[0, 1, 2, ..., 997, 998, 999],\n [1000, 1001, 1002, ..., 1997, 1998, 1999]]\n"
    )


def test_saved_results_load_in_numpy_and_serve_as_inputs(command, tmp_path):
    arrays = [*SAMPLES, MATRIX, np.array(2.5), np.zeros((3, 0), "int16")]
    program = identity(*arrays)
    done = command(program, *arrays, options=["--output", "new/folder"])
    assert done.stdout.startswith("new/folder/result0.npy: pred[2]\n")
    paths = [tmp_path / f"new/folder/result{index}.npy" for index in range(len(arrays))]
    for array, loaded in zip(arrays, map(np.load, paths), strict=True):
        assert loaded.dtype == array.dtype or (loaded.dtype.kind, array.dtype.isbuiltin) == ("V", 2)
        assert (loaded.shape, loaded.tobytes()) == (array.shape, array.tobytes())
    again = command(program, *(path.read_bytes() for path in paths))
    assert again.stdout == command(program, *arrays).stdout


def test_every_layout_of_a_file_gives_the_same_array(command, tmp_path):
    cube, files, expected = np.arange(24).reshape(2, 3, 4), [], []
    for dtype in "bool", "int16", "uint64", "float16", "float32", "complex64", "complex128":
        array = (cube + 1j * cube[::-1] if "complex" in dtype else cube % 5).astype(dtype)
        for part in array, array[:, :1], array[:0], array[1, 1, 1, ...]:
            big_endian = part.astype(part.dtype.newbyteorder(">"))
            forms = [part.copy("F"), big_endian, big_endian.copy("F")]
            files += forms + [
                saved(part, np.lib.format.write_array, version=(v, 0)) for v in (2, 3)
            ]
            expected += [part] * 5
    for dtype in "bfloat16", "float8_e5m2", "int4":
        expected.append((cube % 5).astype(dtype))
        files.append(expected[-1].copy("F"))
    command(identity(*expected), *files, options=["-o", "out"])
    for index, array in enumerate(expected):
        assert np.load(tmp_path / f"out/result{index}.npy").tobytes() == array.tobytes(), index


def with_shape(shape):
    header = {"descr": "<f4", "fortran_order": False, "shape": shape}
    return saved(header, np.lib.format.write_array_header_1_0)


BAD_FILES = {
    "should be f32[2,3], and input0.npy is f64[2,3]": MATRIX.astype(float),
    "input0.npy is f32[3,2]": MATRIX.T,
    "it has 23 bytes of data": saved(MATRIX)[:-1],
    "it has 176 bytes of data": saved(MATRIX) * 2,
    "it is not an .npy file": b"0,1,2\n3,4,5\n",
    "it is empty": b"",
    "it ends within its header": saved(MATRIX)[:40],
    "it is an .npz archive": saved(MATRIX, np.savez),
    "it holds records": np.zeros(2, "f4,i4"),
    "NumPy's type <U1": np.array(["a"]),
    "NumPy's type |O": np.array([None]),
    "NumPy's type <M8[D]": np.array(["2000-01-01"], "datetime64"),
    "the program takes f32": MATRIX.astype("bfloat16"),
    "save each field": b"\x93NUMPY\1\0\xff\xff" + b"{'descr': ".ljust(0xFFFF, b"["),
    "its header is over 64 KiB": b"\x93NUMPY\2\0\xff\xff\xff\xff{}\n",
    "overflows": with_shape((1 << 40, 1 << 40)),
    "it has 0 bytes of data": with_shape((1 << 40,)),
}


@pytest.mark.parametrize("message", BAD_FILES)
def test_a_bad_input_is_named_with_its_fault(command, message):
    done = command(identity(MATRIX), BAD_FILES[message], status=1)
    assert "input0.npy" in done.stderr and message in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)


def test_a_wrong_count_shows_the_parameters(command):
    assert "@main(f32[2,3])" in command(identity(MATRIX), status=1).stderr


@pytest.mark.parametrize(
    "program, message",
    [("", "the program is empty"), ("func.func @main() {\n  nonsense\n}", "nonsense"),
     (saved(MATRIX), "my program.mlir"), (b"ML\xefR\x0b", "my program.mlir")],
    ids=range(4),
)  # fmt: skip
def test_a_bad_program_is_named(command, program, message):
    error = command(program, status=1).stderr
    assert error.startswith("error: my program.mlir") and message in error


def test_a_missing_file_is_named(command, tmp_path):
    assert "no.mlir: No such file" in run(COMMAND, "run", tmp_path / "no.mlir", status=1).stderr
    assert "no.npy: No such file" in command(identity(MATRIX), options=["no.npy"], status=1).stderr


def test_a_failing_program_saves_nothing(command, tmp_path):
    throw = jax.ffi.ffi_call("xla_always_throw_error", jax.ShapeDtypeStruct((), "float32"))
    done = command(lower(lambda: throw(message="it broke")), options=["-o", "out"], status=1)
    assert done.stderr == "error: it broke\n"
    assert not (tmp_path / "out").exists()


def test_a_file_cannot_name_an_address_to_call(command):
    call = jax.ffi.ffi_call("reactant_julia_callback", jax.ShapeDtypeStruct((), "float32"))
    assert "address" in command(lower(lambda: call(callback_ptr=np.int64(8))), status=1).stderr


def test_an_output_folder_that_cannot_be_made(command, tmp_path):
    done = command(identity(MATRIX), MATRIX, options=["-o", "input0.npy"], status=1)
    assert "cannot make input0.npy" in done.stderr
    assert (tmp_path / "input0.npy").read_bytes() == saved(MATRIX)


def test_doctor_shows_a_working_plugin():
    done = run(COMMAND, "doctor")
    for part in (
        str(CPU_PLUGIN),
        "PJRT: 0.120",
        "stablehlo_current_version",
        "device",
        "right result",
    ):
        assert part in done.stdout
    assert done.stderr == ""


def test_doctor_says_why_a_plugin_fails(tmp_path):
    error = run(COMMAND, "doctor", env={"XDG_DATA_HOME": tmp_path}, status=1).stderr
    assert str(tmp_path) in error and "reactant-extra install cpu" in error
    plugin = tmp_path / "plugin.so"
    error = run(COMMAND, "doctor", env={"REACTANT_CPU_PLUGIN": plugin}, status=1).stderr
    assert "REACTANT_CPU_PLUGIN" in error and "does not exist" in error
    plugin.write_text("This is not a library.\n" * 10)
    error = run(COMMAND, "doctor", "--plugin", plugin, status=1).stderr
    assert str(plugin) in error and "ELF" in error
