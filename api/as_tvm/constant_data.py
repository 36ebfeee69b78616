"""The data of a constant, of which code written for TVM asks `"int" in data.dtype`."""

from typing import Any

import numpy as np

from relay.ir.tensor import Tensor


class DTypeName(str):
    """A dtype that is a string, as in TVM, and still compares as NumPy's does and has its attributes."""

    __slots__ = ()
    __hash__ = str.__hash__
    _is_numeric = True  # `numpy.testing` asks this of a dtype's class.

    def __eq__(self, other: object) -> bool:
        return str(self) == other or (not isinstance(other, str) and np.dtype(str(self)) == other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(np.dtype(str(self)), name)


class NamedDTypeTensor(Tensor):
    @property
    def dtype(self) -> Any:
        return DTypeName(self.view(np.ndarray).dtype.name)

    def __repr__(self) -> str:
        return repr(self.view(Tensor))  # NumPy reads private attributes of the dtype's class.

    def view(self, *args: Any, **kwargs: Any) -> Any:
        # NumPy would assign to the view's `dtype`.
        return super().view(np.ndarray).view(*args, **kwargs)
