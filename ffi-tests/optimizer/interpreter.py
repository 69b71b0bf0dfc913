"""StableHLO's reference interpreter, from jaxlib. It shares no code with Enzyme or XLA."""

import re

import numpy as np
from jax.interpreters import mlir
from jaxlib.mlir import ir
from jaxlib.mlir.dialects import stablehlo

from .builder import dense, tensor

CONTEXT = mlir.make_ir_context()
CONTEXT.enable_multithreading(False)
CONTEXT.allow_unregistered_dialects = True
CONJUGATE = re.compile(r'%(\w+) = "chlo.conj"\((\S+)\) .*: \((.*?>+)\).*')
CONVOLUTION = re.compile(
    r'%(\w+) = "stablehlo.convolution"\((\S+), (\S+)\) (.*conv<)(.*?\])(>.*) : (\(tensor.*)'
)
SCATTER = re.compile(
    r'^ *%(\w+)(:\d+|) = "stablehlo.scatter"\((.*?)(\).*?}\) (?:{[^}]*} )?: \((.*?)\))', re.S | re.M
)


def copy_scattered(match):
    """The interpreter's scatter overwrites its operands."""
    name, count, operands, rest, types = match.groups()
    copies = {
        f"%copy{index}_{name}": f"stablehlo.reshape {x} : ({shape}) -> {shape}"
        for index, (x, shape) in enumerate(zip(operands.split(","), types.split(","), strict=True))
    }
    lines = "".join(f"{copy} = {made}\n" for copy, made in copies.items())
    return f'{lines}%{name}{count} = "stablehlo.scatter"({", ".join(copies)}{rest}'


def expand_conjugate(match):
    name, x, whole = match.groups()
    if (part := whole.replace("complex<f64>", "f64")) == whole:
        return f"%{name} = stablehlo.real {x} : {whole}"
    return f"""%re{name} = stablehlo.real {x} : ({whole}) -> {part}
      %im{name} = stablehlo.imag {x} : ({whole}) -> {part}
      %minus{name} = stablehlo.negate %im{name} : {part}
      %{name} = stablehlo.complex %re{name}, %minus{name} : {whole}"""


def order_convolution(match):
    """The interpreter misreads most orders of a convolution's dimensions, so it is given one."""
    name, image, kernel, before, layouts, after, signature = match.groups()
    layouts = [each.split(", ") for each in re.findall(r"\[(.*?)\]", layouts)]
    types = re.findall(r"tensor<.*?>+", signature)
    spatial = [str(axis) for axis in range(len(layouts[0]) - 2)]
    wanted = [[*ends, *spatial] for ends in ("bf", "oi", "bf")]
    orders = [list(map(old.index, new)) for old, new in zip(layouts, wanted, strict=True)]
    ordered = []
    for old, order in zip(types, orders, strict=True):
        *sizes, element = old[len("tensor<") : -1].split("x", len(order))
        ordered.append(tensor([sizes[axis] for axis in order], element))
    layout = "[{}]x[{}]->[{}]".format(*map(", ".join, wanted))
    back = np.argsort(orders[2]).tolist()
    return f"""
      %a{name} = stablehlo.transpose {image}, dims = {orders[0]} : ({types[0]}) -> {ordered[0]}
      %b{name} = stablehlo.transpose {kernel}, dims = {orders[1]} : ({types[1]}) -> {ordered[1]}
      %c{name} = "stablehlo.convolution"(%a{name}, %b{name}) {before}{layout}{after}
        : ({ordered[0]}, {ordered[1]}) -> {ordered[2]}
      %{name} = stablehlo.transpose %c{name}, dims = {back} : ({ordered[2]}) -> {types[2]}"""


def load(text, name):
    """From the text of a named function to a function of its parameters and their arrays."""
    text = SCATTER.sub(copy_scattered, text.replace(f"@{name}(", "@main("))
    module = ir.Module.parse(text, CONTEXT)
    if "conj" in text or "convolution" in text:
        text = module.operation.get_asm(print_generic_op_form=True)
        text = CONVOLUTION.sub(order_convolution, CONJUGATE.sub(expand_conjugate, text))
        module = ir.Module.parse(text, CONTEXT)

    def run(parameters, inputs):
        attributes = [
            ir.Attribute.parse(dense(data, parameter.element), CONTEXT)
            for parameter, data in zip(parameters, inputs, strict=True)
        ]
        with CONTEXT:
            return [np.array(result) for result in stablehlo.eval_module(module, attributes)]

    return run
