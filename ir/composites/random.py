"""Distributions, built on the words of `random.threefry_generate`."""

import math

import numpy as np

from relay.ir import dtypes
from relay.ir.attrs import Ints
from relay.ir.build import call, const, const_like, project, tensor_type, tuple_of
from relay.ir.composite import composite
from relay.ir.nodes import Expr


def _unit_interval(key: Expr, shape: Ints, dtype: str) -> tuple[Expr, Expr]:
    """The next key, and floats from 0 up to 1. Each has the top bits of a word, once that is cut to its width."""
    drawn = call("random.threefry_generate", key, out_shape=shape)
    width, precision = dtypes.bits(dtype), np.finfo(dtype).nmant
    words = call("cast", project(drawn, 1), dtype=f"uint{width}")
    fraction = call("right_shift", words, const_like(width - precision, words))
    return project(drawn, 0), call("cast", fraction, dtype=dtype) * 2.0**-precision


@composite("random.uniform")
def uniform(key: Expr, low: Expr, high: Expr, *, out_shape: Ints, out_dtype: str) -> Expr:
    key, unit = _unit_interval(key, out_shape, out_dtype)
    return tuple_of((key, unit * (high - low) + low))


@composite("random.normal")
def normal(key: Expr, mean: Expr, scale: Expr, *, out_shape: Ints, out_dtype: str) -> Expr:
    """The Box-Muller transform."""
    key, pairs = _unit_interval(key, (2, *out_shape), out_dtype)
    first, second = (call("take", pairs, const(index, "int32"), axis=0) for index in range(2))
    radius = call("sqrt", call("log", 1.0 - first) * -2.0)
    return tuple_of((key, radius * call("sin", second * math.tau) * scale + mean))


@composite("random.multinomial")
def multinomial(key: Expr, probs: Expr, *, num_samples: int) -> Expr:
    *batch, classes = tensor_type(probs).concrete_shape
    weights = call("nn.relu", call("cast", probs, dtype="float32"))
    # A scan adds in TVM's order, which `sum` does not promise. The last bit decides a draw on a boundary.
    total = call("take", call("cumsum", weights, axis=-1), const([classes - 1], "int32"), axis=-1)
    key, unit = _unit_interval(key, (*batch, num_samples), "float32")
    drawn = call("searchsorted", call("cumsum", weights / total, axis=-1), unit, right=True, dtype="int32")
    # Rounding can leave the last boundary below a draw. TVM then takes the first class.
    return tuple_of((key, call("mod", drawn, const(classes, "int32"))))
