"""A whole model as a module: its inputs, its weights and its results."""

from collections.abc import Mapping, Sequence
from math import prod
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

from onnx import GraphProto, ModelProto, ValueInfoProto, defs

from relay.frontend.labels import label_operands
from relay.frontend.onnx_import import survey
from relay.frontend.onnx_import.control import Choice
from relay.frontend.onnx_import.files import read_model
from relay.frontend.onnx_import.graphs import Conversion, Frame, convert_graph
from relay.frontend.onnx_import.reading import read_tensor, stated_shape
from relay.frontend.onnx_import.schemas import schema_of, versions
from relay.frontend.onnx_import.sizes import fresh_unknowns
from relay.frontend.onnx_import.values import Item, Value, as_expr, expect
from relay.frontend.onnx_types import to_dtype
from relay.ir.build import packed
from relay.ir.dims import ANY
from relay.ir.errors import RelayError, require, suggestion
from relay.ir.inference import infer_module
from relay.ir.memory import collector_paused
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, Function, Var
from relay.ir.tensor import Tensor
from relay.ir.traversal import post_order
from relay.ir.types import TensorType

_MOST_SETTINGS = 64
"""The most elements that a tensor of axes, sizes or scales has."""


def convert_model(
    model: ModelProto | str | PathLike[str],
    shapes: Mapping[str, Sequence[int | None]],
    dtype: str | Mapping[str, str],
    opset: int | None,
    freeze_params: bool,
    check_dtypes: bool,
) -> tuple[IRModule, dict[str, Tensor]]:
    path = Path(model) if isinstance(model, str | PathLike) else None
    proto = read_model(path) if path else model
    if not isinstance(proto, ModelProto):
        raise RelayError(f"the model must be an onnx.ModelProto or a path, not {type(model).__name__}")
    try:
        with collector_paused(), fresh_unknowns():
            require(proto.graph.output, "the model has no graph with outputs: it is not ONNX, or it is cut off")
            functions = {survey.function_key(function): function for function in proto.functions}
            frame = Frame(Conversion(path, functions, bool(shapes), check_dtypes), proto.graph, _opset(proto, opset))
            survey.check_support(proto, frame.opset, functions)
            inputs = _inputs(proto.graph, shapes, dtype)
            weights = {} if freeze_params else _weights(proto.graph, frame)
            function = _function(
                proto.graph, frame, inputs, weights, checks_outputs=check_dtypes and isinstance(dtype, str)
            )
            module = infer_module(IRModule({"main": function}))
    except RecursionError:
        raise RelayError(f"{path or 'the model'}: its graphs are nested too deeply") from None
    except RelayError as error:
        raise (type(error)(f"{path}: {error}") if path and not error.span else error) from None
    return module, {var.name_hint: weights[var.name_hint].data for var in function.params[len(inputs) :]}


def _opset(model: ModelProto, given: int | None) -> int:
    newest, stated = defs.onnx_opset_version(), versions(model.opset_import)
    require(stated or given, "the model states no opset: it is cut off, or needs opset=")
    require(isinstance(given, Integral | None), f"opset must be an integer, not {given!r}")
    opset = given or stated.get("", newest)
    require(opset <= newest, f"opset {opset} is newer than the installed onnx package, which has {newest}")
    return opset


def _inputs(graph: GraphProto, shapes: Mapping[str, Any], dtype: str | Mapping[str, str]) -> dict[str, Var]:
    stored = survey.stored_tensors(graph)
    infos = {info.name: info for info in graph.input if info.name not in stored}
    require(isinstance(shapes, Mapping), "shape must map the names of inputs to their shapes")
    require(isinstance(dtype, str | Mapping), f"dtype must be a string, or map the names of inputs, not {dtype!r}")
    for name in (*shapes, *(() if isinstance(dtype, str) else dtype)):
        if name not in infos and name not in stored:
            raise RelayError(f"there is no input {name!r}{suggestion(str(name), infos) or f', only {list(infos)}'}")
    variables = {}
    for position, (name, info) in enumerate(infos.items()):
        try:
            variables[name] = Var(name or f"input_{position}", _input_type(info, shapes.get(name), dtype))
        except RelayError as error:
            raise RelayError(f"the input {name!r}: {error}") from None
    return variables


def _input_type(info: ValueInfoProto, shape: Any, dtype: str | Mapping[str, str]) -> TensorType:
    ty = info.type.optional_type.elem_type if info.type.HasField("optional_type") else info.type
    kind = ty.WhichOneof("value") or "tensor_type"
    require(kind == "tensor_type", f"it must be a tensor, not a {kind.removesuffix('_type')}")
    stated = stated_shape(ty) if ty.tensor_type.HasField("shape") else None
    if shape is None:
        require(stated is not None, "Relay must know its rank, which the model does not state; give shape=")
    else:
        require(hasattr(shape, "__len__"), f"{shape!r} is not a shape")
        expect(stated is None or len(stated) == len(shape), f"it has rank {len(stated or ())}, not {len(shape)}")
    sizes = stated or () if shape is None else [ANY if size is None else size for size in shape]
    if not isinstance(dtype, str) and info.name in dtype:
        return TensorType(sizes, dtype[info.name])
    fallback = dtype if isinstance(dtype, str) else "float32"
    return TensorType(sizes, to_dtype(ty.tensor_type.elem_type) if ty.tensor_type.elem_type else fallback)


def _weights(graph: GraphProto, frame: Frame) -> dict[str, Constant]:
    """The stored tensors, but for the few numbers that say how to compute, which Relay needs as constants."""
    settings: set[str] = set()
    for node in survey.nested_nodes(graph):
        if not node.domain and (schema := schema_of(node.op_type, frame.opset)) and schema.inputs:
            settings.update(name for position, name in enumerate(node.input) if schema.input(position).is_setting)
    weights = {}
    for name, tensor in survey.stored_tensors(graph).items():
        weight = read_tensor(tensor, frame.conversion.path)
        is_setting = name in settings or weight.known_type.dtype in ("int64", "int32", "bool") or not tensor.dims
        if not is_setting or prod(tensor.dims) > _MOST_SETTINGS:
            weights[name] = weight
    return weights


def _function(
    graph: GraphProto, frame: Frame, inputs: dict[str, Var], weights: Mapping[str, Constant], *, checks_outputs: bool
) -> Function:
    parameters = {name: Var(name, weight.known_type) for name, weight in weights.items()}
    scope: dict[str, Item] = {name: Value(var) for name, var in (inputs | parameters).items()}
    results = convert_graph(graph, frame, scope)
    if isinstance(results, Choice):
        problem = "If: Relay must know the ranks of the model's results, but they depend on this condition"
        raise RelayError(f"{problem}; shape= may fix it", results.condition.expr.span)
    for info, result in zip(graph.output, results):
        if checks_outputs and isinstance(result, Value) and (stated := info.type.tensor_type.elem_type):
            dtype = to_dtype(stated)
            expect(result.dtype == dtype, f"the output {info.name!r} is stated as {dtype}, but is {result.dtype}")
    body = packed(list(map(as_expr, results)))
    label_operands(order := post_order(body))
    used = set(order)
    return Function([*inputs.values(), *(var for var in parameters.values() if var in used)], body)
