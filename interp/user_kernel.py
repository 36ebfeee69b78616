"""What stands between the interpreter and a kernel that a user registered."""

from collections.abc import Callable
from typing import Any

import numpy as np

from relay.interp.values import lent, map_tensors, type_of
from relay.ir import dims
from relay.ir.attrs import Attrs
from relay.ir.errors import require
from relay.ir.making import declared
from relay.ir.op import Op
from relay.ir.types import IncompleteType, Type, tensors_in


def guarded(name: str, kernel: Callable[..., Any]) -> Callable[..., Any]:
    """`kernel`, refusing results whose shapes are not the rule's: what follows them trusts the rule."""
    declaration = declared(Op.get(name))

    def run(*inputs: Any, **attrs: Any) -> Any:
        result = _as_arrays(kernel(*map_tensors(inputs, lent), **attrs))
        promised = declaration.result_type([type_of(each, IncompleteType()) for each in inputs], Attrs(attrs))
        actual = type_of(result, IncompleteType())
        require(_alike(promised, actual), f"the kernel gives {actual}, not {promised}")
        return result

    return run


def _alike(left: Type, right: Type) -> bool:
    """Whether two tensors, or tuples of them, can have the same shapes."""
    shapes = [[tensor.shape for tensor in tensors_in(ty)] for ty in (left, right)]
    return type(left) is type(right) and len(shapes[0]) == len(shapes[1]) and all(map(dims.shapes_may_equal, *shapes))


def _as_arrays(result: Any) -> Any:
    return tuple(map(_as_arrays, result)) if isinstance(result, tuple) else np.asarray(result)
