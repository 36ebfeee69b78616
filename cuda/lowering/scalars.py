"""Scalar expressions. They are interned, so what is computed twice is one object and is emitted once."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Self
from weakref import WeakValueDictionary

import numpy as np

from relay.ir import dtypes

C_TYPES = {
    "bool": "bool",
    "int8": "int8",
    "int16": "int16",
    "int32": "int",
    "int64": "int64",
    "uint8": "uint8",
    "uint16": "uint16",
    "uint32": "uint32",
    "uint64": "uint64",
    "e4m3_float8": "float8_e4m3",
    "e5m2_float8": "float8_e5m2",
    "float16": "float16",
    "bfloat16": "bfloat16",
    "float32": "float",
    "float64": "double",
}

_interned: WeakValueDictionary[tuple[object, ...], Any] = WeakValueDictionary()


class Value:
    """A C++ expression: `template` with `args` in its numbered fields. `detail` is whatever a subclass needs."""

    __slots__ = ("__weakref__", "args", "detail", "dtype", "template")
    template: str
    args: tuple[Value, ...]
    dtype: str
    detail: Any

    def __new__(cls, template: str, args: tuple[Value, ...], dtype: str, detail: object = None) -> Self:
        key = (cls, template, args, dtype, detail)
        self = _interned.get(key)
        if self is None:
            self = _interned[key] = object.__new__(cls)
            self.template, self.args, self.dtype, self.detail = template, args, dtype, detail
        return self


class Literal(Value):
    """A number, which is its `detail`."""

    __slots__ = ()


class Cast(Value):
    __slots__ = ()


def is_narrow(dtype: str) -> bool:
    """Whether `dtype` is a float that is only stored, and computed with as float32."""
    return dtypes.is_float(dtype) and dtypes.bits(dtype) < 32


def wide(dtype: str) -> str:
    return "float32" if is_narrow(dtype) else dtype


def real(dtype: str) -> str:
    """The float in which the interpreter computes a real function of `dtype`."""
    return wide(dtype) if dtypes.is_float(dtype) else "float64"


def literal(number: Any, dtype: str) -> Literal:
    with np.errstate(all="ignore"):
        array = np.asarray(number).astype(dtypes.to_numpy(dtype))
    value = float(array) if dtypes.is_float(dtype) else array.item()
    name = C_TYPES[dtype]
    if dtype == "bool":
        text = str(value).lower()
    elif dtypes.is_integer(dtype) and abs(value) < 2**31:
        text = str(value) if dtype == "int32" else f"{name}({value})"
    elif dtypes.is_float(dtype) and not is_narrow(dtype) and math.isfinite(value):
        text = f"{array[()]!s}f" if dtype == "float32" else repr(value)
    else:
        text = f"bit_cast<{name}>(uint{dtypes.bits(dtype)}({int.from_bytes(array.tobytes(), 'little'):#x}ull))"
    return Literal(text, (), dtype, value)


TRUE, FALSE = literal(True, "bool"), literal(False, "bool")


def function(name: str, dtype: str, *args: Value) -> Value:
    """A call of a C++ function that returns `dtype`."""
    return Value(f"{name}({', '.join(f'{{{position}}}' for position in range(len(args)))})", args, dtype)


def cast(value: Value, dtype: str) -> Value:
    if value.dtype == dtype:
        return value
    if isinstance(value, Literal) and dtypes.is_float(dtype):
        return literal(value.detail, dtype)
    return Cast(f"cast<{C_TYPES[dtype]}>({{0}})", (value,), dtype)


def widened(value: Value) -> Value:
    return cast(value, wide(value.dtype))


def operate(name: str, first: Value, *others: Value | float) -> Value:
    """`op::name` of scalars.cuh. The result, and any plain number, has the dtype of `first`."""
    args = [arg if isinstance(arg, Value) else literal(arg, first.dtype) for arg in (first, *others)]
    return cast(function(f"op::{name}", wide(first.dtype), *map(widened, args)), first.dtype)


def identity(operator: str, dtype: str) -> Literal:
    """What a fold by `operator` starts from."""
    if operator in ("add", "multiply"):
        return literal(operator == "multiply", dtype)
    extremes = (
        (-math.inf, math.inf) if dtypes.is_float(dtype) else (0, 1) if dtype == "bool" else dtypes.integer_range(dtype)
    )
    return literal(extremes[operator == "minimum"], dtype)


def combined(operator: str, values: Sequence[Value]) -> Value:
    """A balanced tree of `operator`, whose branches can run at once."""
    if len(values) == 1:
        return values[0]
    middle = len(values) // 2
    return operate(operator, combined(operator, values[:middle]), combined(operator, values[middle:]))


def compare(lhs: Value, symbol: str, rhs: Value | float) -> Value:
    rhs = rhs if isinstance(rhs, Value) else literal(rhs, lhs.dtype)
    return Value(f"{{0}} {symbol} {{1}}", (widened(lhs), widened(rhs)), "bool")


def select(condition: Value, chosen: Value, otherwise: Value) -> Value:
    """Both sides are computed. What must not be read is read through `Reader.when`."""
    if isinstance(condition, Literal) or chosen is otherwise:
        return chosen if condition.detail else otherwise
    return Value("{0} ? {1} : {2}", (condition, chosen, otherwise), chosen.dtype)


def every(*conditions: Value) -> Value:
    unknown = tuple(dict.fromkeys(condition for condition in conditions if condition is not TRUE))
    if FALSE in unknown:
        return FALSE
    if len(unknown) < 2:
        return unknown[0] if unknown else TRUE
    return Value(" && ".join(f"{{{position}}}" for position in range(len(unknown))), unknown, "bool")


def negated(condition: Value) -> Value:
    if isinstance(condition, Literal):
        return literal(not condition.detail, "bool")
    return Value("!{0}", (condition,), "bool")
