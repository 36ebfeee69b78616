"""Elementwise kernels."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from relay.interp.kernel import convert_array, is_float, kernel, widen_float
from relay.ir import dtypes
from relay.ir.errors import RelayError, require
from relay.ir.tensor import Array

# NumPy has these operators under the same names.
_PLAIN = """abs add equal greater greater_equal isfinite isinf isnan less less_equal logical_and logical_not logical_or
logical_xor maximum minimum multiply negative not_equal ones_like sign subtract zeros_like"""
_BITWISE = "bitwise_and bitwise_not bitwise_or bitwise_xor left_shift right_shift"
_REAL_FUNCTIONS = "acos acosh asin asinh atan atanh cos cosh exp log log10 log2 sin sinh sqrt tan tanh"
_ROUNDINGS = "ceil floor trunc"


def to_float(data: Array) -> Array:
    """`data` as floats that are wide enough to compute a function of it."""
    return widen_float(data) if is_float(data) else data.astype(np.float64)


def _on_reals(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda data: function(to_float(data))


def _on_bits(function: Callable[..., Array]) -> Callable[..., Array]:
    def apply(*inputs: Array) -> Array:
        # TVM's checker lets floats through, so programs that have them are refused only when run.
        if is_float(inputs[0]):
            raise RelayError(f"the inputs must hold integers or bools, not {inputs[0].dtype}")
        return function(*inputs)

    return apply


def _on_fractions(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda data: function(widen_float(data)) if is_float(data) else data


def round_half_away(data: Array) -> Array:
    # Adding a half before truncating would round the float just below 0.5 up.
    whole = np.trunc(data)
    return np.where(np.abs(data - whole) >= 0.5, whole + np.sign(data), whole)


for _name in _PLAIN.split():
    kernel(_name)(getattr(np, _name))
for _names, _adapt in ((_BITWISE, _on_bits), (_REAL_FUNCTIONS, _on_reals), (_ROUNDINGS, _on_fractions)):
    for _name in _names.split():
        kernel(_name)(_adapt(getattr(np, _name)))
kernel("fast_exp")(_on_reals(np.exp))
kernel("fast_tanh")(_on_reals(np.tanh))
kernel("rsqrt")(_on_reals(lambda data: 1 / np.sqrt(data)))
kernel("sigmoid")(_on_reals(lambda data: 1 / (1 + np.exp(-data))))
kernel("round")(_on_fractions(round_half_away))


@kernel("copy")
def copy(data: Array) -> Array:
    return data


def _check_divisor(rhs: Array) -> None:
    if not is_float(rhs) and not rhs.all():
        raise RelayError("integer division by zero")


@kernel("divide")
def divide(lhs: Array, rhs: Array) -> Array:
    return np.divide(widen_float(lhs), widen_float(rhs)) if is_float(lhs) else trunc_divide(lhs, rhs)


@kernel("trunc_divide")
def trunc_divide(lhs: Array, rhs: Array) -> Array:
    return np.trunc(np.divide(lhs, rhs)) if is_float(lhs) else (lhs - mod(lhs, rhs)) // rhs


@kernel("floor_divide")
def floor_divide(lhs: Array, rhs: Array) -> Array:
    _check_divisor(rhs)
    return np.floor(np.divide(lhs, rhs)) if is_float(lhs) else np.floor_divide(lhs, rhs)


@kernel("mod", "trunc_mod")
def mod(lhs: Array, rhs: Array) -> Array:
    _check_divisor(rhs)
    return np.fmod(lhs, rhs)


@kernel("floor_mod")
def floor_mod(lhs: Array, rhs: Array) -> Array:
    _check_divisor(rhs)
    return np.mod(lhs, rhs)


@kernel("power")
def power(lhs: Array, rhs: Array) -> Array:
    if is_float(lhs):
        return np.power(widen_float(lhs), widen_float(rhs))
    # A negative power of an integer rounds towards zero, so only 1 and -1 keep a value.
    return np.where(rhs < 0, (np.abs(lhs) == 1) * np.power(lhs, rhs & 1), np.power(lhs, np.maximum(rhs, 0)))


@kernel("nn.relu")
def relu(data: Array) -> Array:
    # With a scalar, NumPy's `clip` has a vectorised loop and its `maximum` has not.
    return widen_float(data).clip(0, np.inf) if data.dtype.kind == "f" else np.maximum(data, data.dtype.type(0))


@kernel("nn.leaky_relu")
def leaky_relu(data: Array, *, alpha: float) -> Array:
    data, slope = widen_float(data), widen_float(np.array(alpha).astype(data.dtype))
    return np.where(data > 0, data, data * slope)


@lru_cache(maxsize=256)
def _integer_bounds(dtype: np.dtype, a_min: float, a_max: float) -> tuple[Array, Array] | None:
    """None if they bound nothing, as after a quantized ReLU whose zero point is the least value."""
    require(not np.isnan([a_min, a_max]).any(), f"a bound for {dtype} must not be NaN")
    low, high = dtypes.integer_range(dtype.name)
    least, greatest = (int(min(max(bound, low), high)) for bound in (a_min, a_max))
    return None if (least, greatest) == (low, high) else (dtype.type(least), dtype.type(max(least, greatest)))


@kernel("clip")
def clip(data: Array, *, a_min: float, a_max: float) -> Array:
    if data.dtype.kind in "iu":
        bounds = _integer_bounds(data.dtype, a_min, a_max)
        return data.clip(*bounds) if bounds else data
    least, greatest = data.dtype.type(a_min), data.dtype.type(a_max)
    return widen_float(data).clip(least, np.maximum(least, greatest))  # Where the bounds cross, the lower wins.


@kernel("cast")
def cast(data: Array, *, dtype: str) -> Array:
    if is_float(data) and dtypes.is_integer(dtype) and dtypes.bits(dtype) < 64:
        data = widen_float(data).astype(np.int64)  # From an integer that holds the value, it wraps alike everywhere.
    return convert_array(data, dtype)


@kernel("cast_like")
def cast_like(data: Array, dtype_like: Array) -> Array:
    return cast(data, dtype=dtypes.from_numpy(dtype_like.dtype))


@kernel("reinterpret")
def reinterpret(data: Array, *, dtype: str) -> Array:
    return data if dtype in dtypes.NIBBLES else data.view(dtypes.to_numpy(dtype))


@kernel("where")
def where(condition: Array, x: Array, y: Array) -> Array:
    return np.where(convert_array(condition, "bool"), x, y)
