"""Arithmetic, logic and casts."""

from functools import partial, reduce

import numpy as np

from relay.frontend.onnx_import.table import converts
from relay.frontend.onnx_import.tensors import clamp, elementwise, equal, round_half_even, where
from relay.frontend.onnx_import.values import Item, OptionalExpr, ShapedExpr, expect, op
from relay.frontend.onnx_types import ARITHMETIC, FLOAT_FUNCTIONS, LOGIC, to_dtype
from relay.ir import dtypes
from relay.ir.ops.quantization import GREATEST_FLOAT8

_SAME = {
    **ARITHMETIC,
    **{name: name.lower() for name in (*FLOAT_FUNCTIONS, "Ceil", "Floor", "IsNaN", "Where")},
    **{name: f"logical_{name.lower()}" for name in LOGIC},
    **{f"Bitwise{name}": f"bitwise_{name.lower()}" for name in LOGIC},
    "Div": "divide",
    "Relu": "nn.relu",
}


def _combine_all(name: str, *inputs: ShapedExpr) -> ShapedExpr:
    return reduce(partial(elementwise, name), inputs)


for _theirs, _ours in _SAME.items():
    converts(_theirs)(partial(elementwise, _ours))
for _theirs, _ours in {"Max": "maximum", "Min": "minimum", "Sum": "add"}.items():
    converts(_theirs)(partial(_combine_all, _ours))
converts("Round")(round_half_even)


@converts("Identity")
def identity(input: Item) -> Item:
    return input


@converts("Mean")
def mean(*inputs: ShapedExpr) -> ShapedExpr:
    return (reduce(ShapedExpr.__add__, map(ShapedExpr.widen_float, inputs)) / len(inputs)).cast(inputs[0].dtype)


@converts("Reciprocal")
def reciprocal(x: ShapedExpr) -> ShapedExpr:
    return 1 / x


@converts("Mod")
def mod(a: ShapedExpr, b: ShapedExpr, *, fmod: int) -> ShapedExpr:
    return op("mod" if fmod else "floor_mod", a, b)


@converts("Pow")
def power(x: ShapedExpr, y: ShapedExpr) -> ShapedExpr:
    if y.array is not None and y.array.size == 1 and y.rank <= x.rank and y.array.item() in (1, 2, 3):
        return reduce(ShapedExpr.__mul__, [x.widen_float()] * int(y.array.item())).cast(x.dtype)
    dtype = x.dtype if x.dtype == y.dtype else "float64" if dtypes.is_float(y.dtype) else x.widen_float().dtype
    return op("power", x.cast(dtype), y.cast(dtype)).cast(x.dtype)


@converts("BitShift")
def bit_shift(x: ShapedExpr, y: ShapedExpr, *, direction: str) -> ShapedExpr:
    expect(direction in ("LEFT", "RIGHT"), f"direction must be LEFT or RIGHT, not {direction!r}")
    name, last = f"{direction.lower()}_shift", dtypes.bits(x.dtype) - 1
    is_within = (y >= 0) & (y <= last)
    if is_within.array is not None and is_within.array.all():
        return op(name, x, y)
    return where(is_within, op(name, x, clamp(y, 0, last)), op(name, op(name, x, last), 1))


@converts("IsInf")
def is_inf(x: ShapedExpr, *, detect_negative: int, detect_positive: int) -> ShapedExpr:
    if detect_negative and detect_positive:
        return op("isinf", x)
    return equal(x.widen_float(), np.inf if detect_positive else -np.inf if detect_negative else np.nan)


@converts("Clip")
def clip(input: ShapedExpr, min: OptionalExpr = None, max: OptionalExpr = None) -> ShapedExpr:
    arrays = [bound.array if bound else None for bound in (min, max)]
    expect(all(each is None or each.size == 1 for each in arrays), "min and max must each be one number")
    low, high = (np.nan if each is None else each.item() for each in arrays)
    if -(2**53) < low <= high < 2**53:  # The attributes are floats.
        return op("clip", input, a_min=float(low), a_max=float(high))
    for name, bound in (("maximum", min), ("minimum", max)):
        input = op(name, input, bound.cast(input.dtype)) if bound else input
    return input


def _near_zero(data: ShapedExpr) -> tuple[ShapedExpr, ShapedExpr]:
    """Where `data` is small, and `data` with zeros elsewhere.

    What `where` drops must still have a finite slope, since the gradient multiplies that by 0.
    """
    is_small = op("abs", data) < 0.5
    return is_small, where(is_small, data, 0)


@converts("Log1p")
def log1p(x: ShapedExpr) -> ShapedExpr:
    _, small = _near_zero(wide := x.widen_float())
    above = small + 1
    # The quotient makes up for what adding 1 rounded away.
    return (op("log", wide + 1) + (small - (above - 1)) / above).cast(x.dtype)


@converts("Expm1")
def expm1(x: ShapedExpr) -> ShapedExpr:
    is_small, small = _near_zero(wide := x.widen_float())
    return where(is_small, op("tanh", small / 2) * (op("exp", small) + 1), op("exp", wide) - 1).cast(x.dtype)


def convert_dtype(data: ShapedExpr, dtype: str, saturate: int) -> ShapedExpr:
    if dtype in GREATEST_FLOAT8 and saturate and dtype != data.dtype:
        data = data if data.dtype == "float64" else data.cast("float32")
        data = op("clip", data, a_min=-GREATEST_FLOAT8[dtype], a_max=GREATEST_FLOAT8[dtype])
    return data.cast(dtype)


@converts("Cast")
def cast(input: ShapedExpr, *, to: int, saturate: int = 1, round_mode: str = "") -> ShapedExpr:
    return convert_dtype(input, to_dtype(to), saturate)


@converts("CastLike")
def cast_like(input: ShapedExpr, target_type: ShapedExpr, *, saturate: int = 1, round_mode: str = "") -> ShapedExpr:
    return convert_dtype(input, target_type.dtype, saturate)


@converts("BitCast")
def bit_cast(input: ShapedExpr, *, to: int) -> ShapedExpr:
    return op("reinterpret", input, dtype=to_dtype(to))
