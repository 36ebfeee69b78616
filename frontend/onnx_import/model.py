"""A whole model as a module: its inputs, its weights and its results."""

import json
from collections.abc import Collection, Mapping, Sequence
from math import prod
from numbers import Integral
from operator import attrgetter
from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple, cast

from onnx import GraphProto, ModelProto, TensorProto, ValueInfoProto, defs, helper

from relay.frontend.labels import label_operands
from relay.frontend.onnx_import import survey
from relay.frontend.onnx_import.control import Choice
from relay.frontend.onnx_import.files import read_model
from relay.frontend.onnx_import.graphs import Conversion, GraphFrame, GraphOutline, convert_graph
from relay.frontend.onnx_import.reader import decode_text, read_dim_names, read_shape, read_type
from relay.frontend.onnx_import.schemas import find_schema, read_opsets
from relay.frontend.onnx_import.sizes import reset_unknowns
from relay.frontend.onnx_import.values import FIX_SHAPES, Item, ShapedExpr, as_expr, expect, use_folder
from relay.frontend.onnx_types import METADATA_FIELDS, STATE_KEY, to_dtype, to_element_type
from relay.ir.build import pack_values
from relay.ir.dims import ANY, shapes_may_equal
from relay.ir.errors import RelayError, require, suggest_name
from relay.ir.inference import infer_module
from relay.ir.metadata import Metadata, expand_named_sizes, mark_metadata
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, Function, Var
from relay.ir.state import mark_state
from relay.ir.support.memory import pause_collector
from relay.ir.tensor import Tensor
from relay.ir.traversal import post_order
from relay.ir.types import TensorType

_MOST_SETTINGS = 64
"""The most elements that a tensor of axes, sizes or scales has."""
_COUNTS = (TensorProto.INT64, TensorProto.INT32, TensorProto.BOOL)


class ImportOptions(NamedTuple):
    """The arguments of `from_onnx`."""

    shapes: Mapping[str, Sequence[int | None] | int]
    dtype: str | Mapping[str, str]
    opset: int | None
    freeze_params: bool
    check_dtypes: bool
    inputs: Collection[str]
    boundaries: Collection[str]


def convert_model(model: object, options: ImportOptions) -> tuple[IRModule, dict[str, Tensor]]:
    path = Path(model) if isinstance(model, str | PathLike) else None
    proto = read_model(path) if path else getattr(model, "model_proto", model)
    if not isinstance(proto, ModelProto):
        raise RelayError(
            f"the model must be an onnx.ModelProto, a torch.onnx.ONNXProgram or a path, not {type(model).__name__}"
        )
    try:
        require(proto.graph.output, "the model has no graph with outputs: it is not ONNX, or it is cut off")
        require(not isinstance(options.inputs, str), "inputs must be a collection of names, not one string")
        options, optional = options._replace(shapes=_input_shapes(proto.graph, options.shapes)), _optional_inputs(proto)
        try:
            return _convert(proto, path, options, {*optional, *options.inputs})
        except RelayError:
            # A default may give axes, which Relay needs as constants.
            if not (settings := optional and optional.difference(options.inputs) & _settings(proto, options)):
                raise
        return _convert(proto, path, options, {*(optional - settings), *options.inputs})
    except RecursionError:
        raise RelayError(f"{path or 'the model'}: its graphs are nested too deeply") from None
    except RelayError as error:
        raise (type(error)(f"{path}: {error}") if path and not error.span else error) from error.__cause__


def _convert(
    model: ModelProto, path: Path | None, options: ImportOptions, optional: Collection[str]
) -> tuple[IRModule, dict[str, Tensor]]:
    """`optional` has the inputs that stay parameters although they have a default."""
    graph, functions = model.graph, {survey.function_key(function): function for function in model.functions}
    opset = _opset(model, options.opset)
    sizes = survey.check_support(model, opset, functions)
    conversion = Conversion(path, functions, bool(options.shapes), options.check_dtypes, set(options.boundaries), sizes)
    frame = GraphFrame(conversion, GraphOutline(graph), opset)
    with pause_collector(), reset_unknowns(), use_folder(conversion.folder):
        inputs, stored = _inputs(graph, options.shapes, options.dtype), survey.find_initializers(graph)
        defaults = {}
        for info in (info for info in graph.input if info.name in stored and info.name in optional):
            default = frame.read(stored[info.name])
            require(isinstance(default.expr, Constant), f"the sparse default of {info.name!r} is too large to expand")
            inputs[info.name] = Var(info.name, ty := _optional_type(info, default.type, options))
            if ty.dtype == default.dtype and shapes_may_equal(ty.shape, default.type.shape):
                defaults[info.name] = cast(Constant, default.expr)
        others = stored if options.freeze_params else {*inputs, *_settings(model, options)}
        read = {name: frame.read(tensor).expr for name, tensor in stored.items() if name not in others}
        weights = {name: weight for name, weight in read.items() if isinstance(weight, Constant)}
        checks_outputs = options.check_dtypes and isinstance(options.dtype, str)
        function = _function(graph, frame, inputs, weights, checks_outputs=checks_outputs)
        function = mark_metadata(mark_state(function, _state(model, defaults)), _metadata(model, inputs))
        module, values = infer_module(IRModule({"main": function})), defaults | weights
    return module, {var.name_hint: values[var.name_hint].data for var in function.params if var.name_hint in values}


def _opset(model: ModelProto, given: int | None) -> int:
    newest, stated = defs.onnx_opset_version(), read_opsets(model.opset_import)
    require(stated or given, "the model states no opset: it is cut off, or needs opset=")
    require(isinstance(given, Integral | None), f"opset must be an integer, not {given!r}")
    opset = given or stated.get("", newest)
    require(opset <= newest, f"opset {opset} is newer than the installed onnx package, which has {newest}")
    return opset


def _input_shapes(graph: GraphProto, given: Mapping[str, Any]) -> dict[str, Any]:
    require(isinstance(given, Mapping), "shape must map the names of inputs to their shapes")
    inputs = {info.name: (read_shape(info.type), read_dim_names(info.type)) for info in graph.input}
    return expand_named_sizes(given, inputs)


def _inputs(graph: GraphProto, shapes: Mapping[str, Any], dtype: str | Mapping[str, str]) -> dict[str, Var]:
    stored = survey.find_initializers(graph)
    infos = {info.name: info for info in graph.input if info.name not in stored}
    require(isinstance(dtype, str | Mapping), f"dtype must be a string, or map the names of inputs, not {dtype!r}")
    for name in (*shapes, *(() if isinstance(dtype, str) else dtype)):
        if name not in infos and name not in stored:
            dimensions = (each for info in infos.values() for each in read_dim_names(info.type) if each)
            known = [*infos, *dict.fromkeys(dimensions if name in shapes else ())]
            raise RelayError(f"there is no input {name!r}{suggest_name(str(name), known) or f', only {known}'}")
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
    stated = read_shape(ty) if ty.tensor_type.HasField("shape") else None
    if shape is None:
        require(stated is not None, "Relay must know its rank, which the model does not state; " + FIX_SHAPES)
    else:
        require(hasattr(shape, "__len__"), f"{shape!r} is not a shape")
        expect(stated is None or len(stated) == len(shape), f"it has rank {len(stated or ())}, not {len(shape)}")
    sizes = stated or () if shape is None else [ANY if size is None else size for size in shape]
    if not isinstance(dtype, str) and info.name in dtype:
        return TensorType(sizes, dtype[info.name])
    fallback = dtype if isinstance(dtype, str) else "float32"
    return TensorType(sizes, to_dtype(ty.tensor_type.elem_type) if ty.tensor_type.elem_type else fallback)


def _optional_inputs(model: ModelProto) -> set[str]:
    """The inputs that have a default, unless they are just the weights.

    Before IR version 4 every weight had to be listed as an input, and some exporters still list them.
    """
    stored, listed = survey.find_initializers(model.graph), {info.name for info in model.graph.input}
    optional = listed & stored.keys()
    are_weights = len(optional) > len(listed ^ stored.keys()) and any(len(stored[name].dims) > 1 for name in optional)
    return set() if model.ir_version < 4 or are_weights else optional


def _state(model: ModelProto, defaults: Mapping[str, Constant]) -> dict[str, Constant]:
    """The first values of the inputs that an export marked as state."""
    stated = next((entry.value for entry in model.metadata_props if entry.key == STATE_KEY), "[]")
    try:
        return {name: defaults[name] for name in json.loads(stated)}
    except (ValueError, KeyError, TypeError):  # Another tool has changed the model since.
        return {}


def _metadata(model: ModelProto, inputs: Collection[str]) -> Metadata:
    fields = {name: value for name in METADATA_FIELDS if (value := attrgetter(name)(model))}
    props = {entry.key: entry.value for entry in model.metadata_props if entry.key != STATE_KEY}
    # Every graph has a name, so a model that has no more than that says nothing of itself.
    fields = fields if props or len(fields) > 1 else {}
    fields, props = ({decode_text(key): decode_text(value) for key, value in each.items()} for each in (fields, props))
    return Metadata(
        {info.name: read_dim_names(info.type) for info in model.graph.input if info.name in inputs},
        [read_dim_names(info.type) for info in model.graph.output],
        fields,
        props,
        [decode_text(info.name) for info in model.graph.output],
    )


def _optional_type(info: ValueInfoProto, default: TensorType, options: ImportOptions) -> TensorType:
    """A value that is given need not have the default's shape, only the stated one."""
    stated = read_type(info.type)
    shape = stated.shape if stated and shapes_may_equal(stated.shape, default.shape) else default.shape
    complete = helper.make_tensor_value_info(info.name, to_element_type(default.dtype), [None] * default.rank)
    return _input_type(complete, options.shapes.get(info.name, shape), options.dtype)


def _settings(model: ModelProto, options: ImportOptions) -> set[str]:
    """The stored tensors that are a few numbers that say how to compute, and so are no weights."""
    opset, read_as_setting = _opset(model, options.opset), set[str]()
    for node in survey.walk_nodes(model.graph):
        if not node.domain and (schema := find_schema(node.op_type, opset)) and schema.inputs:
            read_as_setting.update(name for at, name in enumerate(node.input) if schema.input(at).is_setting)
    settings = set()
    for name, tensor in survey.find_initializers(model.graph).items():
        is_count = isinstance(tensor, TensorProto) and tensor.data_type in _COUNTS
        if (name in read_as_setting or is_count or not tensor.dims) and prod(tensor.dims) <= _MOST_SETTINGS:
            settings.add(name)
    return settings


def _function(
    graph: GraphProto,
    frame: GraphFrame,
    inputs: dict[str, Var],
    weights: Mapping[str, Constant],
    *,
    checks_outputs: bool,
) -> Function:
    parameters = {name: Var(name, weight.known_type) for name, weight in weights.items()}
    scope: dict[str, Item] = {name: ShapedExpr(var) for name, var in (inputs | parameters).items()}
    results = convert_graph(graph, frame, scope)
    if isinstance(results, Choice):
        problem = "If: Relay must know the ranks of the model's results, but they depend on this condition"
        raise RelayError(f"{problem}; {FIX_SHAPES}", results.condition.expr.span)
    for info, result in zip(graph.output, results):
        if checks_outputs and isinstance(result, ShapedExpr) and (stated := info.type.tensor_type.elem_type):
            dtype = to_dtype(stated)
            expect(result.dtype == dtype, f"the output {info.name!r} is stated as {dtype}, but is {result.dtype}")
    body = pack_values(list(map(as_expr, results)))
    label_operands(order := post_order(body))
    used = set(order)
    return Function([*inputs.values(), *(var for var in parameters.values() if var in used)], body)
