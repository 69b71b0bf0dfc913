"""Only the versions of Reactant.jl that fit may run. Tiny packages pose as it and its users."""

import pytest
from support.harness import JULIA_VERSIONS, julia, run
from support.library import LIBRARY, ROOT
from support.projects import JLL, PROJECT, contents, switch

REACTANT = "3c362404-f566-11ee-1572-e11a4b42c853"
MODEL = "5f0f0c1e-7b0a-4c55-9d2e-3a1b6c8d9e01"
RANGE = "Reactant 0.2.276 to 0.2.280"
OLDEST, NEWEST = ("0.2.276", "0.0.399+0"), ("0.2.280", "0.0.405+1")
OLDER, NEWER, NEWER_JLL = ("0.2.275", "0.0.397+0"), ("0.2.281", "0.0.405+0"), ("0.2.280", "0.0.406")

JLL_CODE = """
is_available() = true
__init__() = global libReactantExtra_handle = Base.Libc.Libdl.dlopen(ENV["JLL_LIBRARY"])
"""
# Reactant.jl's first calls: one while it precompiles, with no error hook, and one at each start.
PRECOMPILES = f"""
registry = @ccall "{LIBRARY}".mlirDialectRegistryCreate()::Ptr{{Cvoid}}
@ccall "{LIBRARY}".InitializeRegistry(registry::Ptr{{Cvoid}})::Cvoid
"""
STARTS = f'__init__() = @ccall "{LIBRARY}".InitializeLogs()::Cvoid\n'


def manifest(reactant, jll):
    return (
        f'manifest_format = "2.0"\n[[deps.Reactant]]\nuuid = "{REACTANT}"\nversion = "{reactant}"\n'
        f'[[deps.Reactant_jll]]\nuuid = "{JLL}"\nversion = "{jll}"\n'
    )


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


@pytest.fixture(params=JULIA_VERSIONS)
def host(request, tmp_path):
    def host(versions, code, script="using Model", library=LIBRARY, status=0):
        packages = [
            (
                "Reactant",
                REACTANT,
                f'[deps]\nReactant_jll = "{JLL}"',
                f"using Reactant_jll\n{code}",
            ),
            ("Reactant_jll", JLL, "", JLL_CODE),
            ("Model", MODEL, f'[deps]\nReactant = "{REACTANT}"', "using Reactant"),
        ]
        for (name, uuid, deps, body), version in zip(packages, [*versions, "1.0.0"], strict=True):
            project = f'name = "{name}"\nuuid = "{uuid}"\nversion = "{version}"\n{deps}'
            files = {"Project.toml": project, f"src/{name}.jl": f"module {name}\n{body}\nend"}
            write(tmp_path / name, files)
        env = {
            "JULIA_LOAD_PATH": tmp_path,
            "JULIA_DEPOT_PATH": tmp_path / "depot",
            "JLL_LIBRARY": library,
            "REACTANT_LOG": "warn",
        }
        options = ["--startup-file=no", "-O0", "--pkgimages=no"]
        return run(julia(request.param), *options, "-e", script, env=env, status=status).stderr

    return host


@pytest.mark.parametrize("versions", [OLDEST, NEWEST])
def test_a_version_that_fits_starts(host, versions):
    assert "WARN" not in host(versions, PRECOMPILES + STARTS)


@pytest.mark.parametrize(
    ("versions", "code", "culprit"),
    [
        (OLDER, PRECOMPILES, "Reactant 0.2.275"),
        (NEWER, STARTS, "Reactant 0.2.281"),
        (NEWER_JLL, STARTS, "Reactant_jll 0.0.406"),
    ],
    ids=["older", "newer", "newer JLL"],
)
def test_another_version_throws_at_its_first_call(host, versions, code, culprit):
    printed = host(versions, code, status=1)
    assert f"{culprit} does not fit" in printed and RANGE in printed


def test_the_refusal_outlives_the_exception(host):
    script = f"""
    try @eval using Reactant catch end
    client = @ccall "{LIBRARY}".MakeCPUClient(1::UInt8, 0::Cint)::Ptr{{Cvoid}}
    client == C_NULL && print(stderr, unsafe_string(@ccall "{LIBRARY}".ReactantLastError()::Cstring))
    """
    assert RANGE in host(NEWER, STARTS, script)


def test_a_host_may_call_us_beside_a_reactant_on_another_library(host):
    script = f"{STARTS} __init__(); using Reactant; __init__()"
    assert "WARN" not in host(OLDER, "", script, library="libm.so.6")


@pytest.mark.parametrize("action", ["enable", "check"])
@pytest.mark.parametrize(
    "versions",
    [OLDER, NEWER, NEWER_JLL, *[(v, NEWEST[1]) for v in ["0.3.278", "0.2.28", "0.2.280-DEV"]]],
)
def test_the_command_refuses_another_version(tmp_path, action, versions):
    write(tmp_path, {"Project.toml": PROJECT, "Manifest.toml": manifest(*versions)})
    before = contents(tmp_path)
    printed = switch(action, tmp_path, status=1).stderr
    assert RANGE in printed and str(tmp_path / "Manifest.toml") in printed
    assert contents(tmp_path) == before


WORKSPACE = '[workspace]\nprojects = ["a/b"]\n'


@pytest.mark.parametrize(
    ("files", "fits"),
    [
        ({"a/b/Manifest.toml": manifest(*OLDEST)}, True),
        ({"a/b/Manifest.toml": 'manifest_format = "2.0"'}, True),
        ({"a/b/Manifest-v1.12.toml": manifest(*OLDER)}, False),
        (
            {"a/b/Manifest-v1.12.toml": manifest(*NEWEST), "a/b/Manifest.toml": manifest(*OLDER)},
            True,
        ),
        (
            {"a/b/JuliaManifest.toml": manifest(*OLDER), "a/b/Manifest.toml": manifest(*NEWEST)},
            False,
        ),
        ({"Project.toml": WORKSPACE, "Manifest.toml": manifest(*OLDER)}, False),
        ({"Project.toml": PROJECT, "Manifest.toml": manifest(*OLDER)}, True),
    ],
)
def test_the_command_reads_the_manifest_that_julia_does(tmp_path, files, fits):
    write(tmp_path, {"a/b/Project.toml": PROJECT, **files})
    printed = switch("enable", tmp_path / "a/b", status=0 if fits else 1).stderr
    assert (RANGE in printed) != fits


def test_a_project_that_was_updated_can_be_switched_back(tmp_path):
    write(tmp_path, {"Project.toml": PROJECT})
    switch("enable", tmp_path)
    write(tmp_path, {"Manifest.toml": manifest(*NEWER)})
    switch("disable", tmp_path)
    assert not (tmp_path / "LocalPreferences.toml").exists()


def test_the_manual_gives_the_range():
    assert RANGE in (ROOT / "docs/reactant.md").read_text()
