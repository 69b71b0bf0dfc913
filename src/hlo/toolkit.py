"""XLA's parser, printer and cost analysis for libReactantExtra.

The arguments are the folder that has jaxlib, and what to do with stdin.
"""

import importlib
import sys
from typing import Any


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


sys.path.insert(0, sys.argv[1])
try:
    sys.stdout.buffer.write(serve(sys.argv[2], sys.stdin.buffer.read()))
except RuntimeError as error:
    sys.exit(str(error))
