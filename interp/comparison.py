"""How a value differs from the one that is expected. Golden tests and every form of `relay compare` ask here."""

from typing import NamedTuple

import numpy as np

from relay.interp.display import show
from relay.interp.tolerance import Tolerance, distance
from relay.interp.values import DataValue, Reference, Value, is_tensor, list_fields, type_of
from relay.ir.tensor import Array
from relay.ir.types import UNIT


class TensorDifference(NamedTuple):
    wrong: int
    """How many elements are out of tolerance."""
    size: int
    largest_error: float | None
    """None if the shapes differ."""
    problem: str | None


def compare_tensors(actual: Array, expected: Array, tolerance: Tolerance) -> TensorDifference:
    """Their dtypes may differ."""
    actual, expected = np.asarray(actual), np.asarray(expected)
    if actual.shape != expected.shape:
        return TensorDifference(actual.size, actual.size, None, _contrast_forms(actual, expected))
    wrong, errors = ~tolerance.allows(actual, expected), distance(actual, expected)
    problem = None
    if wrong.any():
        at = np.unravel_index(np.where(wrong, errors, 0).argmax(), wrong.shape)
        values = f"{show(np.asarray(actual[at]))} where {show(np.asarray(expected[at]))} is expected"
        count = f"{wrong.sum()} of {wrong.size} elements are off, by up to {errors[at]:.3g}"
        problem = f"{count}: {list(map(int, at))} is {values}" if at else f"found {values}"
    return TensorDifference(int(wrong.sum()), wrong.size, float(errors.max(initial=0)), problem)


def find_difference(
    actual: Value, expected: Value, tolerance: Tolerance, *, same_dtypes: bool = True, skip_functions: bool = False
) -> str | None:
    """The first way in which two values differ. They need not have one type."""
    pending, seen = [(actual, expected)], set()
    while pending:
        ours, theirs = pending.pop()
        if (pair := (id(ours), id(theirs))) in seen:
            continue
        seen.add(pair)
        if is_tensor(ours) and is_tensor(theirs) and (ours.dtype == theirs.dtype or not same_dtypes):
            if problem := compare_tensors(ours, theirs, tolerance).problem:
                return problem
        elif _describe_form(ours) != _describe_form(theirs):
            return _contrast_forms(ours, theirs)
        elif isinstance(ours, Reference):
            pending.append((ours.value, theirs.value))
        elif isinstance(ours, tuple | DataValue):
            pending += reversed(list(zip(list_fields(ours), list_fields(theirs))))
        elif not skip_functions:
            return "functions cannot be compared"
    return None


def _contrast_forms(actual: Value, expected: Value) -> str:
    return f"found {_describe_form(actual)} where {_describe_form(expected)} is expected"


def _describe_form(value: Value) -> str:
    if is_tensor(value):
        return str(type_of(value, UNIT))
    if isinstance(value, DataValue):
        return value.constructor.name_hint
    if isinstance(value, tuple):
        return f"a tuple of {len(value)}"
    return "a reference" if isinstance(value, Reference) else "a function"
