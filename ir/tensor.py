"""The tensor that users get back."""

from typing import Any, Self, TypeAlias

import numpy as np

Array: TypeAlias = np.ndarray[Any, np.dtype[Any]]


class Tensor(np.ndarray[Any, np.dtype[Any]]):
    """A NumPy array that also answers to TVM's `numpy()` and `asnumpy()`."""

    def numpy(self) -> Array:
        """A copy, as in TVM. `np.asarray` gives a view."""
        return self.view(np.ndarray).copy()

    asnumpy = numpy

    def copyfrom(self, source_array: Any) -> Self:
        if np.shape(source_array) != self.shape:
            raise ValueError(f"an array of shape {np.shape(source_array)} cannot fill one of {self.shape}")
        self[...] = source_array
        return self

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False, /) -> Any:
        # What NumPy computes from a result is an ordinary array or scalar.
        return array[()] if return_scalar else array.view(np.ndarray)
