"""docs/symbols.md, checked against the library."""

import ctypes as c
import re
import tomllib

import pytest
from support.harness import TESTS, run
from support.library import LIBRARY, ROOT, Failure, raw

UNIMPLEMENTED = 12
GROUPS = {
    group: names.split()
    for group, names in tomllib.loads((TESTS / "abi/upstream_symbols.toml").read_text()).items()
}
PAGE = (ROOT / "docs/symbols.md").read_text()


def listed(heading):
    """The names in the first column of a section's table."""
    section = PAGE.split(f"\n## {heading}\n")[1].split("\n## ")[0]
    return re.findall(r"`(\w+)`", "".join(re.findall(r"^\|(.*?)\|", section, re.M)))


REFUSING, IDLE = listed("Functions that refuse"), listed("Functions that do nothing")


def call_with_zeros(name):
    raw.dll[name](*[c.c_void_p()] * 24)


@pytest.mark.parametrize("group", GROUPS)
def test_every_symbol_is_exported(group):
    exported = run("nm", "--dynamic", "--defined-only", "--format=just-symbols", LIBRARY).stdout
    assert set(GROUPS[group]) - set(exported.split()) == set()


def test_each_group_has_its_counts():
    rows = re.findall(r"^\| `([\w-]+)` \| (\d+) \| (\d+) \|", PAGE, re.M)
    assert {group: (int(total), int(refusing)) for group, total, refusing in rows} == {
        group: (len(names), len(set(names) & set(REFUSING))) for group, names in GROUPS.items()
    }


@pytest.mark.parametrize("name", REFUSING)
def test_a_listed_function_refuses(name):
    call_with_zeros(name)
    assert raw.ReactantLastErrorCode() == UNIMPLEMENTED
    assert re.match(rf"{name} is not available: .{{20}}", str(Failure()))


@pytest.mark.parametrize("name", IDLE)
def test_an_idle_function_reports_nothing(name):
    raw.ProfilerActivityStart(b"clears the last error", 1)
    call_with_zeros(name)
    assert raw.ReactantLastErrorCode() == 0


def test_every_refusal_is_listed():
    sources = "".join(file.read_text() for file in (ROOT / "src/abi").rglob("*.rs"))
    assert sorted(re.findall(r'(?<!::)\brefuse\(\s*"(\w+)"', sources)) == sorted(REFUSING)
