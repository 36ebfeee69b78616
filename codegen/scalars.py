"""Scalar expressions. They are interned, so what is computed twice is one object and is emitted once.

A target prints each opcode from a table. These are the opcodes, beside those of indices and of memory:

    literal, variable          `detail` is the number's bytes, or the name
    cast, reinterpret          to the expression's dtype
    < <= == != > >= && || !    as in C; `&&` takes any number of operands
    select                     a condition and two choices, which are both computed
    requantize                 data, a multiplier and a shift from -32 to 31; `detail` is the rounding
    add, exp, floor_mod, ...   what the operator of that name does to one element; also log1p, square and cube
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from relay.ir import dtypes

COMPARISONS = ("<", "<=", "==", "!=", ">", ">=")

_interned: WeakValueDictionary[tuple[object, ...], Any] = WeakValueDictionary()


class Scalar:
    """`opcode` applied to `args`. `detail` is whatever else it needs."""

    __slots__ = ("__weakref__", "args", "detail", "dtype", "opcode")
    opcode: str
    args: tuple[Scalar, ...]
    dtype: str
    detail: Any

    def __new__(cls, opcode: str, args: tuple[Scalar, ...], dtype: str, detail: object = None) -> Self:
        key = (opcode, args, dtype, detail)
        self = _interned.get(key)
        if self is None:
            self = _interned[key] = object.__new__(cls)
            self.opcode, self.args, self.dtype, self.detail = opcode, args, dtype, detail
        return self


class Literal(Scalar):
    __slots__ = ("value",)
    value: Any
    """The number, as Python's."""


def is_narrow(dtype: str) -> bool:
    """Whether `dtype` is a float that is only stored, and computed with as float32."""
    return dtypes.is_float(dtype) and dtypes.bits(dtype) < 32


def get_wide_dtype(dtype: str) -> str:
    return "float32" if is_narrow(dtype) else dtype


def get_real_dtype(dtype: str) -> str:
    """The float in which the interpreter computes a real function of `dtype`."""
    return get_wide_dtype(dtype) if dtypes.is_float(dtype) else "float64"


def literal(number: Any, dtype: str) -> Literal:
    return _make_whole_literal(number, dtype) if type(number) is int else _make_literal(number, dtype)


def _make_literal(number: Any, dtype: str) -> Literal:
    with np.errstate(all="ignore"):
        array = np.asarray(number).astype(dtypes.to_numpy(dtype))
    scalar = Literal("literal", (), dtype, array.tobytes())
    scalar.value = float(array) if dtypes.is_float(dtype) else array.item()
    return scalar


_make_whole_literal = lru_cache(maxsize=1024)(_make_literal)
TRUE, FALSE = literal(True, "bool"), literal(False, "bool")


def refer_to(name: str, dtype: str) -> Scalar:
    """A variable that a schedule has declared."""
    return Scalar("variable", (), dtype, name)


def cast(value: Scalar, dtype: str) -> Scalar:
    if value.dtype == dtype:
        return value
    if isinstance(value, Literal) and dtypes.is_float(dtype):
        return literal(value.value, dtype)
    return Scalar("cast", (value,), dtype)


def widen(value: Scalar) -> Scalar:
    return cast(value, get_wide_dtype(value.dtype))


def operate(opcode: str, first: Scalar, *others: Scalar | float) -> Scalar:
    """The result, and any plain number, has the dtype of `first`."""
    args = [arg if isinstance(arg, Scalar) else literal(arg, first.dtype) for arg in (first, *others)]
    return cast(Scalar(opcode, tuple(map(widen, args)), get_wide_dtype(first.dtype)), first.dtype)


def get_identity(operator: str, dtype: str) -> Literal:
    """What a fold by `operator` starts from."""
    if operator in ("add", "multiply"):
        return literal(operator == "multiply", dtype)
    if dtypes.is_float(dtype):
        return literal(math.inf if operator == "minimum" else -math.inf, dtype)
    extremes = (0, 1) if dtype == "bool" else dtypes.integer_range(dtype)
    return literal(extremes[operator == "minimum"], dtype)


def combine(operator: str, values: Sequence[Scalar]) -> Scalar:
    """A balanced tree of `operator`, whose branches can run at once."""
    if len(values) == 1:
        return values[0]
    middle = len(values) // 2
    return operate(operator, combine(operator, values[:middle]), combine(operator, values[middle:]))


def compare(lhs: Scalar, symbol: str, rhs: Scalar | float) -> Scalar:
    rhs = rhs if isinstance(rhs, Scalar) else literal(rhs, lhs.dtype)
    return Scalar(symbol, (widen(lhs), widen(rhs)), "bool")


def select(condition: Scalar, chosen: Scalar, otherwise: Scalar) -> Scalar:
    """Both sides are computed. What must not be read is read through `Reader.when`."""
    if isinstance(condition, Literal) or chosen is otherwise:
        return otherwise if condition is FALSE else chosen
    return Scalar("select", (condition, chosen, otherwise), chosen.dtype)


def every(*conditions: Scalar) -> Scalar:
    unknown = tuple(dict.fromkeys(condition for condition in conditions if condition is not TRUE))
    if FALSE in unknown:
        return FALSE
    if len(unknown) < 2:
        return unknown[0] if unknown else TRUE
    return Scalar("&&", unknown, "bool")


def negate(condition: Scalar) -> Scalar:
    if isinstance(condition, Literal):
        return literal(not condition.value, "bool")
    return Scalar("!", (condition,), "bool")
