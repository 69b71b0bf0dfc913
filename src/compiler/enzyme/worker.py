"""Runs Enzyme's passes for libReactantExtra. The one argument is the folder of `enzyme_call`.

Stdin is the channel of `worker/channel.rs`. A request is three messages.
"""

import importlib
import os
import re
import sys
import tempfile
from typing import Any, BinaryIO

OK, INVALID_ARGUMENT = b"\0", b"\3"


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


def ready(enzyme: Any, first: str, second: str) -> bytes:
    return b""


def main() -> None:
    replies = os.fdopen(os.dup(0), "wb")
    os.dup2(2, 1)
    sys.path.insert(0, sys.argv[1])
    enzyme = importlib.import_module("enzyme_call")
    while True:
        serve = {"passes": passes, "patterns": patterns, "ready": ready}[receive()]
        try:
            send(replies, OK, serve(enzyme, receive(), receive()))
        except ValueError as error:
            # An unknown pass is followed by the whole pipeline, which can be 100 kB long.
            message = re.sub(r".*snapshot-op-locations.*\s*\^", "", str(error))
            send(replies, INVALID_ARGUMENT, message.encode())


main()
