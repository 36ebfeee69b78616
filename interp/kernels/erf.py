"""The error function, which NumPy lacks. Results are within 7 units in the last place in float32, and 2 in float64."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from relay.interp.blocks import BLOCK
from relay.interp.kernel import kernel, with_out
from relay.interp.kernels.elementwise import real
from relay.ir.tensor import Array

# The ratio of these polynomials in x * x is the minimax fit, by relative error, of erf(x) / x on [0, 4].
_NUMERATOR = (1.1283791, 0.19354512, 0.053101756, 0.0038833474, 0.00028456614, 1.986784e-06)
_DENOMINATOR = (1.0, 0.5048574, 0.11535002, 0.015207257, 0.0011855722, 3.7420203e-05)
_FIT_PASSES_ONE = 4.25

_NODES_PER_UNIT, _TAYLOR_TERMS, _ROUNDS_TO_ONE = 64, 9, 6


def _polynomial(coefficients: Sequence[float] | Array, x: Array) -> Array:
    result = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        result += coefficient
        result *= x
    result += coefficients[0]
    return result


def _single(x: Array, out: Array) -> None:
    x = x.clip(-_FIT_PASSES_ONE, _FIT_PASSES_ONE)
    square = x * x
    x *= _polynomial(_NUMERATOR, square)
    x /= _polynomial(_DENOMINATOR, square)
    x.clip(-1, 1, out=out)


@cache
def _taylor_table() -> Array:
    """Column `k` holds the Taylor coefficients of erf at `k / _NODES_PER_UNIT`."""
    nodes = np.arange(_ROUNDS_TO_ONE * _NODES_PER_UNIT + 1) / _NODES_PER_UNIT
    rows = [np.array([math.erf(node) for node in nodes]), 2 / math.sqrt(math.pi) * np.exp(-nodes * nodes)]
    for n in range(_TAYLOR_TERMS - 2):  # From the equation y'' = -2xy'.
        rows.append(-2 * (nodes * (n + 1) * rows[n + 1] + n * rows[n]) / ((n + 1) * (n + 2)))
    return np.array(rows)


def _double(x: Array, out: Array) -> None:
    size = np.minimum(np.abs(x), _ROUNDS_TO_ONE)
    node = np.floor(np.nan_to_num(size) * _NODES_PER_UNIT + 0.5)
    coefficients = _taylor_table().take(node.astype(np.intp), axis=1)
    np.copysign(_polynomial(coefficients, size - node / _NODES_PER_UNIT), x, out=out)


@kernel("erf", "fast_erf", pointwise=True)
@with_out
def erf(data: Array, *, out: Array | None = None) -> Array:
    flat = real(data).reshape(-1)
    result = np.empty_like(flat) if out is None else out.reshape(-1)
    evaluate = _single if flat.dtype == np.float32 else _double
    for start in range(0, flat.size, BLOCK):
        evaluate(flat[start : start + BLOCK], result[start : start + BLOCK])
    return result.reshape(data.shape)
