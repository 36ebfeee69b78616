"""The error function, which NumPy lacks. Results are within 7 units in the last place in float32, and 2 in float64."""

import math
from collections.abc import Sequence
from functools import cache

import numpy as np

from relay.interp.kernel import kernel
from relay.interp.kernels.elementwise import to_float
from relay.ir.tensor import Array

# With this polynomial p in x * x, tanh(x * p) is the minimax fit of erf(x), by relative error. Past 4, p only grows.
_TANH_FIT = (1.1283792, 0.102769054, -0.00019183074, -0.0006197847, 8.763734e-05, -5.6684767e-06, 1.4185227e-07)

_NODES_PER_UNIT, _TAYLOR_TERMS, _ROUNDS_TO_ONE = 64, 9, 6
_PIECE = 1 << 16
"""Elements that are computed at once. Each float64 takes a copy of its Taylor coefficients."""


def _polynomial(coefficients: Sequence[float] | Array, x: Array) -> Array:
    result = x * coefficients[-1]
    for coefficient in coefficients[-2:0:-1]:
        result += coefficient
        result *= x
    result += coefficients[0]
    return result


def _single(x: Array) -> Array:
    return np.tanh(x * _polynomial(_TANH_FIT, np.square(x)))


@cache
def _taylor_table() -> Array:
    """Column `k` holds the Taylor coefficients of erf at `k / _NODES_PER_UNIT`."""
    nodes = np.arange(_ROUNDS_TO_ONE * _NODES_PER_UNIT + 1) / _NODES_PER_UNIT
    rows = [np.array([math.erf(node) for node in nodes]), 2 / math.sqrt(math.pi) * np.exp(-nodes * nodes)]
    for n in range(_TAYLOR_TERMS - 2):  # From the equation y'' = -2xy'.
        rows.append(-2 * (nodes * (n + 1) * rows[n + 1] + n * rows[n]) / ((n + 1) * (n + 2)))
    return np.array(rows)


def _double(x: Array) -> Array:
    size = np.minimum(np.abs(x), _ROUNDS_TO_ONE)
    node = np.floor(np.nan_to_num(size) * _NODES_PER_UNIT + 0.5)
    coefficients = _taylor_table().take(node.astype(np.intp), axis=1)
    return np.copysign(_polynomial(coefficients, size - node / _NODES_PER_UNIT), x)


@kernel("erf", "fast_erf")
def erf(data: Array) -> Array:
    flat = to_float(data).ravel()
    pieces = np.split(flat, range(_PIECE, flat.size, _PIECE))
    return np.concatenate(list(map(_single if flat.dtype == np.float32 else _double, pieces))).reshape(data.shape)
