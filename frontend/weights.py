"""The weights that go out with a program, checked against the parameters that they are for."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from relay.interp.inputs import check_tensor, convert_input
from relay.ir import dtypes
from relay.ir.analysis.weights import as_printed, recover_unprinted_names
from relay.ir.build import tuple_of
from relay.ir.errors import RelayError, RelayTypeError, require
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, Expr, OmittedConstant
from relay.ir.tensor import Array
from relay.ir.traversal import post_order
from relay.ir.types import TensorType, TupleType, Type


def wrap_as_constant(array: Array) -> Constant:
    """A constant that shares the memory of `array` if it can, since weights are large."""
    ty = TensorType(array.shape, dtypes.from_numpy(array.dtype))
    flat = np.ascontiguousarray(array, dtypes.to_numpy(ty.dtype)).reshape(-1)
    return Constant.from_bytes(ty, flat.view(np.uint8).data.toreadonly())


def match_weights(module: IRModule, params: Mapping[str, Any]) -> dict[Expr, Expr]:
    """A constant, or a tuple of them, for each parameter of @main and each omitted constant that `params` names."""
    require(isinstance(params, Mapping), f"params must map names to values, and cannot be a {type(params).__name__}")
    if not params:
        return {}
    main, functions = module["main"], module.functions.values()
    params = as_printed(params, recover_unprinted_names(main, functions))
    names: dict[Expr, str] = {param: param.name_hint for param in main.params}
    names |= {node: str(node.reference) for node in post_order(*functions) if isinstance(node, OmittedConstant)}
    return {node: _weight(params[name], node.known_type, name, node) for node, name in names.items() if name in params}


def _weight(given: Any, ty: Type | None, name: str, node: Expr) -> Expr:
    if isinstance(ty, TupleType) and isinstance(given, tuple | list) and len(given) == len(ty.fields):
        return tuple_of(_weight(field, part, name, node) for field, part in zip(given, ty.fields))
    try:
        array = convert_input(given, ty)
        return wrap_as_constant(array if ty is None else check_tensor(array, ty))
    except RelayError as error:
        problem = f"the value of {name} must be {ty or 'a tensor'}, but {error.message}"
        raise RelayTypeError(problem, node.span) from None
