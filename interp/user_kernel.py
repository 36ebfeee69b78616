"""What stands between the interpreter and a kernel that a user registered."""

from collections.abc import Callable
from typing import Any

import numpy as np

from relay.interp.values import make_read_only, map_tensors, type_of
from relay.ir import dims, dtypes
from relay.ir.attrs import Attrs
from relay.ir.builders import require_declaration
from relay.ir.errors import RelayError, require
from relay.ir.op import Op
from relay.ir.tensor import Array
from relay.ir.types import IncompleteType, Type, tensors_in


def guard_kernel(name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """`kernel`, refusing results whose types are not the rule's: what follows them trusts the rule."""
    declaration = require_declaration(Op.get(name))

    def run(*inputs: Any, **attrs: Any) -> Any:
        try:
            result = _map_arrays(kernel(*map_tensors(inputs, make_read_only), **attrs), np.asarray)
        except TypeError as error:  # NumPy has no loop for the dtypes, or the parameters are not the rule's.
            raise RelayError(str(error)) from error
        promised = declaration.result_type([type_of(each, IncompleteType()) for each in inputs], Attrs(attrs))
        actual = type_of(result, IncompleteType())
        require(_alike(promised, actual), f"the kernel gives {actual}, not {promised}")
        declared_dtypes = (tensor.dtype for tensor in tensors_in(promised))
        return _map_arrays(result, lambda array: _copy_exactly(array, next(declared_dtypes)))

    return run


def _alike(left: Type, right: Type) -> bool:
    """Whether two tensors, or tuples of them, can have the same shapes."""
    shapes = [[tensor.shape for tensor in tensors_in(ty)] for ty in (left, right)]
    return type(left) is type(right) and len(shapes[0]) == len(shapes[1]) and all(map(dims.shapes_may_equal, *shapes))


def _map_arrays(result: Any, change: Callable[[Any], Array]) -> Any:
    return tuple(_map_arrays(field, change) for field in result) if isinstance(result, tuple) else change(result)


def _copy_exactly(array: Array, dtype: str) -> Array:
    """A copy, since the kernel may use its buffer again."""
    copy = array.astype(dtypes.to_numpy(dtype))
    if copy.dtype != array.dtype:
        # The way back shows lost digits, and the signs show an integer that wrapped.
        back = copy.astype(array.dtype)
        is_kept = ((back == array) | ((back != back) & (array != array))) & ((copy < 0) == (array < 0))
        if not is_kept.all():
            lost = array[~is_kept].flat[0]
            raise RelayError(f"the kernel gives {array.dtype}, not {dtype}, and {lost} does not convert exactly")
    return copy
