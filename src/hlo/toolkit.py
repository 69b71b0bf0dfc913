"""XLA's parser, printer and cost analysis for libReactantExtra.

The arguments are what to do, and the folder that has jaxlib. Stdin is the channel of
`worker/channel.rs`, for one message and its reply.
"""

import importlib
import sys
from typing import Any

INVALID_ARGUMENT = b"\3"


def text(module: Any, xla: Any, style: str) -> bytes:
    options = {
        "Full": xla.HloPrintOptions,
        "Short": xla.HloPrintOptions.short_parsable,
        "Canonical": xla.HloPrintOptions.canonical,
    }.get(style, xla.HloPrintOptions.fingerprint)()
    if style == "ModuleFingerprint":
        options.print_operand_shape = False
    return str(module.to_string(options)).encode()


def serve(action: str, given: bytes) -> bytes:
    client = importlib.import_module("jaxlib.xla_client")
    xla, hlo = (importlib.import_module(f"jaxlib.{name}") for name in ("_jax", "_hlo"))
    if action == "parse":
        return bytes(hlo.hlo_module_from_text(given.decode()).as_serialized_hlo_module_proto())
    module = hlo.HloModule.from_serialized_hlo_module_proto(given)
    if action == "cost":
        cost = xla.hlo_module_cost_analysis(client.make_cpu_client(), module)
        return "".join(f"{key}={value}\n" for key, value in cost.items()).encode()
    return text(module, hlo, action)


sys.path.insert(0, sys.argv[2])
request = sys.stdin.buffer.read(int.from_bytes(sys.stdin.buffer.read(8), "little"))
try:
    reply = b"\0", serve(sys.argv[1], request)
except Exception as error:
    reply = INVALID_ARGUMENT, str(error).strip().encode()
with open(0, "wb") as channel:
    channel.writelines(len(part).to_bytes(8, "little") + part for part in reply)
