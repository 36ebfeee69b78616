"""Compares a result with the value that is expected."""

import math
import re
from typing import NamedTuple

import numpy as np

from relay.cuda.comparison import TOLERANCE
from relay.interp.display import show
from relay.interp.values import DataValue, Reference, Value, is_tensor, type_of
from relay.ir import dtypes
from relay.ir.errors import RelayError
from relay.ir.tensor import Array
from relay.ir.types import UNIT


class Tolerance(NamedTuple):
    """A float may be off by `atol + rtol * abs(expected)`. By default that depends on its dtype."""

    rtol: float | None = None
    atol: float | None = None

    @classmethod
    def parse(cls, text: str) -> "Tolerance":
        complaint = RelayError("expected rtol=NUMBER, atol=NUMBER or both, with numbers that are not negative")
        given: dict[str, float] = {}
        for setting in re.split(r"[,\s]+", text):
            name, _, number = setting.partition("=")
            try:
                bound = float(number)
            except ValueError:
                raise complaint from None
            if name not in cls._fields or name in given or not 0 <= bound < math.inf:
                raise complaint
            given[name] = bound
        return cls(**given)

    def allows(self, actual: Array, expected: Array) -> Array:
        dtype = dtypes.from_numpy(expected.dtype)
        if not dtypes.is_float(dtype):
            return np.asarray(actual == expected)
        rtol = TOLERANCE.get(dtype, 0) if self.rtol is None else self.rtol
        atol = rtol / 100 if self.atol is None else self.atol
        with np.errstate(all="ignore"):
            return np.asarray(np.isclose(actual.astype(float), expected.astype(float), rtol, atol, equal_nan=True))


def difference(actual: Value, expected: Value, tolerance: Tolerance) -> str | None:
    """The first way in which two values differ. They need not have one type."""
    pending, seen = [(actual, expected)], set()
    while pending:
        ours, theirs = pending.pop()
        if (pair := (id(ours), id(theirs))) in seen:
            continue
        seen.add(pair)
        if (form := _form(ours)) != _form(theirs):
            return f"found {form} where {_form(theirs)} is expected"
        if is_tensor(ours):
            ours, theirs = np.asarray(ours), np.asarray(theirs)
            if (wrong := ~tolerance.allows(ours, theirs)).any():
                at = np.unravel_index(wrong.argmax(), wrong.shape)
                values = f"{show(ours[at])} where {show(theirs[at])} is expected"
                count = f"{wrong.sum()} of {wrong.size} elements differ"
                return f"{count}; {list(map(int, at))} is {values}" if at else f"found {values}"
        elif (fields := _fields(ours)) is None:
            return "functions cannot be compared"
        else:
            pending += reversed(list(zip(fields, _fields(theirs) or ())))
    return None


def _form(value: Value) -> str:
    if is_tensor(value):
        return str(type_of(value, UNIT))
    if isinstance(value, DataValue):
        return value.constructor.name_hint
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    return "a reference" if isinstance(value, Reference) else "a function"


def _fields(value: Value) -> tuple[Value, ...] | None:
    if isinstance(value, Reference):
        return (value.value,)
    return value.fields if isinstance(value, DataValue) else value if isinstance(value, tuple) else None
