"""Elementwise kernels."""

from collections.abc import Callable
from functools import lru_cache

import numpy as np

from relay.interp.kernel import convert_array, is_float, kernel, widen_float
from relay.ir import dtypes
from relay.ir.errors import RelayError, require
from relay.ir.tensor import Array

_UFUNCS = {
    "abs": np.abs,
    "add": np.add,
    "equal": np.equal,
    "greater": np.greater,
    "greater_equal": np.greater_equal,
    "isfinite": np.isfinite,
    "isinf": np.isinf,
    "isnan": np.isnan,
    "less": np.less,
    "less_equal": np.less_equal,
    "logical_and": np.logical_and,
    "logical_not": np.logical_not,
    "logical_or": np.logical_or,
    "logical_xor": np.logical_xor,
    "maximum": np.maximum,
    "minimum": np.minimum,
    "multiply": np.multiply,
    "negative": np.negative,
    "not_equal": np.not_equal,
    "sign": np.sign,
    "subtract": np.subtract,
}
_BITWISE = {
    "bitwise_and": np.bitwise_and,
    "bitwise_not": np.invert,
    "bitwise_or": np.bitwise_or,
    "bitwise_xor": np.bitwise_xor,
    "left_shift": np.left_shift,
    "right_shift": np.right_shift,
}
_REAL_FUNCTIONS: dict[str, Callable[[Array], Array]] = {
    "acos": np.arccos,
    "acosh": np.arccosh,
    "asin": np.arcsin,
    "asinh": np.arcsinh,
    "atan": np.arctan,
    "atanh": np.arctanh,
    "cos": np.cos,
    "cosh": np.cosh,
    "exp": np.exp,
    "fast_exp": np.exp,
    "fast_tanh": np.tanh,
    "log": np.log,
    "log10": np.log10,
    "log2": np.log2,
    "rsqrt": lambda data: 1 / np.sqrt(data),
    "sigmoid": lambda data: 1 / (1 + np.exp(-data)),
    "sin": np.sin,
    "sinh": np.sinh,
    "sqrt": np.sqrt,
    "tan": np.tan,
    "tanh": np.tanh,
}


def to_float(data: Array) -> Array:
    """`data` as floats that are wide enough to compute a function of it."""
    return widen_float(data) if is_float(data) else data.astype(np.float64)


def _on_reals(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda data: function(to_float(data))


def _on_bits(function: np.ufunc) -> Callable[..., Array]:
    def apply(*inputs: Array) -> Array:
        # TVM's checker lets floats through, so programs that have them are refused only when run.
        if is_float(inputs[0]):
            raise RelayError(f"the inputs must hold integers or bools, not {inputs[0].dtype}")
        return function(*inputs)

    return apply


def _make_rounding_kernel(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    return lambda data: function(widen_float(data)) if is_float(data) else data


def round_half_away(data: Array) -> Array:
    # Adding a half before truncating would round the float just below 0.5 up.
    whole = np.trunc(data)
    return np.where(np.abs(data - whole) >= 0.5, whole + np.sign(data), whole)


for _name, _ufunc in _UFUNCS.items():
    kernel(_name)(_ufunc)
for _name, _ufunc in _BITWISE.items():
    kernel(_name)(_on_bits(_ufunc))
for _name, _function in _REAL_FUNCTIONS.items():
    kernel(_name)(_on_reals(_function))
kernel("ceil")(_make_rounding_kernel(np.ceil))
kernel("floor")(_make_rounding_kernel(np.floor))
kernel("round")(_make_rounding_kernel(round_half_away))
kernel("trunc")(_make_rounding_kernel(np.trunc))
kernel("ones_like")(np.ones_like)
kernel("zeros_like")(np.zeros_like)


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
