"""Rules for operators that convert or bound values."""

from relay.ir import dtypes
from relay.ir.analysis.calls import match_call, rebuild_call, single_value
from relay.ir.build import call
from relay.ir.nodes import Call, Expr
from relay.ir.passes.algebra.simplify.rules import rule

_FLOATS = ("float16", "float32", "float64")


def _holds(dtype: str, low: float, high: float) -> bool:
    """Whether `dtype` is an integer type with room for all from `low` to `high`."""
    if not dtypes.is_integer(dtype):
        return False
    least, greatest = dtypes.integer_range(dtype)
    return least <= low <= high <= greatest


def _is_lossless(source: str, target: str) -> bool:
    if source in _FLOATS:
        return target in _FLOATS[_FLOATS.index(source) :]
    return dtypes.is_integer(source) and _holds(target, *dtypes.integer_range(source))


@rule("cast_like")
def state_dtype(node: Call) -> Expr:
    return call("cast", node.args[0], dtype=node.checked_type.dtype)


@rule("cast")
def merge_casts(node: Call) -> Expr | None:
    if node.args[0].known_type == node.known_type:
        return node.args[0]
    if not (inner := match_call(node.args[0], "cast")):
        return None
    data = inner.args[0]
    first, middle, last = (each.checked_type.dtype for each in (data, inner, node))
    is_needless = _is_lossless(first, middle)
    if (clip := match_call(data, "clip")) and _holds(middle, clip.attrs.a_min, clip.attrs.a_max):
        # A float also loses its fraction there, which only another integer type makes up for.
        is_needless |= dtypes.is_integer(first) or _holds(last, clip.attrs.a_min, clip.attrs.a_max)
    return call("cast", data, dtype=last) if is_needless else None


@rule("clip")
def remove_wide_clip(node: Call) -> Expr | None:
    if not dtypes.is_integer(node.checked_type.dtype):
        return None
    least, greatest = dtypes.integer_range(node.checked_type.dtype)
    return node.args[0] if node.attrs.a_min <= least and greatest <= node.attrs.a_max else None


@rule("argmax", "argmin", "argsort")
def order_without_dequantizing(node: Call) -> Expr | None:
    """One positive scale keeps the order, and float32 keeps integers of up to 16 bits apart."""
    if not (inner := match_call(node.args[0], "qnn.dequantize")) or inner.checked_type.dtype != "float32":
        return None
    data, scale, zero_point = inner.args[0], single_value(inner.args[1]), single_value(inner.args[2])
    if scale is None or zero_point is None or dtypes.bits(data.checked_type.dtype) > 16:
        return None
    return rebuild_call(node, [data]) if 1e-30 < scale < 1e30 and abs(zero_point) <= 1 << 16 else None
