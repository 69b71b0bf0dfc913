"""Memory errors and leaks. The pool is off, since valgrind cannot see into it."""

from xml.etree import ElementTree

from support.faults import RETURNING
from support.harness import CPU_PLUGIN, build, run
from support.library import LIBRARY

# Never freed by design: PJRT has no way to unload a plugin.
PLUGINS_OWN = "_dl_init"


def findings(program, *arguments, folder):
    """Every invalid access, and every lost block that was allocated under one of our calls."""
    report = folder / "valgrind.xml"
    run(
        "valgrind", "--xml=yes", f"--xml-file={report}", "--child-silent-after-fork=yes",
        "--leak-check=full", "--show-leak-kinds=definite", "--num-callers=60",
        "--fair-sched=yes", "--read-inline-info=no", program, *arguments,
        env={"UNDER_VALGRIND": 1, "REACTANT_MEMORY_POOL": 0, "REACTANT_PLUGIN_TIMEOUT": 1000},
        timeout=550,
    )  # fmt: skip
    found = []
    for error in ElementTree.parse(report).iter("error"):
        frames = [(f.findtext("obj"), f.findtext("fn")) for f in error.find("stack")]
        is_ours = any(file == str(LIBRARY) for file, _ in frames)
        is_ours &= all(function != PLUGINS_OWN for _, function in frames)
        kind = error.findtext("kind")
        # The plugin's RE2 and protobuf read memory that they have not set.
        if kind.startswith("Uninit") and frames[0][0] == str(CPU_PLUGIN.resolve()):
            continue
        if is_ours or not kind.startswith("Leak"):
            found.append((kind, [function for _, function in frames[:14]]))
    return found


def test_c_cases(tmp_path):
    cases = [case for case in RETURNING if case != "collector"]
    assert findings(build("host/host_cases.c", tmp_path), *cases, folder=tmp_path) == []


def test_a_lost_block_would_be_found(tmp_path):
    source = tmp_path / "leak.c"
    source.write_text("""#include <reactant_extra.h>
        int main(void) { size_t size; return !ReactantGetCompileOptions(&size); }""")
    assert [kind for kind, _ in findings(build(source, tmp_path), folder=tmp_path)] == [
        "Leak_DefinitelyLost"
    ]
