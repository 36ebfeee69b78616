"""The inputs, weights and outputs of the model that @main becomes."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from relay.frontend.onnx_export.evaluation import Evaluator, refusing
from relay.frontend.onnx_export.graph import Graph, Tensor, Wire
from relay.frontend.onnx_export.values import Value, as_expr, as_value, holds_only_tensors, leaves, narrowed
from relay.frontend.weights import weights_of
from relay.ir.errors import RelayError, require
from relay.ir.module import IRModule
from relay.ir.nodes import Constant
from relay.ir.state import find_state
from relay.ir.traversal import post_order
from relay.ir.types import TensorType, TupleType, Type, tensors_in


class Exported(NamedTuple):
    graph: Graph
    names: dict[Tensor, str]
    """The names that tensors should have. Two may want the same."""
    state: dict[Wire, Constant]
    """The inputs that are state, with their first values."""


def main_graph(module: IRModule, params: Mapping[str, Any]) -> Exported:
    """`module` has its types."""
    main, graph = module["main"], Graph("main")
    evaluator = Evaluator(module, graph)
    names = evaluator.names

    weights = {node: as_value(weight) for node, weight in weights_of(module, params).items()}
    nodes = post_order(*module.functions.values(), *map(as_expr, weights.values()))
    evaluator.folder.add_stored(sum(len(node.raw) for node in nodes if isinstance(node, Constant)))
    first_values = {param: weights.pop(param, first) for param, first in find_state(main).items()}
    args = []
    for param in main.params:
        with refusing(f"the parameter %{param.name_hint}", param.span or main.span):
            args.append(weights[param] if param in weights else _input(graph, param.checked_type))
        _name(args[-1], param.name_hint, names)
    evaluator.omitted = weights
    result = evaluator.run(evaluator.find_global("main"), args)
    with refusing("@main", main.span):
        tensors = leaves(result)
        require(tensors and holds_only_tensors(result), f"its result must be one or more tensors, not {main.ret_type}")
        graph.close(list(map(narrowed, tensors, tensors_in(main.checked_type.ret_type))))
    for number, wire in enumerate(graph.outputs):
        names.setdefault(wire.origin, f"out{number}")
    inputs = dict(zip(main.params, args))
    return Exported(graph, names, {inputs[param]: first for param, first in first_values.items()})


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
