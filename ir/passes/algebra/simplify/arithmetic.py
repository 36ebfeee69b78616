"""Rules for arithmetic with constants."""

from relay.ir import dims, dtypes, hooks
from relay.ir.analysis.calls import BINARY, match_call, permute_operands, rebuild_call, single_value
from relay.ir.build import call, const_like
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.op import op_name
from relay.ir.passes.algebra.simplify.rules import rule, simplify_call
from relay.ir.tensor import Array

_NEUTRAL = {"add": 0, "subtract": 0, "multiply": 1, "divide": 1}
_FILLS = {"zeros": 0, "zeros_like": 0, "ones": 1, "ones_like": 1}
_WIDEST_RATIO = 256
"""Between floats that are merged. One that is far smaller than another is an epsilon, and a sum would lose it."""
_MILD_EXPONENT = 16
"""Factors beyond 2 to this power, of which one undoes the other, may be meant to overflow or to flush to zero."""


def _may_stretch(node: Expr, other: Expr) -> bool:
    """Whether broadcasting with `node` may make `other` larger."""
    if (like := match_call(node, "zeros_like", "ones_like", "full_like")) and like.args[0] is other:
        return False
    shape, others = node.checked_type.shape, other.checked_type.shape
    fits = (size == 1 or (isinstance(size, int) and size == full) for size, full in zip(shape[::-1], others[::-1]))
    return len(shape) > len(others) or not all(fits)


def _fill(node: Expr) -> Expr | None:
    """The scalar that a call of `zeros`, `full` or the like repeats."""
    if (name := op_name(node)) in _FILLS:
        return const_like(_FILLS[name], node)
    if full := match_call(node, "full", "full_like"):
        value = full.args[-1]
        return value if value.checked_type == node.checked_type.with_shape(()) else None
    return None


def broadcast_fill(node: Call) -> Expr | None:
    for position, (operand, other) in enumerate(permute_operands(node)):
        if (value := _fill(operand)) and not _may_stretch(operand, other):
            return rebuild_call(node, [other, value] if position else [value, other])
    return None


def remove_neutral(node: Call) -> Expr | None:
    name = op_name(node) or ""
    for data, other in permute_operands(node) if name in ("add", "multiply") else [(node.args[0], node.args[1])]:
        if single_value(other) == _NEUTRAL[name] and not _may_stretch(other, data):
            return data
    return None


def double(node: Call) -> Expr | None:
    left, right = node.args
    return call("multiply", left, const_like(2, left)) if left is right and _is_roomy(node) else None


def use_rsqrt(node: Call) -> Expr | None:
    root = match_call(node.args[1], "sqrt")
    if not root or not dtypes.is_float(node.checked_type.dtype):
        return None
    return call("multiply", node.args[0], call("rsqrt", root.args[0]))


def _is_roomy(node: Expr) -> bool:
    """Whether the dtype is one in which steps can be reordered at little cost in accuracy."""
    dtype = node.checked_type.dtype
    return dtype in dtypes.RUNNABLE and (dtypes.is_integer(dtype) or dtype in ("float32", "float64"))


def _with_constant(node: Call | None) -> tuple[Expr, Constant] | None:
    pairs = permute_operands(node) if node else ()
    return next(((a, b) for a, b in pairs if isinstance(b, Constant) and not isinstance(a, Constant)), None)


def _combine(name: str, first: Constant, second: Constant) -> Constant | None:
    """The sum or product, unless it is larger than both or leaves the dtype's range."""
    import numpy as np

    result = call(name, first, second)
    if dims.product(result.checked_type.shape) not in (first.array.size, second.array.size):
        return None
    value = hooks.evaluate_constant(result)
    if value.dtype.kind == "f":
        is_tiny = (np.abs(value) < np.finfo(value.dtype).smallest_normal) & (first.array != 0) & (second.array != 0)
        if not np.isfinite(value).all() or (name == "multiply" and is_tiny.any()):
            return None
    return Constant(value)


def _can_regroup(inner: str | None, outer: str, first: Array, second: Array) -> bool:
    """Whether floats give nearly the same result for every `x` if `(x inner first) outer second` is regrouped."""
    import numpy as np

    if inner != outer:
        # Where `x` nearly cancels `first`, their sum is exact. Two products are so only by a power of two.
        return bool((abs(np.frexp(second)[0]) == 0.5).all())
    if outer == "multiply":
        exponents = np.frexp(first)[1], np.frexp(second)[1]
        return not ((np.maximum(*exponents) > _MILD_EXPONENT) & (np.minimum(*exponents) < -_MILD_EXPONENT)).any()
    # Terms that cancel each other round `x` on purpose: `x + 12582912f + -12582912f` is the nearest integer.
    sizes = np.abs(np.broadcast_arrays(first, second, first + second))
    return bool(((sizes.max(0) / _WIDEST_RATIO <= sizes.min(0)) | (first == 0) | (second == 0)).all())


def merge_constants(node: Call) -> Expr | None:
    """Brings a chain of the two to the form `x * a + b`."""
    if not _is_roomy(node) or not (outer := _with_constant(node)):
        return None
    name, (operand, second) = op_name(node) or "", outer
    inner = _with_constant(match_call(operand, name, "add"))
    if not inner or not (merged := _combine(name, inner[1], second)):
        return None
    is_float = dtypes.is_float(node.checked_type.dtype)
    if is_float and not _can_regroup(op_name(operand), name, inner[1].array, second.array):
        return None
    if op_name(operand) == name:
        return call(name, inner[0], merged)
    return call("add", simplify_call(call("multiply", inner[0], second)), merged)


_STEPS = {
    "add": (remove_neutral, double, merge_constants),
    "subtract": (remove_neutral,),
    "multiply": (remove_neutral, merge_constants),
    "divide": (remove_neutral, use_rsqrt),
}


@rule(*BINARY)
def simplify_arithmetic(node: Call) -> Expr | None:
    steps = (broadcast_fill, *_STEPS.get(op_name(node) or "", ()))
    return next(filter(None, (step(node) for step in steps)), None)
