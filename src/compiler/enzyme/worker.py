"""Runs Enzyme's passes for libReactantExtra. The one argument is the folder of `enzyme_call`.

A request is three strings on stdin, and a reply is two on stdout: `ok` or `error`, then the text.
Each string follows its length, in eight bytes.
"""

import ctypes
import importlib
import os
import re
import signal
import sys
import tempfile
from typing import Any, BinaryIO

PR_SET_PDEATHSIG = 1


def receive() -> str:
    length = sys.stdin.buffer.read(8)
    if len(length) < 8:
        os._exit(0)
    return sys.stdin.buffer.read(int.from_bytes(length, "little")).decode()


def send(replies: BinaryIO, *parts: bytes) -> None:
    for part in parts:
        replies.write(len(part).to_bytes(8, "little"))
        replies.write(part)
    replies.flush()


def passes(enzyme: Any, pipeline: str, module: str) -> bytes:
    # What the call returns is in custom form, which only this version of MLIR can read.
    with tempfile.TemporaryFile() as output:
        options = f"filename=/dev/fd/{output.fileno()} print-op-generic=true print-debuginfo=true"
        enzyme.run_pass_pipeline([], module, f"{pipeline},snapshot-op-locations{{{options}}}")
        return output.read()


def patterns(enzyme: Any, options: str, excluded: str) -> bytes:
    values = [word == "true" if word.isalpha() else int(word) for word in options.split()]
    return "\n".join(enzyme.get_transform_passes_list(*values, excluded.split())).encode()


def main() -> None:
    # Ctrl-C is for the host, which ends us if it gives up. A pass holds the interpreter's lock,
    # so only the kernel can end us when the host is killed.
    os.setsid()
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
    for inherited in map(int, os.listdir("/dev/fd")):
        os.closerange(max(inherited, 3), inherited + 1)
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    sys.path.insert(0, sys.argv[1])
    enzyme = importlib.import_module("enzyme_call")
    send(replies, b"ok", b"")
    while True:
        serve = {"passes": passes, "patterns": patterns}[receive()]
        try:
            send(replies, b"ok", serve(enzyme, receive(), receive()))
        except ValueError as error:
            # An unknown pass is followed by the whole pipeline, which can be 100 kB long.
            message = re.sub(r".*snapshot-op-locations.*\s*\^", "", str(error))
            send(replies, b"error", message.encode())


main()
