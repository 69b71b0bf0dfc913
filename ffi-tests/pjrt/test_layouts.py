"""Checks our Rust declarations against the headers in XLA's wheels.

A Rust program prints each field's offset and size as C assertions, which must then compile.
"""

import re
from pathlib import Path

import jaxlib
import pytest
from support.harness import PJRT_HEADER, run
from support.library import ROOT

PRELUDE = """
#![allow(warnings)]
pub unsafe trait Call { const NAME: &str; const SLOT: usize; }
#[macro_use] #[path = "ROOT/crates/pjrt/src/sys.rs"] pub mod sys;
#[path = "ROOT/src/handlers/sys.rs"] mod ffi;
use {ffi::*, sys::*};
fn size<S, F>(_: fn(&S) -> &F) -> usize { size_of::<F>() }
"""
CONSTANTS = {
    "EXTENSION_FFI": "PJRT_Extension_Type_FFI",
    "IMMUTABLE_ONLY_DURING_CALL": "PJRT_HostBufferSemantics_kImmutableOnlyDuringCall",
    "LAYOUT_TILED": "PJRT_Buffer_MemoryLayout_Type_Tiled",
    "EXTENSION_METADATA": "XLA_FFI_Extension_Metadata",
    "STAGE_EXECUTE": "XLA_FFI_ExecutionStage_EXECUTE",
    **{
        f"ATTRIBUTE_{n}": f"XLA_FFI_AttrType_{n}"
        for n in ("ARRAY", "DICTIONARY", "SCALAR", "STRING")
    },
}


def assertions():
    """Pairs of a C expression and the Rust one that must equal it."""
    for file, macro in [("crates/pjrt/src", "sized_structs"), ("src/handlers", "structs")]:
        text = (ROOT / f"{file}/sys.rs").read_text()
        body = re.search(rf"^{macro}! {{(.*?)^}}", text, re.S | re.M)[1]
        for name, slot, members in re.findall(r"(\w+)( = \d+)? {(.*?)}", body, re.S):
            struct = f"{name}_Args" if slot else name
            if slot:
                yield f"offsetof(PJRT_Api, {name})", f"size_of::<PJRT_Api>() + 8 * {name}::SLOT"
            for field in re.findall(r"([\w#]+): ", members):
                member = field.removeprefix("r#")
                yield f"offsetof({struct}, {member})", f"std::mem::offset_of!({name}, {field})"
                yield f"sizeof((({struct} *)0)->{member})", f"size(|s: &{name}| &s.{field})"
    yield from ((theirs, ours) for ours, theirs in CONSTANTS.items())
    table = (ROOT / "src/pjrt/element.rs").read_text()
    for xla, pjrt, name in re.findall(r'= (\d+), (\d+), "(\w+)"', table):
        yield f"REACTANT_{name.upper()}", xla
        if int(pjrt) < 30:  # The rest are newer than the wheel's header.
            yield f"XLA_FFI_DataType_{name.upper()}", xla
            yield f"PJRT_Buffer_Type_{name.upper()}", pjrt


@pytest.fixture(scope="module")
def checks(tmp_path_factory):
    folder = tmp_path_factory.mktemp("layouts")
    lines = [
        f'println!("static_assert({{}} == {{}});", "{c}", {rust});' for c, rust in assertions()
    ]
    (folder / "print.rs").write_text(
        PRELUDE.replace("ROOT", str(ROOT)) + f"fn main() {{ {' '.join(lines)} }}"
    )
    run("rustc", "--edition=2024", "print.rs", cwd=folder)
    return run(folder / "print").stdout


def compiles(checks):
    headers = [
        PJRT_HEADER,
        Path(jaxlib.__path__[0]) / "include/xla/ffi/api/c_api.h",
    ]
    includes = "".join(f'#include "{header}"\n' for header in headers)
    # XLA's header names fields after their types, which g++ takes only when permissive.
    includes += f'#include "{ROOT}/include/reactant_extra.h"\n'
    command = ["c++", "-std=c++17", "-fsyntax-only", "-fpermissive", "-w", "-xc++", "-"]
    return run(*command, input=includes + checks, status=None)


def test_declarations_match_the_headers(checks):
    assert checks.count("\n") > 500
    done = compiles(checks)
    assert done.returncode == 0, done.stderr


def test_a_wrong_offset_is_caught(checks):
    assert "static assertion failed" in compiles(checks.replace(" == 16)", " == 24)", 1)).stderr
