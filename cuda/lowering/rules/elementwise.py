"""Elementwise operators. Each rounds as the interpreter's kernel does."""

from collections.abc import Callable
from functools import partial

from relay.cuda.lowering.rules import rule
from relay.cuda.lowering.scalars import C_TYPES, Value, cast, compare, function, literal, operate, real, select
from relay.cuda.lowering.tensors import Cost, Tensor, constant_of
from relay.cuda.lowering.views import converted, filled, pointwise
from relay.ir import dtypes
from relay.ir.types import TensorType

_ARITHMETIC = (
    "abs add bitwise_and bitwise_or bitwise_xor ceil floor left_shift maximum minimum multiply negative right_shift "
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


def _register(name: str, compute: Callable[..., Value], cost: Cost = Cost.LIGHT) -> None:
    rule(name)(lambda result, *inputs: pointwise(compute, *inputs, dtype=result.dtype, cost=cost, operator=name))


def _real_function(name: str, value: Value) -> Value:
    return operate(name, cast(value, real(value.dtype)))


def _comparison(symbol: str, lhs: Value, rhs: Value) -> Value:
    return compare(lhs, symbol, rhs)


def _connective(symbol: str, lhs: Value, rhs: Value) -> Value:
    return compare(cast(lhs, "bool"), symbol, cast(rhs, "bool"))


def _is_infinite(value: Value) -> Value:
    return compare(_real_function("abs", value), "==", float("inf"))


def _division(name: str, result: TensorType, lhs: Tensor, rhs: Tensor) -> Tensor:
    if dtypes.is_float(lhs.dtype) and name.endswith("_divide"):  # The quotient is first rounded to its dtype.
        return pointwise(lambda lhs, rhs: operate(name.removesuffix("_divide"), operate("divide", lhs, rhs)), lhs, rhs)
    divisor = constant_of(rhs)
    is_safe = dtypes.is_float(rhs.dtype) or (divisor is not None and divisor.all())
    return pointwise(partial(operate, name), lhs, rhs, valid=None if is_safe else lambda _, rhs: compare(rhs, "!=", 0))


for _name in _ARITHMETIC.split():
    _register(_name, partial(operate, _name))
for _name in (*_REAL_FUNCTIONS.split(), "fast_erf", "fast_exp", "fast_tanh"):
    _register(_name, partial(_real_function, _name.removeprefix("fast_")), Cost.HEAVY)
for _name in _DIVISIONS.split():
    rule(_name)(partial(_division, _name))
rule("trunc_mod")(partial(_division, "mod"))
for _name, _symbol in _COMPARISONS.items():
    _register(_name, partial(_comparison, _symbol))
for _name, _symbol in _CONNECTIVES.items():
    _register(_name, partial(_connective, _symbol))
_register("logical_not", lambda value: compare(value, "==", 0))
_register("isnan", lambda value: compare(value, "!=", value))
_register("isinf", _is_infinite)
_register("isfinite", lambda value: compare(_real_function("abs", value), "<", float("inf")))
_register("nn.relu", lambda value: operate("maximum", value, 0))
_register("where", lambda condition, x, y: select(cast(condition, "bool"), x, y))


@rule("power")
def power(result: TensorType, lhs: Tensor, rhs: Tensor) -> Tensor:
    exponent = constant_of(rhs)
    if dtypes.is_float(lhs.dtype) and exponent is not None and exponent.ndim == 0 and float(exponent) in (2, 3):
        name = "square" if float(exponent) == 2 else "cube"
        return pointwise(partial(operate, name), lhs, shape=result.concrete_shape)
    return pointwise(partial(operate, "power"), lhs, rhs, cost=Cost.HEAVY)


@rule("bitwise_not")
def bitwise_not(result: TensorType, data: Tensor) -> Tensor | None:
    return None if dtypes.is_float(data.dtype) else pointwise(partial(operate, "bitwise_not"), data)


@rule("nn.leaky_relu")
def leaky_relu(result: TensorType, data: Tensor, *, alpha: float) -> Tensor:
    return pointwise(lambda value: select(compare(value, ">", 0), value, operate("multiply", value, alpha)), data)


@rule("clip")
def clip(result: TensorType, data: Tensor, *, a_min: float, a_max: float) -> Tensor:
    if dtypes.is_integer(data.dtype):
        low, high = dtypes.integer_range(data.dtype)
        a_min, a_max = (int(min(max(bound, low), high)) for bound in (a_min, a_max))
    least, greatest = literal(a_min, data.dtype), literal(a_max, data.dtype)
    return pointwise(lambda value: operate("maximum", operate("minimum", value, greatest), least), data)


@rule("cast", "cast_like", "copy")
def convert(result: TensorType, data: Tensor, *_: Tensor, **__: object) -> Tensor:
    return converted(data, result.dtype)


@rule("reinterpret")
def reinterpret(result: TensorType, data: Tensor, *, dtype: str) -> Tensor:
    return pointwise(partial(function, f"bit_cast<{C_TYPES[dtype]}>", dtype), data, dtype=dtype, cost=Cost.FREE)


@rule("zeros", "zeros_like")
def zeros(result: TensorType, *_: Tensor, **__: object) -> Tensor:
    return filled(0, result.concrete_shape, result.dtype)


@rule("ones", "ones_like")
def ones(result: TensorType, *_: Tensor, **__: object) -> Tensor:
    return filled(1, result.concrete_shape, result.dtype)
