"""Quantizing with halves rounded to even, as ONNX does and `qnn.quantize` does not.

An import writes `qnn.quantize((steps + NO_FRACTION - NO_FRACTION) * scale, scale, zero_point)`, where the steps are
`x / scale` for QuantizeLinear. The export and `FakeQuantizationToInteger` recognise that.
"""

from collections.abc import Callable

from relay.ir.analysis.calls import match_call, single_value
from relay.ir.build import call, const_like, tensor_type
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.op import op_name

NO_FRACTION = 1.5 * 2**23
"""A float32 this large has no bits for a fraction, so adding it rounds as IEEE does: halves go to even."""

Matcher = Callable[[Expr, str], Call | None]
"""`match_call`, or its like for values that only know which call gave them."""


def quantize_dynamically(data: Expr) -> tuple[Expr, Expr, Expr]:
    """ONNX's DynamicQuantizeLinear: the bytes, their scale and their zero point."""
    low, high = (call(f"{name}imum", call(name, data), const_like(0, data)) for name in ("min", "max"))
    scale = call("where", call("equal", low, high), const_like(1, data), (high - low) / 255)
    zero_point = (call("clip", -low / scale, a_min=0, a_max=255) + NO_FRACTION) - NO_FRACTION
    # It runs before every product of such a model, so it takes the fewest passes, and not `qnn.quantize`.
    steps = (data / scale + NO_FRACTION) - (NO_FRACTION - zero_point)
    narrow = call("cast", call("clip", steps, a_min=0, a_max=255), dtype="uint8")
    return narrow, scale, call("cast", zero_point, dtype="uint8")


def _is_scale(factor: Expr, node: Call, match: Matcher, *, is_inverse: bool = False) -> bool:
    """Whether `factor` is the scale of the `qnn.quantize`, along its axis."""
    scale, rank, shape = node.args[1], tensor_type(node).rank, tensor_type(factor).shape
    following = rank - 1 - node.attrs.axis % rank if rank and tensor_type(scale).rank else 0
    if shape != (*tensor_type(scale).shape, *[1] * following):
        return False
    if isinstance(factor, Constant) and isinstance(scale, Constant):
        return bool((factor.array.ravel() == (1 / scale.array if is_inverse else scale.array)).all())
    expanded = match(factor, "expand_dims")
    return not is_inverse and scale in (factor, expanded and expanded.args[0])


def find_rounded_steps(node: Call, match: Matcher = match_call) -> Expr | None:
    """The steps, if the `qnn.quantize` is of that form."""
    if not (scaled := match(node.args[0], "multiply")) or not _is_scale(scaled.args[1], node, match):
        return None
    steps = scaled.args[0]
    for name in ("subtract", "add"):
        if not (shifted := match(steps, name)) or single_value(shifted.args[1]) != NO_FRACTION:
            return None
        steps = shifted.args[0]
    return steps if steps.checked_type == node.args[0].checked_type else None


def find_unscaled(steps: Expr, node: Call, match: Matcher = match_call) -> Expr | None:
    """`x`, if the steps of the `qnn.quantize` are `x / scale`. `DivToMul` may have been here."""
    for name in ("divide", "multiply"):
        if (found := match(steps, name)) and _is_scale(found.args[1], node, match, is_inverse=name == "multiply"):
            return found.args[0] if found.args[0].checked_type == steps.checked_type else None
    return None


def recover_plain_quantize(node: Call) -> Expr | None:
    """If `node` is an imported QuantizeLinear, the `qnn.quantize` of `x` itself, which differs only at halves."""
    steps = find_rounded_steps(node) if op_name(node) == "qnn.quantize" else None
    data = steps and find_unscaled(steps, node)
    return data and call("qnn.quantize", data, *node.args[1:], **node.attrs)
