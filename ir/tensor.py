"""The tensor that users get back."""

from typing import Any, Self, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


class Tensor(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array that also answers to TVM's `numpy()` and `asnumpy()`."""

    def numpy(self) -> Array:
        return self.view(np.ndarray)

    asnumpy = numpy

    def copyfrom(self, source_array: Any) -> Self:
        if np.shape(source_array) != self.shape:
            raise ValueError(f"an array of shape {np.shape(source_array)} cannot fill one of {self.shape}")
        self[...] = source_array
        return self

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        # What NumPy computes from a result is an ordinary array or scalar.
        return array[()] if return_scalar else array.view(np.ndarray)


class DTypeName(str):
    """A dtype that is a string, as in TVM, and still compares as NumPy's does and has its attributes."""

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return str(self) == other or (not isinstance(other, str) and np.dtype(str(self)) == other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.dtype(str(self)), name)


class NamedDTypeTensor(Tensor):
    """The data of a constant, of which toolchains ask `"int" in data.dtype`."""

    @property
    def dtype(self) -> Any:
        held = self.numpy().dtype
        return DTypeName(held.name) if (held.kind in "biuf" and held.isnative) or held.isbuiltin == 2 else held

    def view(self, *args: Any, **kwargs: Any) -> Any:
        # NumPy would assign to the view's `dtype`.
        return super().view(np.ndarray).view(*args, **kwargs)
