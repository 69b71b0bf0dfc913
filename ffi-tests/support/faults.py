"""What the tests of faults share: the fake plugin, above all."""

import os
import re
import shutil
from pathlib import Path

from support.harness import OLD_PLUGIN, PJRT_HEADER, build
from support.library import Client, lib


def build_fake(folder, *flags, name="fake.so"):
    """The library takes a plugin with the word "cpu" in its name for the CPU's."""
    return build(
        "support/fake_plugin.c", folder, "-shared", "-fPIC", "-fexceptions", *flags, "-lstdc++",
        link=False, name=name,
    )  # fmt: skip


def copy(fake, folder, name="fake.so"):
    return Path(shutil.copy(fake, Path(folder) / name))


def slot(function):
    """The offset of a function in PJRT's table."""
    header = PJRT_HEADER.read_text()
    return 40 + 8 * re.findall(r"_PJRT_API_STRUCT_FIELD\((PJRT_\w+)\);", header).index(function)


def load(path):
    return lib.LoadPjrtPlugin(b"fake", bytes(path), None)


def wrapping(fake, folder, words):
    os.environ.update(FAKE_PLUGIN=words, FAKE_PLUGIN_WRAPS=str(OLD_PLUGIN))
    os.environ["REACTANT_CPU_PLUGIN"] = str(copy(fake, folder))
    return Client()


# The cases in host/host_cases.c that do not end their process.
RETURNING = [
    "bad_handles", "impossible_sizes", "waits", "callbacks", "free_orders", "hook_longjmps",
    "collector",
]  # fmt: skip
