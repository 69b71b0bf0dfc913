import ctypes as c
import os
import re

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from support.harness import OLD_PLUGIN, isolated, run
from support.library import COMMAND, Client, Failure, int64s, lib, pointers, raw, struct, take_text
from support.mlir_host import Mlir

FULL, SHORT, CANONICAL, FINGERPRINT, MODULE_FINGERPRINT = range(5)


def ones(*dims):
    return np.ones(dims, np.float32)


def attention(q, k, v):
    return jax.nn.softmax(q @ k.T / 8) @ v


def loss(w1, w2, x):
    return jnp.mean((jnp.tanh(x @ w1) @ w2) ** 2)


PROGRAMS = {
    "matmul": (jnp.matmul, ones(64, 32), ones(32, 16)),
    "elementwise": (lambda x, y: jnp.sin(x) * y + x, ones(1000), ones(1000)),
    "convolution": (
        lambda x, w: jax.lax.conv(x, w, (1, 1), "SAME"),
        ones(2, 3, 16, 16),
        ones(8, 3, 3, 3),
    ),
    "norms": (lambda x: jnp.sqrt((x * x).sum(1)), ones(100, 16)),
    "attention": (attention, ones(16, 8), ones(16, 8), ones(16, 8)),
    "gradient": (jax.grad(loss, (0, 1)), ones(8, 16), ones(16, 4), ones(4, 8)),
}

ROW_SUMS = """
func.func @main(%x: tensor<4x3xf32>) -> tensor<4xf32> {
  %zero = stablehlo.constant dense<0.0> : tensor<f32>
  %0 = stablehlo.sine %x : tensor<4x3xf32>
  %1 = stablehlo.reduce(%0 init: %zero) applies stablehlo.add across dimensions = [1]
    : (tensor<4x3xf32>, tensor<f32>) -> tensor<4xf32>
  return %1 : tensor<4xf32>
}"""

SQUARE = """HloModule square
ENTRY main {
  x = f32[5] parameter(0)
  ROOT product = f32[5] multiply(x, x)
}"""


def lower(name):
    function, *arguments = PROGRAMS[name]
    return jax.jit(function).lower(*arguments)


def module_of(executable):
    module, count = c.c_void_p(), c.c_int32()
    lib.PjRtLoadedExecutableGetHloModules(executable, c.byref(module), c.byref(count))
    assert count.value == 1
    return module.value


def text(module, style=FULL):
    return take_text(lib.HloModuleToString(module, style))


def cost(client, module):
    found = struct("JLHloCostAnalysisProperties")()
    lib.pjrt_hlo_module_cost_analysis_properties(client.handle, module, c.byref(found))
    return found


def instructions(computation):
    found = pointers([None] * lib.hloComputationInstructionCount(computation))
    lib.hloComputationGetInstructionsPostOrder(computation, len(found), found)
    return list(found)


def opcode(instruction):
    return take_text(lib.hloOpcodeToString(lib.hloInstructionGetOpcode(instruction)))


def walk(computation, whole, style):
    """Checks that the structure and the text agree, and yields every opcode."""
    own = take_text(lib.hloComputationToString(computation, style))
    assert own in whole
    assert len(own.splitlines()) == len(instructions(computation)) + 2
    seen = set()
    for instruction in instructions(computation):
        line, name = take_text(lib.hloInstructionToString(instruction, style)), opcode(instruction)
        assert line in own
        operands = re.search(rf" {name}\((.*?)\)", line)[1]
        assert set(re.findall(r"%[\w.-]+", operands)) <= seen
        seen.add(line.split()[0])
        yield name
        assert lib.hloInstructionHasToApply(instruction) == ("to_apply=" in line)
        assert lib.hloInstructionIsFusion(instruction) == (name == "fusion")
        if name == "fusion":
            kind = take_text(
                lib.hloFusionKindToString(lib.hloInstructionGetFusionKind(instruction))
            )
            assert f"kind={kind}" in line
            yield from walk(
                lib.hloInstructionFusedInstructionsComputation(instruction), whole, style
            )
        elif "to_apply=" in line:
            yield from walk(lib.hloInstructionGetToApply(instruction), whole, style)


def opcodes(module, style=FULL):
    return set(walk(lib.hloModuleGetEntryComputation(module), text(module, style), style))


@pytest.mark.parametrize("name", PROGRAMS)
def test_cost_matches_jax(client, name):
    lowered = lower(name)
    expected = lowered.compile().cost_analysis()
    found = cost(client, module_of(client.compile(lowered.as_text())))
    assert found.flops == expected["flops"] > 0
    assert found.transcendentals == expected.get("transcendentals", 0)


def test_bytes_and_memory(client):
    executable = client.compile(lower("matmul").as_text())
    found = cost(client, module_of(executable))
    left, right, result = 64 * 32 * 4, 32 * 16 * 4, 64 * 16 * 4
    assert (found.operand0_bytes_accessed, found.operand1_bytes_accessed) == (left, right)
    assert (found.operand0_utilization, found.operand1_utilization) == (1, 1)
    assert found.output_root_bytes_accessed == result
    assert found.bytes_accessed == left + right + result
    memory = lib.ReactantExecutableGetMemoryUsage(executable)
    assert (memory.arguments, memory.results, memory.aliased) == (left + right, result, 0)


@pytest.mark.parametrize("style", [FULL, SHORT])
def test_structure_agrees_with_text(client, style):
    module = module_of(client.compile(ROW_SUMS))
    assert text(module, style).startswith("HloModule ")
    assert ("%" in text(module, style)) == (style == FULL)
    assert {"parameter", "fusion", "sine", "reduce", "add"} <= opcodes(module, style)
    assert "dot" in opcodes(module_of(client.compile(lower("gradient").as_text())), style)


@isolated(REACTANT_LOG="debug")
def test_cached_and_saved_programs_show_the_same(tmp_path):
    os.environ["REACTANT_CACHE_DIR"] = str(tmp_path / "cache")
    os.dup2(os.open(tmp_path / "log", os.O_CREAT | os.O_WRONLY), 2)
    client, program, file = Client(), lower("attention").as_text(), bytes(tmp_path / "saved")
    fresh, cached = client.compile(program), client.compile(program)
    assert "came from the cache" in (tmp_path / "log").read_text()
    lib.ReactantExecutableSave(fresh, file)

    def describe(executable):
        module, memory = module_of(executable), lib.ReactantExecutableGetMemoryUsage(executable)
        assert memory.scratch > 0
        return text(module), opcodes(module), bytes(cost(client, module)), memory.scratch

    expected = describe(fresh)
    compiles = (tmp_path / "log").read_text().count("compiling")
    assert describe(cached) == describe(lib.ReactantExecutableLoad(client.handle, file)) == expected
    assert (tmp_path / "log").read_text().count("compiling") == compiles > 0


@isolated()
def test_a_users_dump_options_are_left_alone(tmp_path):
    theirs, temporary = tmp_path / "dumps", tmp_path / "tmp"
    temporary.mkdir()
    os.environ["TMPDIR"] = str(temporary)
    os.environ["XLA_FLAGS"] = f"--xla_dump_to={theirs} --xla_dump_hlo_module_re=nothing"
    module = module_of(Client().compile(ROW_SUMS))
    assert "sine" in opcodes(module) & opcodes(module, SHORT)
    assert not list(temporary.iterdir()) + list(theirs.glob("*optimizations*"))


def test_parts_go_with_their_module():
    client = Client()
    executable = client.compile(ROW_SUMS)
    module = module_of(executable)
    raw.ExecutableFree(executable)
    raw.FreeClient(client.handle)
    entry = lib.hloModuleGetEntryComputation(module)
    first = instructions(entry)[0]
    raw.freeHloInstruction(first)
    raw.freeHloComputation(entry)
    assert (lib.hloModuleGetEntryComputation(module), instructions(entry)[0]) == (entry, first)
    assert "sine" in opcodes(module)
    raw.FreeHloModule(module)
    for use in (lambda: instructions(entry), lambda: opcode(first), lambda: text(module)):
        with pytest.raises(Failure, match="freed"):
            use()


def test_misuse_is_an_error(client):
    module = module_of(client.compile(ROW_SUMS))
    entry = lib.hloModuleGetEntryComputation(module)
    parameter = instructions(entry)[0]
    for message, call, *arguments in [
        ("print_options is 5", lib.HloModuleToString, module, 5),
        ("only for a whole module", lib.hloInstructionToString, parameter, CANONICAL),
        ("num_instructions is 99", lib.hloComputationGetInstructionsPostOrder, entry, 99, None),
        ("applies no computation", lib.hloInstructionGetToApply, parameter),
        ("is not a fusion", lib.hloInstructionGetFusionKind, parameter),
        ("is not a fusion", lib.hloInstructionFusedInstructionsComputation, parameter),
        ("255 is not an HLO opcode", lib.hloOpcodeToString, 255),
        ("4 is not a fusion kind", lib.hloFusionKindToString, 4),
        ("got one to an HLO computation", lib.hloInstructionGetOpcode, entry),
    ]:  # fmt: skip
        with pytest.raises(Failure, match=message):
            call(*arguments)


def convert(program):
    mlir = Mlir()
    return lib.convertMlirModuleToHloModule(struct("MlirModule")(mlir.parse(program)))


def test_a_module_before_optimization(client):
    module = convert(ROW_SUMS)
    for style in (FULL, SHORT):
        assert opcodes(module, style) == {"parameter", "constant", "sine", "reduce", "add"}
    assert cost(client, module).transcendentals == 12


def test_converting_needs_no_kernels():
    program = ROW_SUMS.replace(
        "stablehlo.sine %x : ", "stablehlo.custom_call @only_on_a_gpu(%x) : (tensor<4x3xf32>) -> "
    )
    assert 'custom_call_target="only_on_a_gpu"' in text(convert(program))
    with pytest.raises(Failure, match=r"cannot convert the module to HLO.*main"):
        convert(ROW_SUMS.replace("@main", "@other"))


@isolated(XLA_FLAGS="--xla_force_host_platform_device_count=2")
def test_a_sharded_program_shows_one_devices_part():
    client, mesh = Client(), jax.sharding.Mesh(jax.devices(), ["rows"])
    rows = jax.NamedSharding(mesh, jax.P("rows"))
    lowered = jax.jit(lambda x: (x * x).sum(), in_shardings=rows).lower(ones(64))
    compiled = lowered.compile()
    executable = lib.ClientCompile(
        client.handle, struct("MlirModule")(Mlir().parse(lowered.as_text())), -1, int64s([0, 1]),
        2, b"", True, 1, 2, True, False, b"", False, b"", 0, False,
    )  # fmt: skip
    module = module_of(executable)
    assert "f32[32]" in text(module)
    assert "all-reduce" in opcodes(module) & opcodes(module, SHORT)
    assert cost(client, module).flops == compiled.cost_analysis()["flops"]
    assert "f32[64]" in text(convert(lowered.as_text()))


def test_parsing(client):
    module = lib.parseAndReturnUnverifiedHloModule(SQUARE.encode())
    assert opcodes(module) == {"parameter", "multiply"}
    assert cost(client, module).flops == 5
    compiled = module_of(client.compile(ROW_SUMS))
    assert opcodes(lib.parseAndReturnUnverifiedHloModule(text(compiled).encode())) == opcodes(
        compiled
    )
    with pytest.raises(Failure, match=r"(?s)cannot parse the HLO.*multiplied"):
        lib.parseAndReturnUnverifiedHloModule(SQUARE.replace("multiply", "multiplied").encode())


@isolated(REACTANT_CPU_PLUGIN=str(OLD_PLUGIN))
def test_another_plugins_program_prints():
    assert {"fusion", "sine", "reduce"} <= opcodes(module_of(Client().compile(ROW_SUMS)))


def test_canonical_styles(client):
    module = module_of(client.compile(ROW_SUMS))
    canonical, fingerprint, shapeless = (
        text(module, style) for style in (CANONICAL, FINGERPRINT, MODULE_FINGERPRINT)
    )
    assert "sine(f32[4,3]{1,0} tmp_0)" in canonical
    assert "sine(f32[4,3]{1,0} tmp_0)" in fingerprint != canonical
    assert "sine(tmp_0)" in shapeless


@isolated()
def test_a_missing_parser_is_named(tmp_path):
    os.environ["XDG_DATA_HOME"] = str(tmp_path)
    with pytest.raises(Failure, match="reactant-extra install cpu"):
        lib.parseAndReturnUnverifiedHloModule(SQUARE.encode())


def test_inspect_command(tmp_path):
    (tmp_path / "matmul.mlir").write_text(lower("matmul").as_text())
    printed = run(COMMAND, "inspect", tmp_path / "matmul.mlir").stdout
    assert re.search(
        r"Signature +\(f32\[64, ?32\], f32\[32, ?16\]\) -> \(f32\[64, ?16\]\)", printed
    )
    assert re.search(r"FLOPs +65,536\n", printed)
    assert "10.00 KiB arguments, 4.00 KiB results" in printed
    assert "\nHloModule jit_matmul" in printed
    assert printed.startswith(run(COMMAND, "inspect", "--summary", tmp_path / "matmul.mlir").stdout)
