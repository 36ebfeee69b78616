"""Lets a kernel keep what it derives from a weight, such as a copy in the dtype and the layout that BLAS wants."""

from collections.abc import Callable, Hashable
from typing import Any
from weakref import finalize

import numpy as np

from relay.ir.tensor import Array

_SMALL = 1 << 10
"""Elements in an array of which it is as quick to derive something again."""
_MOST_KEPT = 8
"""How many times over a weight may be derived from, since a program may take ever new slices of it."""
_SEEN_ONCE = object()


class _Derived(dict[Hashable, Any]):
    elements = 0
    is_reused = False
    """Whether the weight is itself kept for being used again."""


_derived: dict[int, _Derived] = {}
"""By the id of the array that owns a weight's memory."""


def _owner(array: Array) -> Array:
    while isinstance(array.base, np.ndarray):
        array = array.base
    return array


def remember(weight: Array) -> None:
    """Promises that the memory of `weight` will never change."""
    if weight.size > _SMALL and id(owner := _owner(weight)) not in _derived:
        _derived[id(owner)] = _Derived()
        finalize(owner, _derived.pop, id(owner), None)


def cache_per_weight(derive: Callable[..., Any], array: Array, *args: Hashable, optional: bool = False) -> Any:
    """`derive(array, *args)`, which for a weight or a view of one is kept from the second time on.

    A model that is run only once then holds no copies. What is `optional` is worth deriving only to be kept, and until
    then `array` stands for it.
    """
    kept = _derived.get(id(owner := _owner(array))) if array.size > _SMALL else None
    if kept is not None:
        key = (derive, args, array.__array_interface__["data"][0], array.shape, array.strides, array.dtype)
        if key not in kept and kept.elements < _MOST_KEPT * owner.size:
            kept[key] = _SEEN_ONCE
            kept.elements += array.size
            is_wanted = kept.is_reused
        else:
            is_wanted = key in kept
        if is_wanted:
            return _keep_result(kept, key, derive(array, *args), owner) if kept[key] is _SEEN_ONCE else kept[key]
    return array if optional else derive(array, *args)


def _keep_result(kept: _Derived, key: Hashable, result: Any, owner: Array) -> Any:
    if isinstance(result, np.ndarray):
        if _owner(result) is owner:
            return result  # Keeping a view would keep its owner alive for ever.
        remember(result)
        _derived.get(id(_owner(result)), _Derived()).is_reused = True
    kept[key] = result
    return result
