"""Prints the licence notices of the crates that the library and the command link.

Run it in the project's folder. Everything comes from cargo's metadata and the crates' own files.
"""

import json
import re
import subprocess
import sys
from pathlib import Path
from typing import Any

Crate = dict[str, Any]
LICENCE_FILE = re.compile(r"(un)?licen[cs]e|copying|copyright|notice", re.IGNORECASE)


def output(*command: str) -> str:
    return subprocess.check_output(command, encoding="utf-8").strip()


def linked_crates() -> list[Crate]:
    """Leaves out our own, and those that only run in the build or in tests."""
    host = "--filter-platform=" + output("rustc", "--print=host-tuple")
    metadata = json.loads(output("cargo", "metadata", "--locked", "--format-version=1", host))
    crates = {crate["id"]: crate for crate in metadata["packages"]}
    needs = {node["id"]: node["deps"] for node in metadata["resolve"]["nodes"]}
    linked, pending = set(), [metadata["resolve"]["root"]]
    while pending:
        key = pending.pop()
        if key in linked or any("proc-macro" in each["kind"] for each in crates[key]["targets"]):
            continue
        linked.add(key)
        pending += [
            need["pkg"] for need in needs[key] if any(not use["kind"] for use in need["dep_kinds"])
        ]
    theirs = [crates[key] for key in linked.difference(metadata["workspace_members"])]
    return sorted(theirs, key=lambda crate: (crate["name"], crate["version"]))


def licence_files(crate: Crate) -> dict[str, str]:
    """The texts by name, with those of code that the crate has taken from elsewhere."""
    folder = Path(crate["manifest_path"]).parent
    names = {
        str(name)
        for name in (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
        if name.suffix != ".rs" and any(map(LICENCE_FILE.match, name.parts))
    }
    names.update(filter(None, [crate["license_file"]]))
    return {name: (folder / name).read_text("utf-8", "replace") for name in sorted(names)}


def notice(crate: Crate) -> str:
    title, files = f"{crate['name']} {crate['version']}", licence_files(crate)
    if not (crate["license"] or files):
        sys.exit(f"error: the crate {title} states no licence")
    facts = {
        "Crate": title,
        "Licence": crate["license"],
        "Authors": ", ".join(crate["authors"]),
        "Source": crate["repository"],
    }
    head = "\n".join(["=" * 80, *(f"{name}: {fact}" for name, fact in facts.items() if fact)])
    texts = [f"--- {name} ---\n\n{text.rstrip()}" for name, text in files.items()]
    return "\n\n".join([head, *(texts or ["The crate holds no licence file."])])


if __name__ == "__main__":
    opening = "libReactantExtra and the reactant-extra command hold code from these Rust crates."
    sys.stdout.buffer.write("\n\n".join([opening, *map(notice, linked_crates()), ""]).encode())
