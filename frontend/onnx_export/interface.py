"""The inputs, weights and outputs of the model that @main becomes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from relay.frontend.onnx_export.evaluation import Evaluator, refusing
from relay.frontend.onnx_export.graph import Graph, Tensor
from relay.frontend.onnx_export.values import Value, constant_view, holds_only_tensors, leaves, narrowed
from relay.ir import dims, dtypes
from relay.ir.errors import RelayError, RelayTypeError, require
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, OmittedConstant, Var
from relay.ir.traversal import post_order
from relay.ir.types import TensorType, TupleType, Type, tensors_in


class Exported(NamedTuple):
    graph: Graph
    names: dict[Tensor, str]
    """The names that tensors should have. Two may want the same."""


def main_graph(module: IRModule, params: Mapping[str, Any]) -> Exported:
    """`module` has its types."""
    main, graph = module["main"], Graph("main")
    evaluator = Evaluator(module, graph)
    names = evaluator.translator.names

    def bound(node: Var | OmittedConstant, name: str) -> Value:
        if name in params:
            value = _weight(params[name], node.checked_type, name, node)
        else:
            with refusing(f"the parameter %{name}", node.span or main.span):
                value = _input(graph, node.checked_type)
        _name(value, name, names)
        return value

    args = [bound(param, param.name_hint) for param in main.params]
    for node in post_order(*module.functions.values()) if params else ():
        if isinstance(node, OmittedConstant) and (name := str(node.reference)) in params:
            evaluator.omitted[name] = bound(node, name)
    result = evaluator.run(evaluator.global_function("main"), args)
    with refusing("@main", main.span):
        tensors = leaves(result)
        require(tensors and holds_only_tensors(result), f"its result must be one or more tensors, not {main.ret_type}")
        graph.close(list(map(narrowed, tensors, tensors_in(main.checked_type.ret_type))))
    for number, wire in enumerate(graph.outputs):
        names.setdefault(wire.origin, f"out{number}")
    return Exported(graph, names)


def _input(graph: Graph, ty: Type) -> Value:
    if isinstance(ty, TupleType):
        return tuple(_input(graph, field) for field in ty.fields)
    if not isinstance(ty, TensorType):
        raise RelayError(f"an input must be a tensor or a tuple of them, not {ty}")
    return graph.add_input(ty)


def _name(value: Value, name: str, names: dict[Tensor, str]) -> None:
    if isinstance(value, tuple):
        for index, field in enumerate(value):
            _name(field, f"{name}.{index}", names)
    else:
        names[value] = name


def _weight(given: Any, ty: Type, name: str, node: Var | OmittedConstant) -> Value:
    if isinstance(ty, TupleType) and isinstance(given, tuple | list) and len(given) == len(ty.fields):
        return tuple(_weight(field, part, name, node) for field, part in zip(given, ty.fields))
    found = f"a {type(given).__name__}"
    if isinstance(ty, TensorType) and (array := _array(given, ty.dtype)) is not None:
        if dtypes.lookup(array.dtype.name) == ty.dtype and dims.shapes_may_equal(array.shape, ty.shape):
            return constant_view(array)
        found = f"Tensor[{dims.show(array.shape)}, {array.dtype.name}]"
    raise RelayTypeError(f"the value of {name} must be {ty}, but is {found}", node.span)


def _array(given: Any, dtype: str) -> Any:
    if isinstance(given, Constant):
        return given.array
    if hasattr(given, "numpy") or hasattr(given, "__array__"):
        return np.asarray(given.numpy() if hasattr(given, "numpy") else given)
    # Python's numbers and lists have no dtype of their own, so they take the parameter's if that loses nothing.
    try:
        array = np.array(given, dtypes.to_numpy(dtype))
    except (OverflowError, TypeError, ValueError):
        return None
    return array if given is not None and (dtypes.is_float(dtype) or np.array_equal(array, given)) else None
