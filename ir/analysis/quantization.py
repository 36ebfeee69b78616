"""The scale and the zero point of a function's quantized tensors, as far as it states them."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from relay.ir import dtypes
from relay.ir.nodes import Call, Constant, Expr, Function, Tuple
from relay.ir.op import declaration_of, op_name
from relay.ir.traversal import post_order
from relay.ir.types import TensorType, tensors_in

ATTRIBUTE = "quantization"
"""Of an imported `@main`: `[name, scale, zero point]` for inputs, and for results under the names out0, out1 ..."""

_KEEPING = [
    "cast",
    "clip",
    "copy",
    "expand_dims",
    "nn.avg_pool2d",
    "nn.batch_flatten",
    "nn.global_max_pool2d",
    "nn.max_pool1d",
    "nn.max_pool2d",
    "nn.mirror_pad",
    "nn.pad",
    "reshape",
    "squeeze",
    "strided_slice",
    "transpose",
]
"""The operators whose result has the quantization of their first input."""


class Quantization(NamedTuple):
    """A real number is `scale * (integer - zero_point)`."""

    scale: float
    zero_point: int


def find_quantization(function: Function) -> dict[Expr, Quantization]:
    """Of a checked function's integer tensors. One whose channels each have their own is left out."""
    calls = [node for node in post_order(function.body) if isinstance(node, Call)]
    found = dict(pair for call in calls for pair in _read_operands(call))
    keeping = [call for call in calls if op_name(call) in _KEEPING and all(map(_holds_integers, (call, call.args[0])))]
    for source, target in (*((c, c.args[0]) for c in keeping[::-1]), *((c.args[0], c) for c in keeping)):
        if source in found:
            found.setdefault(target, found[source])
    ends = {f"out{number}": node for number, node in enumerate(list_results(function))}
    ends |= {param.name_hint: param for param in function.params}
    for entry in stated if isinstance(stated := function.attrs.get(ATTRIBUTE), Sequence) else ():
        match entry:
            case (str(name), float(scale), int(zero_point)) if name in ends and _holds_integers(ends[name]):
                found[ends[name]] = Quantization(scale, zero_point)
    return found


def list_results(function: Function) -> list[Expr]:
    """Its result's tensors, with tuples flattened. The tensors of a tuple that is not written out all stand as that."""
    results, pending = [], [function.body]
    while pending:
        if isinstance(node := pending.pop(), Tuple):
            pending += node.fields[::-1]
        else:
            results += [node for _ in tensors_in(node.checked_type)]
    return results


def _holds_integers(node: Expr) -> bool:
    return isinstance(node.known_type, TensorType) and dtypes.is_integer(node.known_type.dtype)


def _read_operands(call: Call) -> Iterator[tuple[Expr, Quantization]]:
    declaration = declaration_of(call)
    if declaration and declaration.is_quantized and len(call.args) > 1:
        args: Mapping[str, Any] = dict(zip(declaration.inputs, call.args))
        nodes = dict.fromkeys(("", "input_", "lhs_", "x_"), call.args[0]) | {"output_": call}
        for prefix, node in (nodes | dict.fromkeys(("rhs_", "y_"), call.args[1])).items():
            pair = args.get(f"{prefix}scale"), args.get(f"{prefix}zero_point")
            numbers = [each.array.item() for each in pair if isinstance(each, Constant) and each.array.size == 1]
            if len(numbers) == 2 and _holds_integers(node):
                yield node, Quantization(*numbers)
