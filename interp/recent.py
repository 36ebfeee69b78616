"""A cache of bounded size."""

from collections.abc import Callable, Hashable
from typing import Generic, TypeVar

Key = TypeVar("Key", bound=Hashable)
Value = TypeVar("Value")


class Recent(Generic[Key, Value]):
    """Keeps the values that were last asked for."""

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._values: dict[Key, Value] = {}

    def get(self, key: Key, make: Callable[[], Value]) -> Value:
        value = self._values.pop(key, None)
        if value is None:
            for oldest in list(self._values)[: 1 - self._capacity]:
                self._values.pop(oldest, None)
            value = make()
        self._values[key] = value
        return value

    def clear(self) -> None:
        self._values.clear()
