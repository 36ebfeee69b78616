"""The inputs, weights and outputs of the model that @main becomes."""

from collections.abc import Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

from relay.frontend.onnx_export.evaluation import Evaluator, locate_refusals
from relay.frontend.onnx_export.graph import OnnxGraph, Wire
from relay.frontend.onnx_export.values import (
    TracedValue,
    as_expr,
    as_value,
    holds_only_tensors,
    list_leaves,
    refine_value,
)
from relay.frontend.weights import match_weights
from relay.ir.errors import RelayError, require
from relay.ir.metadata import Metadata, find_metadata
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, Expr
from relay.ir.state import find_state
from relay.ir.traversal import post_order
from relay.ir.types import TensorType, TupleType, Type, tensors_in


class ExportedGraph(NamedTuple):
    graph: OnnxGraph
    names: dict[Expr, str]
    """The names that tensors should have. Two may want the same."""
    state: dict[Wire, Constant]
    """The inputs that are state, with their first values."""
    metadata: Metadata


def main_graph(module: IRModule, params: Mapping[str, Any]) -> ExportedGraph:
    """`module` has its types."""
    main, graph = module["main"], OnnxGraph("main")
    evaluator = Evaluator(module, graph)
    names = evaluator.names

    weights = {node: as_value(weight) for node, weight in match_weights(module, params).items()}
    nodes = post_order(*module.functions.values(), *map(as_expr, weights.values()))
    evaluator.folder.add_stored(sum(len(node.raw) for node in nodes if isinstance(node, Constant)))
    first_values = {param: weights.pop(param, first) for param, first in find_state(main).items()}
    args = []
    for param in main.params:
        with locate_refusals(f"the parameter %{param.name_hint}", param.span or main.span):
            args.append(weights[param] if param in weights else _input(graph, param.checked_type))
        _name(args[-1], param.name_hint, names)
    evaluator.omitted = weights
    result = evaluator.run(evaluator.find_global("main"), args)
    with locate_refusals("@main", main.span):
        tensors = list_leaves(result)
        require(tensors and holds_only_tensors(result), f"its result must be one or more tensors, not {main.ret_type}")
        graph.close(list(map(refine_value, tensors, tensors_in(main.checked_type.ret_type))))
    metadata = find_metadata(main)
    for number, (wire, stated) in enumerate(zip_longest(graph.outputs, metadata.result_names)):
        names[wire.origin] = stated or names.get(wire.origin, f"out{number}")
    inputs = dict(zip(main.params, args))
    return ExportedGraph(graph, names, {inputs[param]: first for param, first in first_values.items()}, metadata)


def _input(graph: OnnxGraph, ty: Type) -> TracedValue:
    if isinstance(ty, TupleType):
        return tuple(_input(graph, field) for field in ty.fields)
    if not isinstance(ty, TensorType):
        raise RelayError(f"an input must be a tensor or a tuple of them, not {ty}")
    return graph.add_input(ty)


def _name(value: TracedValue, name: str, names: dict[Expr, str]) -> None:
    if isinstance(value, tuple):
        for index, field in enumerate(value):
            _name(field, f"{name}.{index}", names)
    else:
        names[value] = name
