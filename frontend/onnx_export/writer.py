"""From a finished graph to a ModelProto. This is where values and nodes get their names."""

import json
from collections.abc import Iterator
from contextlib import suppress
from itertools import count

import onnx
from onnx import helper, numpy_helper

from relay.frontend.onnx_export.files import store_weights
from relay.frontend.onnx_export.graph import ABSENT, Node, OnnxGraph, Wire, origin
from relay.frontend.onnx_export.interface import ExportedGraph
from relay.frontend.onnx_types import METADATA_FIELDS, STATE_KEY, to_element_type
from relay.ir.build import tensor_type
from relay.ir.dims import Dim, SizeVar
from relay.ir.dtypes import NIBBLES
from relay.ir.errors import RelayError
from relay.ir.metadata import Metadata
from relay.ir.nodes import Constant, Expr
from relay.ir.support.files import PathLike

OPSET = 20
_FUNCTION_DOMAIN = "relay"


def _make_encodable(text: str) -> str:
    return text.encode(errors="replace").decode()


class _Names:
    """Hands out each name once."""

    def __init__(self) -> None:
        self._suffixes: dict[str, Iterator[int]] = {}

    def fresh(self, wanted: str) -> str:
        name = wanted = _make_encodable(wanted) or "unnamed"
        while name in self._suffixes:
            name = f"{wanted}_{next(self._suffixes[wanted])}"
        self._suffixes[name] = count(1)
        return name


class _Writer:
    def __init__(self, exported: ExportedGraph) -> None:
        self.model = onnx.ModelProto(producer_name="relay-ir")
        self.opset = OPSET
        self._wanted = exported.names
        main, metadata = exported.graph, exported.metadata
        self._dim_names = {wire: metadata.dim_names.get(self._wanted[wire], ()) for wire in main.inputs}
        self._dim_names.update(zip(main.outputs, metadata.result_dim_names))
        self._value_names, self._node_names, self._other_names = _Names(), _Names(), _Names()
        self._values: dict[Expr, str] = {}
        self._symbols: dict[Dim, str] = {}
        self._functions: dict[OnnxGraph, str] = {}
        self._seeds: dict[float, float] = {}
        """For each that is taken, the last one that was given in its place."""
        self._unwritten: list[OnnxGraph] = []

    def write(self, main: OnnxGraph) -> None:
        for tensor in [*main.inputs, *main.outputs, *(each for each in main.captured if each in self._wanted)]:
            self.name(tensor)  # These come first, to get the very names that they want.
        self._graph(main, self.model.graph)
        for body in self._unwritten:
            function = self.model.functions.add(domain=_FUNCTION_DOMAIN, name=self._functions[body])
            function.input.extend(map(self.name, [*body.inputs, *body.captured]))
            self._nodes(body, function)
            function.output.extend(map(self.name, body.outputs))
        if self.opset > onnx.defs.onnx_opset_version():
            raise RelayError(f"this model needs opset {self.opset}, which onnx {onnx.__version__} lacks; upgrade it")
        opsets = [helper.make_opsetid("", self.opset)]
        self.model.ir_version = helper.find_min_ir_version_for(opsets)
        opsets += [helper.make_opsetid(_FUNCTION_DOMAIN, 1)] if self._functions else []
        for holder in (self.model, *self.model.functions):
            holder.opset_import.extend(opsets)

    def name(self, tensor: Expr, otherwise: str = "const") -> str:
        if tensor is ABSENT:
            return ""
        tensor = origin(tensor)
        if tensor not in self._values:
            self._values[tensor] = self._value_names.fresh(self._wanted.get(tensor, otherwise))
        return self._values[tensor]

    def _graph(self, graph: OnnxGraph, proto: onnx.GraphProto) -> None:
        proto.name = graph.name
        proto.input.extend(map(self._value_info, graph.inputs))
        self._nodes(graph, proto)
        proto.output.extend(map(self._value_info, graph.outputs))

    def _value_info(self, wire: Wire) -> onnx.ValueInfoProto:
        ty = wire.known_type
        shape = list(map(self._dimension, ty.shape, self._dim_names.get(wire) or [""] * ty.rank))
        return helper.make_tensor_value_info(self.name(wire, "carried"), to_element_type(ty.dtype), shape)

    def _dimension(self, dim: Dim, name: str) -> int | str | None:
        if isinstance(dim, SizeVar) and dim not in self._symbols:
            self._symbols[dim] = self._other_names.fresh(dim.name)
        return dim if isinstance(dim, int) else _make_encodable(name) or self._symbols.get(dim)

    def _nodes(self, graph: OnnxGraph, holder: onnx.GraphProto | onnx.FunctionProto) -> None:
        last = {node.layer: node for node in graph.nodes}  # It gives the layer's result, so it has the bare name.
        for node in graph.nodes:
            op_type = self._op_type(node)
            wanted = node.layer if last[node.layer] is node else node.layer and f"{node.layer}/{op_type}"
            proto = holder.node.add(op_type=op_type, name=self._node_names.fresh(wanted or op_type))
            if node.body:
                proto.domain = _FUNCTION_DOMAIN
            proto.input.extend(map(self.name, node.inputs))
            proto.output.extend(self.name(wire, proto.name) for wire in node.outputs)
            for key, value in node.attrs.items():
                if isinstance(value, OnnxGraph):
                    self._graph(value, proto.attribute.add(name=key, type=onnx.AttributeProto.GRAPH).g)
                else:
                    value = self._own_seed(value) if key == "seed" else value
                    proto.attribute.append(helper.make_attribute(key, value))

    def _own_seed(self, seed: float) -> float:
        """Runtimes give nodes with one seed the same numbers, so the copies in an unrolled loop each get another."""
        fresh = self._seeds.get(seed, seed)
        while fresh in self._seeds:
            fresh = (fresh + 1) % 2**24  # They take its whole part, and a float32 holds these exactly.
        self._seeds[seed] = self._seeds[fresh] = fresh
        return fresh

    def _op_type(self, node: Node) -> str:
        if not node.body:
            self.opset = max(self.opset, _find_opset(node))
            return node.op_type
        if node.body not in self._functions:
            self._functions[node.body] = self._other_names.fresh(node.body.name)
            self._unwritten.append(node.body)
        return self._functions[node.body]


def _find_opset(node: Node) -> int:
    """The operators that rules use mean the same in each of these."""
    newer = (*NIBBLES, "int16", "uint16") if node.op_type.endswith("uantizeLinear") else NIBBLES
    tensors = (each for each in (*node.inputs, *node.outputs) if each is not ABSENT)
    is_newer = "block_size" in node.attrs or any(tensor_type(each).dtype in newer for each in tensors)
    return 26 if node.op_type == "BitCast" else 21 if is_newer else OPSET


def _write_metadata(model: onnx.ModelProto, metadata: Metadata) -> None:
    for name in filter(metadata.fields.__contains__, METADATA_FIELDS):
        holder, value = model.graph if "." in name else model, metadata.fields[name]
        with suppress(TypeError, ValueError):  # The text may have been given a value that the field cannot hold.
            setattr(holder, name.removeprefix("graph."), value)
    for key, text in metadata.props.items():
        if key != STATE_KEY:
            model.metadata_props.add(key=_make_encodable(key), value=_make_encodable(text))


def write_model(exported: ExportedGraph, path: PathLike | None) -> onnx.ModelProto:
    writer = _Writer(exported)
    writer.write(exported.graph)
    model, weights = writer.model, []
    _write_metadata(model, exported.metadata)
    if exported.state:
        model.metadata_props.add(key=STATE_KEY, value=json.dumps(list(map(writer.name, exported.state))))
    # An initializer with the name of an input is that input's default.
    for named, constant in [*exported.state.items(), *((each, each) for each in exported.graph.captured)]:
        assert isinstance(constant, Constant)
        ty = constant.known_type
        tensor = model.graph.initializer.add(name=writer.name(named), data_type=to_element_type(ty.dtype))
        tensor.dims.extend(ty.concrete_shape)
        weights.append(numpy_helper.from_array(constant.array).raw_data if ty.dtype in NIBBLES else constant.raw)
    store_weights(model, weights, path)
    return model
