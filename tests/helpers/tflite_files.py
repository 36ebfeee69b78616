"""Writes small TFLite files, and runs them here, in TFLite Micro and in LiteRT."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
import pytest
import tflite
from flatbuffers import flexbuffers

import relay


class Table(NamedTuple):
    kind: str
    fields: dict[str, Any]


def table(kind, /, **fields):
    return Table(kind, fields)


@dataclass(eq=False)
class Tensor:
    shape: Any
    dtype: str = "float32"
    scale: Any = None
    zero_point: Any = 0
    axis: int = 0
    data: Any = None
    name: str = ""
    extra: dict[str, Any] = field(default_factory=dict)
    """Further fields of the schema's table."""
    within: Any = None
    """For an input, the range of its random values."""
    blocks: Any = None
    """For a weight that is quantized in blocks, the tensor of its scales."""


def example(shape, signature, dtype="float32"):
    """A tensor whose shape is only an example where `signature` has -1."""
    return Tensor(shape, dtype, extra={"shape_signature": np.int32(signature)})


def packed(values, dtype, scale=None, **fields):
    """A constant of 2 or 4 bits."""
    values, bits = np.asarray(values), int(dtype[-1])
    digits = np.unpackbits(values.astype(np.uint8).reshape(-1, 1), axis=1, count=bits, bitorder="little")
    return Tensor(values.shape, dtype, scale, data=np.packbits(digits, bitorder="little"), **fields)


def constant(values, dtype="int32", scale=None, zero_point=0, axis=0):
    data = np.asarray(values).astype(dtype)
    return Tensor(data.shape, dtype, scale, zero_point, axis, data)


class Layer:
    """`options` names the operator's table of options, less `Options`. A name not in capitals is a custom one's."""

    def __init__(self, name, inputs, outputs, options=None, /, **fields):
        self.name, self.inputs = name, list(inputs)
        self.outputs = [outputs] if isinstance(outputs, Tensor) else list(outputs)
        self.options = options and table(f"{options}Options", **fields)
        self.custom_options = flexbuffers.Dumps(fields) if fields and not options else None


class Graph:
    """Its inputs are by default the tensors that nothing gives a value, and its outputs those of its last layer."""

    def __init__(self, *layers, inputs=None, outputs=None):
        made = {each for layer in layers for each in layer.outputs}
        used = dict.fromkeys(each for layer in layers for each in layer.inputs if each)
        free = [each for each in used if each not in made and each.data is None and "is_variable" not in each.extra]
        self.layers, self.inputs = layers, free if inputs is None else inputs
        self.outputs = layers[-1].outputs if outputs is None else outputs


_NEWER_DTYPES = {"int2": 19, "uint4": 20, "e4m3_float8": 21, "e5m2_float8": 22}


def _written(builder, value):
    if isinstance(value, dict):  # A table of integers that is newer than the package, by the positions of its fields.
        builder.StartObject(max(value) + 1)
        for position, each in value.items():
            builder.PrependInt32Slot(position, each, 0)
        return builder.EndObject()
    if isinstance(value, Table):
        fields = {name: _written(builder, each) for name, each in value.fields.items() if each is not None}
        getattr(tflite, f"{value.kind}Start")(builder)
        for name, each in fields.items():
            getattr(tflite, f"{value.kind}Add{name.title().replace('_', '')}")(builder, each)
        return getattr(tflite, f"{value.kind}End")(builder)
    if isinstance(value, list):
        offsets = [_written(builder, each) for each in value]
        builder.StartVector(4, len(offsets), 4)
        for offset in reversed(offsets):
            builder.PrependUOffsetTRelative(offset)
        return builder.EndVector()
    if isinstance(value, np.ndarray):
        builder.Prep(16, value.nbytes)
        return builder.CreateNumpyVector(value)
    return builder.CreateString(value) if isinstance(value, str) else value


def _tensor(tensor, buffers, positions):
    quantization = None
    if tensor.scale is not None:
        scales = np.array(tensor.scale, np.float32, ndmin=1)
        zero_points = np.full(len(scales), tensor.zero_point, np.int64)
        quantization = table(
            "QuantizationParameters", scale=scales, zero_point=zero_points, quantized_dimension=tensor.axis
        )
    if tensor.blocks:
        details = {0: positions[tensor.blocks], 1: -1, 2: int(np.prod(tensor.shape)) // tensor.blocks.data.size}
        quantization = table("QuantizationParameters", details_type=2, details=details)
    if tensor.data is not None:
        buffers.append(table("Buffer", data=np.frombuffer(tensor.data.tobytes(), np.uint8)))
    fields = {
        "shape": np.array(tensor.shape, np.int32),
        "type": _NEWER_DTYPES.get(tensor.dtype) or getattr(tflite.TensorType, tensor.dtype.upper()),
        "buffer": 0 if tensor.data is None else len(buffers) - 1,
    }
    return table("Tensor", name=tensor.name, quantization=quantization, **fields | tensor.extra)


def _subgraph(graph, codes, buffers):
    positions = {}

    def indices(tensors):
        return np.array([positions.setdefault(each, len(positions)) if each else -1 for each in tensors], np.int32)

    def operator(layer):
        fields = {"inputs": indices(layer.inputs), "outputs": indices(layer.outputs)}
        if layer.custom_options:
            fields["custom_options"] = np.frombuffer(layer.custom_options, np.uint8)
        if layer.options:
            more = "" if hasattr(tflite.BuiltinOptions, layer.options.kind) else "2"
            kind = getattr(getattr(tflite, f"BuiltinOptions{more}"), layer.options.kind)
            fields |= {f"builtin_options{more}_type": kind, f"builtin_options{more}": layer.options}
        return table("Operator", opcode_index=codes.setdefault(layer.name, len(codes)), **fields)

    inputs, operators, outputs = indices(graph.inputs), list(map(operator, graph.layers)), indices(graph.outputs)
    indices([each.blocks for each in positions])
    tensors = [_tensor(each, buffers, positions) for each in positions]
    return table("SubGraph", tensors=tensors, inputs=inputs, outputs=outputs, operators=operators)


def _code(name, left_out):
    code = getattr(tflite.BuiltinOperator, name if name.isupper() else "CUSTOM")
    custom = None if name.isupper() else name
    fields = {"deprecated_builtin_code": min(code, 127), "builtin_code": code, "custom_code": custom, left_out: None}
    return table("OperatorCode", version=2 if name == "BROADCAST_TO" else 1, **fields)  # LiteRT has retired its first.


def file_of(*graphs, signatures=None, left_out="", **fields):
    """`signatures` gives the subgraph of each key. `left_out` is a field that the operators' codes do without."""
    codes, buffers, builder = {}, [table("Buffer")], flatbuffers.Builder()
    subgraphs = [_subgraph(graph, codes, buffers) for graph in graphs]
    codes = [_code(name, left_out) for name in codes]
    if signatures:
        entries = signatures.items()
        fields["signature_defs"] = [table("SignatureDef", signature_key=key, subgraph_index=n) for key, n in entries]
    model = table("Model", version=3, operator_codes=codes, subgraphs=subgraphs, buffers=buffers, **fields)
    builder.Finish(_written(builder, model), b"TFL3")
    return bytes(builder.Output())


def random_value(random, tensor):
    if tensor.dtype.startswith("float"):
        return random.uniform(*tensor.within or (-3, 3), tensor.shape).astype(tensor.dtype)
    if tensor.dtype == "bool":
        return np.asarray(random.random(tensor.shape) < 0.5)
    limits = np.iinfo(tensor.dtype)
    low, high = tensor.within or (max(limits.min, -(2**15)), min(limits.max, 2**15))
    return np.asarray(random.integers(low, high, tensor.shape, tensor.dtype, endpoint=True))


def in_relay(content, count, runs, target="cpu", **options):
    """The first `count` outputs of each run, from the module's text. A run starts from the state that the last left."""
    imported, params = relay.frontend.from_tflite(content, **options)
    module = relay.parse(imported.astext())
    assert relay.structural_equal(module, imported)
    run, outputs = relay.create_executor(mod=module, target=target).evaluate(), []
    for inputs in runs:
        results = run(*inputs, **params)
        results = [np.asarray(each) for each in (results if isinstance(results, tuple) else [results])]
        params |= zip(reversed(params), reversed(results[count:]))
        outputs.append(results[:count])
    return outputs


def run_layers(layers, *inputs, **options):
    """The outputs of one run of a layer, or of a list of them."""
    graph = Graph(*layers) if isinstance(layers, list) else Graph(layers)
    return in_relay(file_of(graph), len(graph.outputs), [inputs], **options)[0]


def in_micro(content, count, runs):
    runtime = pytest.importorskip("tflite_micro").runtime
    interpreter, outputs = runtime.Interpreter.from_bytes(content, arena_size=1 << 24), []
    for inputs in runs:
        for index, value in enumerate(inputs):
            interpreter.set_input(value, index)
        interpreter.invoke()
        outputs.append([np.array(interpreter.get_output(index)) for index in range(count)])
    return outputs


def in_litert(content, count, runs, kernels="BUILTIN_REF"):
    litert = pytest.importorskip("ai_edge_litert.interpreter")
    resolver = litert.OpResolverType[kernels]
    interpreter, outputs = litert.Interpreter(model_content=content, experimental_op_resolver_type=resolver), []
    interpreter.allocate_tensors()
    for inputs in runs:
        for details, value in zip(interpreter.get_input_details(), inputs):
            interpreter.set_tensor(details["index"], value)
        interpreter.invoke()
        outputs.append([interpreter.get_tensor(details["index"]) for details in interpreter.get_output_details()])
    return outputs
