"""Run-time values. A tensor is an array, and a tuple is a tuple."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from relay.ir import dtypes
from relay.ir.nodes import Constructor
from relay.ir.tensor import Array
from relay.ir.traversal import Task, reachable, trampoline
from relay.ir.types import TensorType, TupleType, Type

if TYPE_CHECKING:
    from relay.interp.code import Code

Value = Any


class DataValue:
    """A value of a data type."""

    __slots__ = ("constructor", "fields")

    def __init__(self, constructor: Constructor, *fields: Value) -> None:
        self.constructor = constructor
        self.fields = fields

    @property
    def tag(self) -> int:
        return self.constructor.tag

    def __reduce__(self) -> tuple[Any, ...]:
        """As a flat list, since `pickle` would recurse along a long one."""
        values: dict[int, Value] = {id(self): self}

        def parts(key: int) -> list[int]:
            fields = list_fields(values[key])
            values.update((id(field), field) for field in fields)
            return list(map(id, fields))

        numbers = {key: number for number, key in enumerate(reachable([id(self)], parts))}
        records: list[tuple[Any, list[int] | None]] = []
        for value in map(values.__getitem__, numbers):
            fields = [numbers[id(field)] for field in list_fields(value)]
            if isinstance(value, DataValue):
                records.append((value.constructor, fields))
            else:
                records.append((tuple, fields) if fields else (value, None))
        return _assemble, (records,)

    def __repr__(self) -> str:
        from relay.interp.display import show

        return show(self)


def list_fields(value: Value) -> tuple[Value, ...]:
    return value.fields if isinstance(value, DataValue) else value if isinstance(value, tuple) else ()


def _assemble(records: list[tuple[Any, list[int] | None]]) -> Value:
    values: list[Value] = []
    for head, fields in records:
        parts = [values[number] for number in fields or ()]
        values.append(head if fields is None else tuple(parts) if head is tuple else DataValue(head, *parts))
    return values[-1]


class Reference:
    __slots__ = ("__weakref__", "value")

    def __init__(self, value: Value) -> None:
        self.value = value

    def __repr__(self) -> str:
        from relay.interp.display import show

        return show(self)


class Closure:
    """A function, with the values that it uses from outside."""

    __slots__ = ("captured", "code", "own_register")

    def __init__(self, code: Code) -> None:
        self.code = code
        self.captured: list[Value] = []
        self.own_register: int | None = None
        """Where a function that calls itself finds itself. Capturing itself would keep its tensors alive in a cycle."""


def is_tensor(value: Value) -> bool:
    return hasattr(value, "shape")


def type_of(value: Value, declared: Type) -> Type:
    """`declared`, with the shapes that the tensors of `value` have. Data values and functions are not looked into."""
    if isinstance(value, tuple):
        fields = declared.fields if isinstance(declared, TupleType) else [declared] * len(value)
        return TupleType(map(type_of, value, fields))
    return TensorType(value.shape, dtypes.from_numpy(value.dtype)) if is_tensor(value) else declared


def flatten(value: Value) -> Iterator[Value]:
    """What nested tuples hold, from left to right."""
    if isinstance(value, tuple):
        for field in value:
            yield from flatten(field)
    else:
        yield value


def map_nest(change: Callable[[Any], Any], nest: Any) -> Any:
    """Nested tuples, with `change` applied to what they hold."""
    return tuple([map_nest(change, part) for part in nest]) if type(nest) is tuple else change(nest)


def to_host(value: Value) -> Value:
    """A tensor of any target as a NumPy array, which is no copy if it was one. Any other value stays as it is."""
    if isinstance(value, np.ndarray):
        return np.asarray(value)
    return value.numpy() if hasattr(value, "numpy") else value


def make_read_only(value: Value) -> Value:
    """A view for a user's code, which cannot be written through: other operators and the caller may hold the array."""
    if not is_tensor(value):
        return value
    view = np.asarray(to_host(value)).view()
    view.flags.writeable = False
    return view


def make_immutable(array: Array) -> Array:
    """`array` if its memory is a `bytes` object, which nothing can write to, and otherwise a copy of it in one."""
    owner: object = array
    while (base := getattr(owner, "base", getattr(owner, "obj", None))) is not None:
        owner = base
    return array if type(owner) is bytes else np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def map_tensors(value: Value, change: Callable[[Value], Value]) -> Value:
    """A copy of `value` in which `change` has replaced each tensor, and was applied to each function too."""
    return change(value) if is_tensor(value) else trampoline(_map_part(value, change, {}))


def _map_part(part: Value, change: Callable[[Value], Value], copies: dict[int, Value]) -> Task[Value]:
    if not isinstance(part, tuple | DataValue | Reference):
        return change(part)
    if id(part) not in copies:
        if isinstance(part, Reference):
            copies[id(part)] = Reference(None)  # It may be reached again from its own content.
            copies[id(part)].value = yield _map_part(part.value, change, copies)
        else:
            fields = []
            for field in list_fields(part):
                fields.append(change(field) if is_tensor(field) else (yield _map_part(field, change, copies)))
            copies[id(part)] = tuple(fields) if isinstance(part, tuple) else DataValue(part.constructor, *fields)
    return copies[id(part)]
