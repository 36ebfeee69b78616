"""Converts the nodes of a graph or a function, in an order in which each has its inputs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from onnx import AttributeProto, FunctionProto, GraphProto, NodeProto, helper

from relay.frontend.labels import label_layer, name_tensor
from relay.frontend.onnx_import import survey
from relay.frontend.onnx_import.control import BranchResult, Choice, VaryingAxes, build_branch, list_leaves
from relay.frontend.onnx_import.foreign import convert_foreign, is_declared
from relay.frontend.onnx_import.reader import StoredTensor, decode_text, read_tensor
from relay.frontend.onnx_import.schemas import domain_name, find_supported_schema, read_opsets
from relay.frontend.onnx_import.table import apply, reads
from relay.frontend.onnx_import.values import FIX_SHAPES, Item, ShapedExpr, expect
from relay.interp.folding import ConstantFolder
from relay.ir.errors import SLIPS, RelayError, RelayInternalError, require, require_value
from relay.ir.source import Label
from relay.ir.traversal import reachable

_MOST_FORKS, _MOST_DEPTH = 64, 64
_UNROLLED_NODES = 4096
"""A loop is written out if that leaves at most so many nodes."""
_ONLY_PASS_ON = ("Identity", "SequenceErase", "SequenceInsert")
"""They build nothing to label, and to look through the sequence each time would take quadratic time."""


class GraphOutline:
    """What is found out about a graph or a function once, however often it is converted."""

    def __init__(self, body: survey.Body) -> None:
        self.body = body
        self.tensors: dict[int, tuple[StoredTensor, ShapedExpr]] = {}
        """Those that have been read, by `id`. To hold a message keeps its `id` its own."""
        self.varying: VaryingAxes = set()

    @cached_property
    def stated(self) -> dict[str, Any]:
        return survey.find_stated_types(self.body)

    @cached_property
    def free_names(self) -> list[str]:
        assert isinstance(self.body, GraphProto)
        return survey.list_free_names(self.body)


@dataclass
class Conversion:
    """What all the graphs of one model share."""

    path: Path | None
    functions: Mapping[survey.FunctionKey, FunctionProto]
    has_given_shapes: bool
    checks_dtypes: bool
    boundaries: Collection[str]
    function_sizes: Mapping[Any, int]
    """The nodes of each function, with those that it calls."""
    folder: ConstantFolder = field(default_factory=ConstantFolder)
    outlines: dict[int, GraphOutline] = field(default_factory=dict)
    forks: int = 0
    nodes: int = 0

    def outline(self, body: survey.Body) -> GraphOutline:
        return self.outlines.get(id(body)) or self.outlines.setdefault(id(body), GraphOutline(body))


@dataclass(frozen=True)
class GraphFrame:
    """The setting of the main graph, or of one call of a function, with the graphs within it."""

    conversion: Conversion
    outline: GraphOutline
    opset: int
    attributes: Mapping[str, AttributeProto] = field(default_factory=dict)
    """Those of the call, to which nodes may refer."""
    caller: str = ""
    is_definition: bool = False
    """Whether the body is ONNX's definition of an operator, whose nodes and tensors are none of the model's."""
    depth: int = 0
    repeats: int = 1
    """How many times loops that are written out convert the body."""

    def label(self, node: NodeProto) -> Label:
        name = node.name or next(filter(None, node.output), node.op_type)
        layer = self.caller if self.is_definition else f"{self.caller}/{name}" if self.caller else name
        return Label.of_layer(str(self.conversion.path or ""), layer)

    def read(self, tensor: StoredTensor) -> ShapedExpr:
        """A tensor of a body that may be converted many times is read once."""
        conversion, tensors = self.conversion, self.outline.tensors
        if id(tensor) in tensors:
            return tensors[id(tensor)][1]
        value = read_tensor(tensor, conversion.path, conversion.folder)
        if self.depth or conversion.forks:
            tensors[id(tensor)] = tensor, value
        return value

    def inner(self, **changes: Any) -> GraphFrame:
        require(self.depth < _MOST_DEPTH, f"graphs and functions are nested more than {_MOST_DEPTH} deep")
        return replace(self, depth=self.depth + 1, **changes)


class Subgraph:
    """An attribute that is a graph. Calling it converts it."""

    def __init__(self, graph: GraphProto, frame: GraphFrame, scope: Mapping[str, Item]) -> None:
        outline = frame.conversion.outline(graph)
        self.graph, self.frame, self._names, self.varying = graph, frame, outline.free_names, outline.varying
        self.outside = [scope[name] for name in self._names]
        """What it reads from the graphs around it."""

    def copies_for(self, count: object) -> int:
        """How many times a loop of `count` iterations converts it: once, unless they are few enough to write out."""
        called = self.frame.conversion.function_sizes
        size = sum(1 + called.get(survey.function_key(node), 0) for node in survey.walk_nodes(self.graph))
        most = _UNROLLED_NODES // (self.frame.repeats * max(1, size))
        return count if isinstance(count, int) and 0 < count <= most else 1

    def __call__(
        self, inputs: Sequence[Item] = (), outside: Sequence[Item] | None = None, copies: int = 1
    ) -> BranchResult:
        names = [each.name for each in self.graph.input]
        if len(names) > len(inputs):  # The others may have defaults.
            stored = survey.find_initializers(self.graph)
            names = [name for name in names if name not in stored]
        expect(len(names) == len(inputs), f"its graph takes {len(names)} inputs, but is given {len(inputs)}")
        scope = dict(zip(self._names, self.outside if outside is None else outside)) | dict(zip(names, inputs))
        return convert_graph(self.graph, self.frame.inner(repeats=self.frame.repeats * copies), scope)


def convert_graph(graph: GraphProto, frame: GraphFrame, scope: dict[str, Item]) -> BranchResult:
    stored = {name: tensor for name, tensor in survey.find_initializers(graph).items() if name not in scope}
    return _Walk(graph.node, [each.name for each in graph.output], stored, frame).rest(0, scope)


class _Walk:
    def __init__(
        self, nodes: Sequence[NodeProto], outputs: Iterable[str], stored: Mapping[str, Any], frame: GraphFrame
    ) -> None:
        self.nodes, self.outputs, self.stored, self.frame = list(nodes), list(outputs), stored, frame
        self.reads = list(map(survey.list_names_read, self.nodes))
        self.producers: dict[str, int] = {}
        for index, node in enumerate(self.nodes):
            for name in filter(None, node.output):
                if self.producers.setdefault(name, index) != index or name in stored:
                    raise RelayError(f"the tensor {name!r} is defined twice", frame.label(node))
        self.order = reachable(self.sources(self.outputs), lambda index: self.sources(self.reads[index]))
        self.last_reader = {name: index for index in self.order for name in self.reads[index]}
        self.last_reader.update(dict.fromkeys(filter(None, self.outputs), -1))

    def sources(self, names: Iterable[str]) -> list[int]:
        return [self.producers[name] for name in names if name in self.producers]

    def fetch(self, names: Iterable[str], scope: dict[str, Item]) -> None:
        """A weight is read when it is first needed, and dropped after, so its converted form is the only copy."""
        for name in names:
            if name in self.stored and name not in scope:
                scope[name] = self.frame.read(self.stored[name])
            elif name not in scope:
                problem = "depends on itself: the graph has a cycle" if name in self.producers else "is not defined"
                raise RelayError(f"the tensor {name!r} {problem}")

    def rest(self, start: int, scope: dict[str, Item]) -> BranchResult:
        for position in range(start, len(self.order)):
            index = self.order[position]
            node, label = self.nodes[index], self.frame.label(self.nodes[index])
            try:
                self.fetch(self.reads[index], scope)
                outcome = _convert_node(node, self.frame, scope, [name in self.last_reader for name in node.output])
            except RelayError as error:
                raise _locate_error(error, node, label, self.frame) from error.__cause__
            except SLIPS as error:
                raise RelayInternalError.of(error, node.op_type, label) from error
            for name in self.reads[index]:
                if self.last_reader[name] == index:
                    scope.pop(name, None)
            if isinstance(outcome, Choice):
                return self.fork(outcome, partial(self.resume, position, scope), label)
            self.define(node, label, outcome, scope)
        self.fetch(self.outputs, scope)
        return [scope[name] for name in self.outputs]

    def define(self, node: NodeProto, label: Label, results: list[Item], scope: dict[str, Item]) -> None:
        if node.op_type not in _ONLY_PASS_ON:
            _label(results, label)
        for result, name in zip(results, () if self.frame.is_definition else node.output):
            if isinstance(result, ShapedExpr):
                name_tensor(result.expr, name)
        for position, name in enumerate(node.output):
            if name in self.last_reader:
                if position >= len(results):
                    raise RelayError(f"{node.op_type}: its result {name!r} is not supported", label)
                result, boundaries = results[position], self.frame.conversion.boundaries
                is_boundary = not self.frame.is_definition and (name in boundaries or label.layer in boundaries)
                scope[name] = ShapedExpr(result.expr) if is_boundary and isinstance(result, ShapedExpr) else result

    def resume(self, position: int, scope: dict[str, Item], results: list[Item]) -> BranchResult:
        node, scope = self.nodes[self.order[position]], dict(scope)
        self.define(node, self.frame.label(node), results, scope)
        return self.rest(position + 1, scope)

    def fork(self, outcome: BranchResult, resume: Callable[[list[Item]], BranchResult], label: Label) -> BranchResult:
        """Converts the remaining nodes for each side. PyTorch's `squeeze` leaves one side that cannot go on."""
        if not isinstance(outcome, Choice):
            return resume(outcome)
        self.frame.conversion.forks += 1
        if self.frame.conversion.forks > _MOST_FORKS:
            raise RelayError(f"ranks depend on more than {_MOST_FORKS} conditions; {FIX_SHAPES}", label)
        sides = (partial(self.fork, side, resume, label) for side in outcome[1:])
        joined = build_branch(outcome.condition, *sides, lenient=True)
        _label(joined, label)
        return joined


def _label(outcome: BranchResult, label: Label) -> None:
    if isinstance(outcome, Choice):
        label_layer([outcome.condition.expr], label)
        _label(outcome.then, label)
        _label(outcome.otherwise, label)
    else:
        for value in list_leaves(outcome):
            # The sizes in a shape may outlive it, and would be taken for the layer's last call. Their users label them.
            if value.is_known_in_part and value.expr.span is None and value.expr.children:
                value.expr.set_span(label)
        label_layer((value.expr for value in list_leaves(outcome)), label)


def _locate_error(error: RelayError, node: NodeProto, label: Label, frame: GraphFrame) -> RelayError:
    if error.span:
        return error
    name = node.op_type if node.op_type.isprintable() else repr(node.op_type)
    # An error within a definition is left for the node that it defines to name and place.
    return type(error)(f"{name}: {error}", None if frame.is_definition else label)


def _attribute(attribute: AttributeProto, frame: GraphFrame, scope: Mapping[str, Item]) -> Any:
    def plain(each: Any) -> Any:
        if isinstance(each, StoredTensor):
            return frame.read(each)
        if isinstance(each, GraphProto):
            return Subgraph(each, frame, scope)
        return decode_text(each)

    given = helper.get_attribute_value(attribute)
    return tuple(map(plain, given)) if isinstance(given, list) else plain(given)


def _convert_node(node: NodeProto, frame: GraphFrame, scope: Mapping[str, Item], used: list[bool]) -> BranchResult:
    frame.conversion.nodes += 1
    require(frame.conversion.nodes <= survey.MOST_NODES, f"the model expands to over {survey.MOST_NODES:,} nodes")
    inputs = [scope[name] if name else None for name in node.input]
    given = {
        each.name: frame.attributes.get(each.ref_attr_name) if each.ref_attr_name else each for each in node.attribute
    }
    attributes = {name: each for name, each in given.items() if each is not None}
    if function := frame.conversion.functions.get(survey.function_key(node)):
        attributes = {each.name: each for each in function.attribute_proto} | attributes
        return _call(function, node, inputs, attributes, frame, is_definition=False)
    schema = find_supported_schema(node.domain, node.op_type, frame.opset)
    if domain_name(node.domain) and (not schema or is_declared(node)):
        values = {name: _attribute(each, frame, scope) for name, each in attributes.items()}
        return convert_foreign(node, inputs, values, frame.outline.stated)

    schema = require_value(schema, "the operator is not supported")
    schema.check(inputs, attributes)
    if frame.conversion.checks_dtypes:
        schema.check_dtypes(inputs)
    complete = schema.defaults | attributes
    if converter := schema.converter:
        values = {name: _attribute(each, frame, scope) for name, each in complete.items()}
        for name in (name for name in attributes if not reads(converter, name)):
            is_default = name in schema.defaults and values[name] == _attribute(schema.defaults[name], frame, scope)
            require(is_default, f"its attribute {name} is not supported")
        setting = {"opset": frame.opset, "outputs": used, "output_names": node.output, "repeats": frame.repeats}
        result = apply(converter, list(zip(node.input, inputs)), values, setting)
        if result is not NotImplemented:
            return result if isinstance(result, Choice) else list(result) if isinstance(result, tuple) else [result]
    resolved = helper.make_node(node.op_type, node.input, node.output)
    for name, each in attributes.items():
        resolved.attribute.add().CopyFrom(each)
        resolved.attribute[-1].name = name
    return _call(schema.definition(resolved, inputs), node, inputs, complete, frame, is_definition=True)


def _call(
    function: FunctionProto,
    node: NodeProto,
    inputs: list[Item],
    attributes: Mapping[str, AttributeProto],
    frame: GraphFrame,
    *,
    is_definition: bool,
) -> BranchResult:
    opset = read_opsets(function.opset_import).get("", frame.opset)
    caller = frame.label(node).layer
    outline = GraphOutline(function) if is_definition else frame.conversion.outline(function)
    inner = frame.inner(outline=outline, opset=opset, attributes=attributes, caller=caller, is_definition=is_definition)
    scope: dict[str, Item] = dict.fromkeys(["", *function.input]) | dict(zip(function.input, inputs))
    outputs = [own if name else "" for own, name in zip(function.output, node.output)]
    return _Walk(function.node, outputs, {}, inner).rest(0, scope)
