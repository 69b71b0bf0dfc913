"""Every fenced snippet in README.md and docs/ is run. Its language says how:

console  The lines that start with `$ ` run in bash, and each other line must be in what they print.
         `...` stands for any text. A page's snippets share one empty folder, in which `examples`,
         `include` and `target` are the project's, and `reactant-extra` is on the PATH.
text     A diagram or a listing, and not code.
other    An excerpt, up to indentation, of .ci/run or of a file in examples/ or ffi-tests/.
         The scripts in julia/ do not count: they need Reactant.jl, so no test runs them.
"""

import os
import re

import pytest
from support.harness import TESTS, run
from support.library import RELEASE, ROOT
from support.pages import dead_links

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def files(folder):
    paths = (ROOT / folder).rglob("*")
    return [path for path in paths if path.is_file() and "__pycache__" not in path.parts]


def snippets(page):
    return re.findall(r"^ *```(\w*)\n(.*?)^ *```$", page.read_text(), re.M | re.S)


def lines(text):
    return "".join(f"\n{line.strip()}" for line in text.splitlines() if line.strip()) + "\n"


@each_page
def test_excerpts(page):
    sources = [ROOT / ".ci/run", *files("examples"), *files("ffi-tests")]
    tested = "".join(lines(source.read_text(errors="replace")) for source in sources)
    excerpts = [code for language, code in snippets(page) if language not in ("console", "text")]
    assert [code for code in excerpts if lines(code) not in tested] == []


@each_page
def test_sessions(page, tmp_path):
    for name in ["examples", "include", "target"]:
        (tmp_path / name).symlink_to(ROOT / name)
    env = {"PATH": f"{RELEASE}:{os.environ['PATH']}", "REACTANT_CACHE_DIR": tmp_path / ".cache"}
    for code in (code for language, code in snippets(page) if language == "console"):
        commands = re.findall(r"^\$ ((?:.*\\\n)*.*)", code, re.M)
        assert commands, code
        script = "\n".join(["exec 2>&1", *commands])
        printed = run("bash", "-euo", "pipefail", "-c", script, cwd=tmp_path, env=env).stdout
        for line in re.sub(r"^\$ (?:.*\\\n)*.*", "", code, flags=re.M).splitlines():
            assert re.search(".*".join(map(re.escape, line.strip().split("..."))), printed), line


@each_page
def test_links(page):
    assert dead_links(page) == []


def test_every_example_is_run():
    runners = [path.read_text() for path in [*TESTS.rglob("*.py"), ROOT / "Makefile"]]
    runners += [code for page in PAGES for kind, code in snippets(page) if kind == "console"]
    names = [example.name for example in (ROOT / "examples").iterdir()]
    assert [name for name in names if not any(name in runner for runner in runners)] == []


def test_every_julia_file_that_counts_as_tested_is_run():
    """A test names it, or a file that a test names includes it."""
    scripts = [path for path in files("examples") + files("ffi-tests") if path.suffix == ".jl"]
    tests = "".join(path.read_text() for path in TESTS.rglob("test_*.py"))
    named = {path for path in scripts if re.search(f'["/]{re.escape(path.name)}"', tests)}
    included = {
        path.parent / name
        for path in named
        for name in re.findall(r'^include\("(.*)"\)', path.read_text(), re.M)
    }
    assert named and set(scripts) - named - included == set()
