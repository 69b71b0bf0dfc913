"""`reactant-extra julia`: switching a project to this library, and back."""

import tomllib

import pytest
from support.harness import julia, run
from support.library import COMMAND, LIBRARY
from support.projects import JLL, PROJECT, contents, switch

PREFERENCES = """# Tuned by hand
[Reactant_jll]
gpu = "cuda"  # the big one
gpu_version = '12.9'
mode = "opt"

[Reactant]
xla_runtime = "IFRT"
"""


@pytest.mark.parametrize(
    "files",
    [
        {"Project.toml": PROJECT},
        {"Project.toml": ""},
        {"Project.toml": PROJECT, "LocalPreferences.toml": PREFERENCES},
        {"Project.toml": PROJECT, "LocalPreferences.toml": PREFERENCES.replace("\n", "\r\n")},
        {"JuliaProject.toml": PROJECT, "JuliaLocalPreferences.toml": PREFERENCES},
        {"Project.toml": f'{PROJECT}\n[extras]\nReactant_jll = "{JLL}"\n'},
    ],
)
def test_switching_back_restores_every_byte(tmp_path, files):
    for name, text in files.items():
        (tmp_path / name).write_bytes(text.encode())
    before = contents(tmp_path)
    for _ in range(2):
        switch("enable", tmp_path)
    [preferences] = tmp_path.glob("*LocalPreferences.toml")
    settings = tomllib.loads(preferences.read_text())["Reactant_jll"]
    assert (settings["libReactantExtra_path"], settings["gpu"]) == (str(LIBRARY), "none")
    for _ in range(2):
        switch("disable", tmp_path)
    assert contents(tmp_path) == before


def test_julia_reads_the_preference(tmp_path):
    (tmp_path / "Project.toml").write_text(PROJECT)
    library = tmp_path / 'a "quoted" \\ é.so'
    library.symlink_to(LIBRARY)
    run(COMMAND, "julia", "enable", "--library", library.name, cwd=tmp_path)
    script = f'print(Base.get_preferences(Base.UUID("{JLL}"))["libReactantExtra_path"])'
    assert run(julia(), f"--project={tmp_path}", "-e", script).stdout == str(library)


def test_preferences_made_in_between_survive(tmp_path):
    (tmp_path / "Project.toml").write_text(PROJECT)
    switch("enable", tmp_path)
    preferences = tmp_path / "LocalPreferences.toml"
    preferences.write_text("[Other]\nkey = 1\n" + preferences.read_text())
    switch("disable", tmp_path)
    assert tomllib.loads(preferences.read_text()) == {"Other": {"key": 1}}


def test_a_broken_project_is_left_alone(tmp_path):
    assert "has no Project.toml" in switch("enable", tmp_path, status=1).stderr
    (tmp_path / "Project.toml").write_text(PROJECT)
    for text in ["[unclosed", "Reactant_jll = 1"]:
        (tmp_path / "LocalPreferences.toml").write_text(text)
        before = contents(tmp_path)
        assert "LocalPreferences.toml" in switch("enable", tmp_path, status=1).stderr
        assert contents(tmp_path) == before


def test_the_checks_fail_in_a_project_without_reactant(tmp_path):
    (tmp_path / "Project.toml").touch()
    only_this_project = {"JULIA_LOAD_PATH": "@:@stdlib"}
    done = switch("check", tmp_path, "--julia", julia(), env=only_this_project, status=1)
    assert "Package Reactant not found" in done.stderr
