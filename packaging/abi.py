"""Prints the ABI as one fact a line: `abi.py HEADER LIBRARY`.

A release is compatible if it still has every line of abi-baseline.txt.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path


def exports(library: Path) -> list[str]:
    command = ["nm", "--dynamic", "--defined-only", "--format=just-symbols", str(library)]
    return subprocess.check_output(command, text=True).split()


def declarations(header: str) -> Iterator[str]:
    code = " ".join(re.sub(r'//.*|^#.*|^extern "C" {|^}  //.*', "", header, flags=re.M).split())
    for declaration in re.findall(r"((?:{.*?}|[^;])+);", code):
        if body := re.search(r"(struct|enum|union) (\w+) {(.*)}", declaration):
            yield from members(*body.groups())
        else:
            yield without_parameter_names(without_tags(declaration))


def members(kind: str, name: str, body: str) -> Iterator[str]:
    if kind == "enum":
        yield from (f"enum {name}: {value}" for value in re.findall(r"\w+ = -?\w+", body))
        return
    fields = [without_tags(field) for field in body.split(";")[:-1]]
    yield from (f"{kind} {name}, member {index}: {field}" for index, field in enumerate(fields))
    # Only a struct that states its size may grow.
    if fields[0] != "size_t struct_size":
        yield f"{kind} {name} has {len(fields)} members"


def without_tags(code: str) -> str:
    return re.sub(r"\b(struct|enum) ", "", code).strip()


def without_parameter_names(code: str) -> str:
    return re.sub(r"(?<=\w) \w+(?=[,)])|(?<=[^(]\*)\w+(?=[,)])", "", code)


def describe(header: Path, library: Path) -> list[str]:
    symbols = (f"export {name}" for name in exports(library))
    return sorted({*declarations(header.read_text()), *symbols})


if __name__ == "__main__":
    print(*describe(Path(sys.argv[1]), Path(sys.argv[2])), sep="\n")
