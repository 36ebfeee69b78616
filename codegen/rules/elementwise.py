"""Elementwise operators. Each rounds as the interpreter's kernel does."""

from collections.abc import Callable
from functools import partial

import numpy as np

from relay.codegen.rules import rule
from relay.codegen.scalars import Scalar, cast, compare, get_real_dtype, operate, select
from relay.codegen.tensors import Cost, LazyTensor, get_constant
from relay.codegen.views import compress_constant, convert, fill, pointwise
from relay.ir import dtypes
from relay.ir.types import TensorType

_ARITHMETIC = (
    "abs bitwise_and bitwise_or bitwise_xor ceil floor left_shift maximum minimum multiply negative right_shift "
    "round sign subtract trunc"
)
_REAL_FUNCTIONS = (
    "acos acosh asin asinh atan atanh cos cosh erf exp log log10 log2 rsqrt sigmoid sin sinh sqrt tan tanh"
)
_DIVISIONS = "divide floor_divide floor_mod mod trunc_divide"
_COMPARISONS = {
    "equal": "==",
    "greater": ">",
    "greater_equal": ">=",
    "less": "<",
    "less_equal": "<=",
    "not_equal": "!=",
}
_CONNECTIVES = {"logical_and": "&&", "logical_or": "||", "logical_xor": "!="}


def _register(name: str, compute: Callable[..., Scalar], cost: Cost = Cost.LIGHT) -> None:
    rule(name)(lambda result, *inputs: pointwise(compute, *inputs, dtype=result.dtype, cost=cost, operator=name))


def _apply_real_function(name: str, value: Scalar) -> Scalar:
    return operate(name, cast(value, get_real_dtype(value.dtype)))


def _apply_comparison(symbol: str, lhs: Scalar, rhs: Scalar) -> Scalar:
    return compare(lhs, symbol, rhs)


def _apply_connective(symbol: str, lhs: Scalar, rhs: Scalar) -> Scalar:
    return compare(cast(lhs, "bool"), symbol, cast(rhs, "bool"))


def _lower_division(name: str, result: TensorType, lhs: LazyTensor, rhs: LazyTensor) -> LazyTensor:
    if dtypes.is_float(lhs.dtype) and name.endswith("_divide"):  # The quotient is first rounded to its dtype.
        return pointwise(lambda lhs, rhs: operate(name.removesuffix("_divide"), operate("divide", lhs, rhs)), lhs, rhs)
    divisor = get_constant(rhs)
    is_safe = dtypes.is_float(rhs.dtype) or (divisor is not None and divisor.all())
    return pointwise(partial(operate, name), lhs, rhs, valid=None if is_safe else lambda _, rhs: compare(rhs, "!=", 0))


for _name in _ARITHMETIC.split():
    _register(_name, partial(operate, _name))
for _name in (*_REAL_FUNCTIONS.split(), "fast_erf", "fast_exp", "fast_tanh"):
    _register(_name, partial(_apply_real_function, _name.removeprefix("fast_")), Cost.HEAVY)
for _name in _DIVISIONS.split():
    rule(_name)(partial(_lower_division, _name))
rule("trunc_mod")(partial(_lower_division, "mod"))
for _name, _symbol in _COMPARISONS.items():
    _register(_name, partial(_apply_comparison, _symbol))
for _name, _symbol in _CONNECTIVES.items():
    _register(_name, partial(_apply_connective, _symbol))
_register("logical_not", lambda value: compare(value, "==", 0))
_register("isnan", lambda value: compare(value, "!=", value))
_register("isinf", lambda value: compare(_apply_real_function("abs", value), "==", float("inf")))
_register("isfinite", lambda value: compare(_apply_real_function("abs", value), "<", float("inf")))
_register("nn.relu", lambda value: operate("maximum", value, 0))
_register("where", lambda condition, x, y: select(cast(condition, "bool"), x, y))


@rule("add")
def add(result: TensorType, lhs: LazyTensor, rhs: LazyTensor) -> LazyTensor:
    """Integers wrap, so a bias can join a constant that was added or subtracted just before."""
    if dtypes.is_integer(lhs.dtype) and lhs.operator in ("add", "subtract") and rhs.fixed and not lhs.fixed:
        varying, earlier = lhs.inputs
        if earlier.fixed and earlier.size == rhs.size > 1 and earlier.shape[-rhs.rank :] == rhs.shape:
            lhs, rhs = varying, pointwise(partial(operate, lhs.operator), rhs, earlier)
    return pointwise(partial(operate, "add"), lhs, rhs, operator="add")


@rule("power")
def power(result: TensorType, lhs: LazyTensor, rhs: LazyTensor) -> LazyTensor:
    exponent = get_constant(rhs)
    if dtypes.is_float(lhs.dtype) and exponent is not None and exponent.ndim == 0 and float(exponent) in (2, 3):
        name = "square" if float(exponent) == 2 else "cube"
        return pointwise(partial(operate, name), lhs, shape=result.concrete_shape)
    return pointwise(partial(operate, "power"), lhs, rhs, cost=Cost.HEAVY)


@rule("qnn.rescale")
def rescale(
    result: TensorType, data: LazyTensor, multiplier: LazyTensor, shift: LazyTensor, *, rounding: str
) -> LazyTensor | None:
    multipliers, shifts = get_constant(multiplier), get_constant(shift)
    if multipliers is None or shifts is None or not -31 <= shifts.min(initial=0) <= shifts.max(initial=0) <= 31:
        return None

    def compute(value: Scalar, multiplier: Scalar, shift: Scalar) -> Scalar:
        return Scalar("requantize", (value, multiplier, cast(shift, "int32")), "int32", rounding.lower())

    # As a factor too small to leave anything, zero suits the short forms that the other channels do.
    multipliers, shifts = np.where(multipliers, multipliers, 1 << 30), np.where(multipliers, shifts, -32)
    return pointwise(compute, data, compress_constant(multipliers), compress_constant(shifts.astype("int8")))


@rule("bitwise_not")
def bitwise_not(result: TensorType, data: LazyTensor) -> LazyTensor | None:
    return None if dtypes.is_float(data.dtype) else pointwise(partial(operate, "bitwise_not"), data)


@rule("nn.leaky_relu")
def leaky_relu(result: TensorType, data: LazyTensor, *, alpha: float) -> LazyTensor:
    return pointwise(lambda value: select(compare(value, ">", 0), value, operate("multiply", value, alpha)), data)


@rule("clip")
def clip(result: TensorType, data: LazyTensor, *, a_min: float, a_max: float) -> LazyTensor:
    if dtypes.is_integer(data.dtype):
        low, high = dtypes.integer_range(data.dtype)
        a_min, a_max = (int(min(max(bound, low), high)) for bound in (a_min, a_max))
    return pointwise(partial(_clamp, least=a_min, greatest=a_max), data)


def _clamp(value: Scalar, least: float, greatest: float) -> Scalar:
    """An integer that was just saturated, as a layer's is before its activation, is clamped only once."""
    lower = value.args[0] if value.opcode == "cast" and dtypes.is_integer(value.dtype) else value
    if lower.dtype == "int32" and lower.opcode == "maximum" and (upper := lower.args[0]).opcode == "minimum":
        low, high = (getattr(each.args[1], "value", None) for each in (lower, upper))
        if (low, high) == dtypes.integer_range(value.dtype):
            value = upper.args[0]
    return operate("maximum", operate("minimum", value, greatest), least)


@rule("cast", "cast_like", "copy")
def lower_cast(result: TensorType, data: LazyTensor, *_: LazyTensor, **__: object) -> LazyTensor:
    return convert(data, result.dtype)


@rule("reinterpret")
def reinterpret(result: TensorType, data: LazyTensor, *, dtype: str) -> LazyTensor:
    return pointwise(lambda value: Scalar("reinterpret", (value,), dtype), data, dtype=dtype, cost=Cost.FREE)


@rule("zeros", "zeros_like")
def zeros(result: TensorType, *_: LazyTensor, **__: object) -> LazyTensor:
    return fill(0, result.concrete_shape, result.dtype)


@rule("ones", "ones_like")
def ones(result: TensorType, *_: LazyTensor, **__: object) -> LazyTensor:
    return fill(1, result.concrete_shape, result.dtype)
