"""Operators that work on each element alone."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from relay.frontend.onnx_export.rule import OnnxNode, dtype_of, holds_floats, node, rule
from relay.frontend.onnx_export.tensors import equal, where
from relay.frontend.onnx_types import ARITHMETIC, FLOAT_FUNCTIONS, LOGIC, to_element_type
from relay.ir import dtypes
from relay.ir.build import call, const, const_like
from relay.ir.composites.reductions import widen_for_sum
from relay.ir.composites.shapes import cast_to
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.types import TensorType

_REAL_FUNCTIONS: dict[str, Callable[[Expr], Expr]] = {
    **{name.lower(): partial(node, name) for name in FLOAT_FUNCTIONS},
    **{f"fast_{name.lower()}": partial(node, name) for name in ("Erf", "Exp", "Tanh")},
    "log10": lambda data: node("Log", data) / math.log(10),
    "rsqrt": lambda data: node("Reciprocal", node("Sqrt", data)),
}


def _same(op_type: str, result: TensorType, *inputs: Expr) -> Expr:
    return node(op_type, *inputs, ty=result)


def _logical(op_type: str, result: TensorType, *inputs: Expr) -> Expr:
    return cast_to(node(op_type, *(cast_to(x, "bool") for x in inputs), ty=result.with_dtype("bool")), result.dtype)


def _bitwise(op_type: str, result: TensorType, *inputs: Expr) -> Expr:
    require(not holds_floats(inputs[0]), f"the inputs must hold integers or bools, not {result.dtype}")
    return node(op_type if result.dtype == "bool" else f"Bitwise{op_type}", *inputs, ty=result)


def _real(function: Callable[[Expr], Expr], result: TensorType, data: Expr) -> Expr:
    return cast_to(function(data if holds_floats(data) else cast_to(data, "float64")), result.dtype)


def _test_floats(op_type: str, result: TensorType, data: Expr) -> Expr:
    return node(op_type, data, ty=result) if holds_floats(data) else call("not_equal", data, data)


def _log2(data: Expr) -> Expr:
    """Exact at the powers of two, since programs round it to count bits."""
    wide = cast_to(data, "float64")
    estimate = node("Log", wide) / math.log(2)
    whole = node("Round", estimate)
    return where(call("equal", call("power", const_like(2, wide), whole), wide), whole, estimate)


def _round_floats(function: Callable[[Expr], Expr], result: TensorType, data: Expr) -> Expr:
    return function(data) if holds_floats(data) else data


def _round_half_away(data: Expr) -> Expr:
    wide = widen_for_sum(data)
    even = node("Round", wide)
    return cast_to(where(equal(call("abs", wide - even), 0.5), wide + call("sign", wide) * 0.5, even), dtype_of(data))


for _op_type, _name in (ARITHMETIC | {"Max": "maximum", "Min": "minimum"}).items():
    rule(_name)(partial(_same, _op_type))
for _op_type in LOGIC:
    rule(f"logical_{_op_type.lower()}")(partial(_logical, _op_type))
    rule(f"bitwise_{_op_type.lower()}")(partial(_bitwise, _op_type))
for _name, _function in _REAL_FUNCTIONS.items():
    rule(_name)(partial(_real, _function))
rule("log2")(partial(_real, _log2))
rule("isnan")(partial(_test_floats, "IsNaN"))
rule("isinf")(partial(_test_floats, "IsInf"))
rule("ceil")(partial(_round_floats, partial(node, "Ceil")))
rule("floor")(partial(_round_floats, partial(node, "Floor")))
rule("round")(partial(_round_floats, _round_half_away))
rule("trunc")(partial(_round_floats, lambda data: call("sign", data) * node("Floor", call("abs", data))))


@rule("not_equal")
def not_equal(result: TensorType, lhs: Expr, rhs: Expr) -> Expr:
    return call("logical_not", call("equal", lhs, rhs))


@rule("isfinite")
def isfinite(result: TensorType, data: Expr) -> Expr:
    return call("logical_not", call("logical_or", call("isnan", data), call("isinf", data)))


@rule("nn.relu")
def relu(result: TensorType, data: Expr) -> Expr:
    return node("Relu", data) if holds_floats(data) else call("maximum", data, const_like(0, data))


@rule("nn.leaky_relu")
def leaky_relu(result: TensorType, data: Expr, *, alpha: float) -> Expr:
    if result.dtype in ("float16", "float32"):
        return node("LeakyRelu", data, alpha=float(alpha))
    return where(data > const_like(0, data), data, data * const_like(np.array(alpha), data))


@rule("clip")
def clip(result: TensorType, data: Expr, *, a_min: float, a_max: float) -> Expr:
    if dtypes.is_integer(result.dtype):
        require(not np.isnan([a_min, a_max]).any(), "a bound of integers cannot be NaN")
        least, greatest = dtypes.integer_range(result.dtype)
        a_min, a_max = (int(min(max(bound, least), greatest)) for bound in (a_min, a_max))
    with np.errstate(over="ignore"):  # A bound past the dtype's range becomes infinite, and bounds nothing.
        low, high = (const_like(np.array(bound), data) for bound in (a_min, a_max))
    if low.item() <= high.item():
        return node("Clip", data, low, high)
    return call("maximum", call("minimum", data, high), low)  # Where bounds cross, Clip would give the upper one.


@rule("cast")
def cast(result: TensorType, data: Expr, *, dtype: str) -> Expr:
    if dtype_of(data) == dtype:
        return data
    if holds_floats(data) and dtypes.is_integer(dtype) and dtypes.bits(dtype) < 64:
        # ONNX leaves open what a float that does not fit becomes. The mask keeps a runtime from joining the two casts.
        data = call("bitwise_and", cast_to(data, "int64"), const(2 ** dtypes.bits(dtype) - 1, "int64"))
    attrs = {"saturate": 0} if dtype.endswith("float8") else {}
    return OnnxNode("Cast", (data,), result, {"to": to_element_type(dtype), **attrs})


@rule("cast_like", "copy")
def cast_like(result: TensorType, data: Expr, *dtype_like: Expr) -> Expr:
    return cast_to(data, result.dtype)


@rule("reinterpret")
def reinterpret(result: TensorType, data: Expr, *, dtype: str) -> Expr:
    if dtype_of(data) == dtype or not (holds_floats(data) or dtypes.is_float(dtype)):
        return cast_to(data, dtype)
    return OnnxNode("BitCast", (data,), result, {"to": to_element_type(dtype)})


@rule("where")
def select(result: TensorType, condition: Expr, x: Expr, y: Expr) -> Expr:
    return node("Where", cast_to(condition, "bool"), x, y, ty=result)
