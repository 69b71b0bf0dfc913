"""Each compile here is a new process, which logs where its program came from."""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from support.harness import OLD_PLUGIN, TESTS, run
from support.library import COMMAND
from support.programs import CONSTANT


class Cache:
    def __init__(self, folder):
        self.folder, self.programs = folder, folder / "cache/programs"
        self.env = {"REACTANT_CACHE_DIR": folder / "cache", "REACTANT_LOG": "ReactantExtra=debug"}

    def hit(self, number=7, prefix=(), **env):
        path = self.folder / f"{number}.mlir"
        if not path.exists():
            path.write_text(CONSTANT.replace("NUMBER", str(number)))
        done = run(*prefix, COMMAND, "run", path, env=self.env | env)
        assert done.stdout == f"s32[]\n{number}\n"
        return "came from the cache" in done.stderr

    def python(self, script):
        script = f"from support.library import *\nPROGRAM = {CONSTANT.replace('NUMBER', '7')!r}\n{script}"
        return run(sys.executable, "-c", script, env=self.env, cwd=TESTS).stderr

    def entries(self):
        return sorted(self.programs.iterdir()) if self.programs.exists() else []


@pytest.fixture
def cache(tmp_path):
    return Cache(tmp_path)


def test_a_later_process_reuses_the_program(cache):
    assert [cache.hit(), cache.hit(), cache.hit(8), cache.hit()] == [False, True, False, True]
    assert cache.programs.stat().st_mode & 0o777 == 0o700
    assert [entry.stat().st_mode & 0o777 for entry in cache.entries()] == [0o600] * 2


@pytest.mark.parametrize(
    "flags", ["--xla_cpu_prefer_vector_width=128", "--xla_force_host_platform_device_count=2"]
)
def test_flags_are_in_the_key(cache, flags):
    assert [cache.hit(), cache.hit(XLA_FLAGS=flags), cache.hit(XLA_FLAGS=flags)] == [
        False,
        False,
        True,
    ]


def test_a_file_of_flags_is_in_the_key(cache, tmp_path):
    for width, hit in [(128, False), (128, True), (512, False)]:
        (tmp_path / "flags").write_text(f"--xla_cpu_prefer_vector_width={width}")
        assert cache.hit(XLA_FLAGS=tmp_path / "flags") == hit


def test_flags_set_after_the_plugin_read_them_poison_nothing(cache):
    flags = "--xla_cpu_prefer_vector_width=128"
    cache.python(
        f"import os; client = Client(); os.environ['XLA_FLAGS'] = {flags!r}; client.run(PROGRAM)"
    )
    assert not cache.hit(XLA_FLAGS=flags)


def test_options_are_in_the_key(cache):
    script = (
        "from support.wire import encode; Client().run(PROGRAM, options=encode([(3, [(8, 1)])]))"
    )
    assert not cache.hit()
    assert ["from the cache" in cache.python(script) for _ in range(2)] == [False, True]


def test_the_order_of_a_map_is_not_in_the_key(cache):
    """XLA's own defaults hold a map, and so may the host's options."""
    script = """
from support.wire import encode
extra = [(500, [(1, name), (2, b"1")]) for name in [b"xla_a", b"xla_b", b"xla_c"][::{0}]]
names = [b"xla_cpu_enable_fast_math", b"xla_cpu_multi_thread_eigen"][::{0}]
overrides = [(7, [(1, name), (2, [(2, 0)])]) for name in names]
for options in [(3, [(3, [(308, 128)])])], [(3, [(3, extra)])], overrides:
    Client().run(PROGRAM, options=encode(options))
"""
    cache.python(script.format(1))
    for order in -1, 1, -1:
        assert "compiling" not in cache.python(script.format(order))


def test_a_file_of_flags_is_read_once(cache, tmp_path):
    """A host keeps the flags that it started with, in an idle worker and in a new one."""
    cache.env["XLA_FLAGS"] = flags = tmp_path / "flags"
    flags.write_text("--xla_cpu_prefer_vector_width=128")
    cache.python(f"""
from support.processes import children, eventually
from support.options import VECTOR_WIDTH, offered
client = Client()
client.run(PROGRAM.replace("7", "6"))
print("--xla_cpu_prefer_vector_width=512", file=open({str(flags)!r}, "w"), flush=True)
client.run(PROGRAM)
eventually(lambda: not children())
assert (VECTOR_WIDTH, 128) in offered(lib.ReactantGetDebugOptions)
""")
    assert not cache.hit()
    flags.write_text("--xla_cpu_prefer_vector_width=128")
    assert cache.hit()


def test_the_plugins_build_is_in_the_key(cache, tmp_path):
    plugin = shutil.copy(OLD_PLUGIN, tmp_path)
    assert [cache.hit(), *(cache.hit(REACTANT_CPU_PLUGIN=plugin) for _ in "12")] == [
        False,
        False,
        True,
    ]
    with open(plugin, "ab") as file:
        file.write(b"another build")
    assert not cache.hit(REACTANT_CPU_PLUGIN=plugin)
    os.remove(plugin)


def test_the_processor_is_in_the_key(cache, tmp_path):
    with open("/proc/cpuinfo") as file:
        (tmp_path / "cpuinfo").write_text(file.read().replace(" fpu ", " ").replace(" fp ", " "))
    other = in_own_mounts('mount --bind "$0" /proc/cpuinfo', tmp_path / "cpuinfo")
    assert [cache.hit(), cache.hit(prefix=other), cache.hit(prefix=other)] == [False, False, True]
    assert not cache.hit(PJRT_NPROC=7)


def in_own_mounts(mount, path):
    return ["unshare", "--map-root-user", "--mount", "sh", "-c", f'{mount} && exec "$@"', path]


def test_dumps_are_written_every_time(cache, tmp_path):
    for _ in range(2):
        assert not cache.hit(XLA_FLAGS=f"--xla_dump_to={tmp_path}/dump")
        shutil.rmtree(tmp_path / "dump")


@pytest.mark.parametrize(
    "target, attribute, stored",
    [("reactant_julia_callback", "callback_ptr", 0), ("mine", "pointer", 0), ("mine", "", 1)],
)
def test_addresses_never_reach_the_disk(cache, target, attribute, stored):
    config = f"{attribute} = 1234 : i64" if attribute else ""
    program = f"""func.func @main() -> tensor<i32> {{
      %0 = stablehlo.custom_call @{target}() {{api_version = 4 : i32, backend_config = {{{config}}}}}
        : () -> tensor<i32>
      return %0 : tensor<i32> }}"""
    register = "lib.ReactantRegisterHandler(b'mine', b'cpu', c.CDLL(None).getpid, None)"
    cache.python(f"{register}; Client().compile({program!r})")
    assert len(cache.entries()) == stored


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-9], lambda data: data[:-1] + b"\xa5"]
)
def test_a_corrupt_entry_costs_a_compile(cache, damage):
    cache.hit()
    (entry,) = cache.entries()
    entry.write_bytes(damage(entry.read_bytes()))
    assert [cache.hit(), cache.hit()] == [False, True]


def test_an_entry_under_another_name_is_not_run(cache):
    cache.hit(1), cache.hit(2)
    first, second = cache.entries()
    shutil.copy(first, second)
    assert sorted([cache.hit(1), cache.hit(2)]) == [False, True]


@pytest.mark.parametrize("what", ["folder", "entry"])
def test_what_others_can_write_is_not_run(cache, what):
    cache.hit()
    (cache.programs if what == "folder" else cache.entries()[0]).chmod(0o777)
    assert not cache.hit()


def test_a_read_only_folder_still_serves(cache):
    cache.hit()
    read_only = in_own_mounts('mount --bind -o ro "$0" "$0"', cache.programs)
    assert [cache.hit(prefix=read_only), cache.hit(8, read_only)] == [True, False]
    assert len(cache.entries()) == 1


def test_a_full_disk_costs_a_compile(cache):
    cache.programs.mkdir(parents=True, mode=0o700)
    mount = 'mount -t tmpfs -o size=4k,mode=700 none "$0" && head -c 4096 /dev/zero >"$0/filler"'
    assert not cache.hit(prefix=in_own_mounts(mount, cache.programs))


def test_no_folder_costs_a_compile(cache):
    assert not any(cache.hit(REACTANT_CACHE_DIR="/dev/null/cache") for _ in range(2))


def test_it_can_be_turned_off(cache):
    assert not cache.hit(REACTANT_CACHE_MB=0) and not cache.entries()


def test_the_least_recently_used_go_first(cache):
    cache.hit(1)
    (used,) = cache.entries()
    os.utime(used, (0, 0))
    for age, name in enumerate("abc", 1):
        (cache.programs / (name * 64)).write_bytes(np.zeros(400_000, np.uint8))
        os.utime(cache.programs / (name * 64), (age, age))
    assert cache.hit(1) and not cache.hit(2, REACTANT_CACHE_MB=1)
    names = {entry.name for entry in cache.entries()}
    assert len(names) == 4 and names >= {used.name, "b" * 64, "c" * 64}


def test_many_processes_at_once(cache):
    cache.hit(REACTANT_CACHE_MB=0)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(lambda _: cache.hit(), range(6)))
    assert len(cache.entries()) == 1 and cache.hit()


def test_the_command_shows_and_clears_only_its_own_files(cache):
    cache.hit()
    (cache.programs / "notes.txt").write_text("mine")
    assert "programs: 1 entries" in run(COMMAND, "cache", env=cache.env).stdout
    assert "programs: 0 entries" in run(COMMAND, "cache", "clear", env=cache.env).stdout
    assert [entry.name for entry in cache.entries()] == ["notes.txt"]
