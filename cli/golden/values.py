"""Compares a result with the value that is expected."""

import math
import re

import numpy as np

from relay.interp.display import show
from relay.interp.tolerance import Tolerance
from relay.interp.values import DataValue, Reference, Value, is_tensor, type_of
from relay.ir.errors import RelayError
from relay.ir.types import UNIT


def parse_tolerance(text: str) -> Tolerance:
    complaint = RelayError("expected rtol=NUMBER, atol=NUMBER or steps=NUMBER, with numbers that are not negative")
    given: dict[str, float] = {}
    for setting in re.split(r"[,\s]+", text):
        name, _, number = setting.partition("=")
        try:
            bound = float(number)
        except ValueError:
            raise complaint from None
        if name not in ("rtol", "atol", "steps") or name in given or not 0 <= bound < math.inf:
            raise complaint
        given[name] = bound
    return Tolerance(given.get("rtol"), given.get("atol"), given.get("steps", 0))


def difference(actual: Value, expected: Value, tolerance: Tolerance, *, same_dtypes: bool = True) -> str | None:
    """The first way in which two values differ. They need not have one type."""
    pending, seen = [(actual, expected)], set()
    while pending:
        ours, theirs = pending.pop()
        if (pair := (id(ours), id(theirs))) in seen:
            continue
        seen.add(pair)
        is_comparable = not same_dtypes and is_tensor(ours) and is_tensor(theirs) and ours.shape == theirs.shape
        if not is_comparable and _form(ours) != _form(theirs):
            return f"found {_form(ours)} where {_form(theirs)} is expected"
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
