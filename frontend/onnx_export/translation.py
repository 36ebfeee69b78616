"""From one operator's call to ONNX nodes: it is folded, or follows its rule, or is expanded by its definition."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress

from relay.frontend.onnx_export.graph import ABSENT, OnnxGraph, Wire
from relay.frontend.onnx_export.idioms import IDIOMS, Idiom
from relay.frontend.onnx_export.rule import RULES, OnnxNode
from relay.frontend.onnx_export.values import TracedValue, as_expr, as_value, list_leaves, refine_value, unflatten_like
from relay.frontend.weights import wrap_as_constant
from relay.interp.folding import ConstantFolder
from relay.ir.builders import require_declaration
from relay.ir.composite import composites, expand
from relay.ir.dtypes import NIBBLES
from relay.ir.errors import SLIPS, RelayError, RelayInternalError
from relay.ir.nodes import Call, Constant, Expr, Let, Tuple, TupleGetItem
from relay.ir.op import Op, UnknownOp, op_name
from relay.ir.source import Label
from relay.ir.traversal import reachable
from relay.ir.types import tensors_in

_SMALL = 1 << 8
"""Bytes in a constant that is told by its contents."""
_SELECTIONS = ("Gather", "Reshape", "Slice", "Split", "Squeeze", "Unsqueeze")


def is_small(value: TracedValue) -> bool:
    return isinstance(value, Constant) and len(value.raw) <= _SMALL


class Translator(ABC):
    def __init__(self, graph: OnnxGraph) -> None:
        self.graph = graph
        """Where new nodes go."""
        self.names: dict[Expr, str] = {}
        """What the program calls a tensor."""
        self.folder = ConstantFolder(small=1 << 14)
        self._constants: dict[object, Constant] = {}
        self._folded: dict[object, TracedValue] = {}

    @abstractmethod
    def run_loop(self, root: Expr) -> TracedValue:
        """Evaluates a loop that a rule has built."""

    def intern_constant(self, constant: Constant) -> Constant:
        if constant in self.names or not is_small(constant):
            return constant
        return self._constants.setdefault((constant.known_type, bytes(constant.raw)), constant)

    def translate(self, op: Op, operands: Sequence[TracedValue], call: Call) -> TracedValue:
        """Adds to the graph what `call` computes from `operands`."""
        label = call.span.label if call.span else None
        source, first = _type_call(op, operands, call), len(self.graph.nodes)
        result = self._operator(source, label.layer if label else None, IDIOMS.get(op.name))
        if isinstance(result, Wire) and result.origin.producer in self.graph.nodes[first:]:
            result.origin.source = source
        if isinstance(label, Label):
            for tensor, name in zip(list_leaves(result), label.tensor_names):
                if isinstance(tensor, Wire):
                    self.names.setdefault(tensor.origin, name)
        return result

    def _operator(self, call: Call, layer: str | None, idiom: Idiom | None = None) -> TracedValue:
        if (folded := self._fold(call)) is not None:
            return folded
        try:
            simpler = (idiom and idiom(call)) or _simplify_call(call)
        except SLIPS as error:
            raise RelayInternalError.of(error, f"the export of {op_name(call)}") from error
        return refine_value(self._evaluate(simpler, layer), call.known_type)

    def _fold(self, call: Call) -> TracedValue | None:
        operands = tuple(map(as_value, call.args))
        given = list_leaves(operands)
        assert isinstance(call.op, Op)
        if any(isinstance(each, Wire) for each in given) or require_declaration(call.op).is_quantized:
            return None
        # A result that outgrows its operands would enlarge the file, and Relay counts 4 bits as a byte.
        is_packed = any(each.known_type.dtype in NIBBLES and not is_small(each) for each in given)
        if is_packed and any(ty.dtype not in NIBBLES for ty in tensors_in(call.checked_type)):
            return None
        key = (call.op, call.attrs, operands)
        if key not in self._folded:
            if (arrays := self.folder.fold_expr(call)) is None:
                return None
            constants = [self.intern_constant(wrap_as_constant(array)) for array in list_leaves(arrays)]
            if given and given[0] in self.names and not is_small(constants[0]):
                self.names[constants[0]] = self.names[given[0]]
            self._folded[key] = unflatten_like(arrays, constants)
        return self._folded[key]

    def _evaluate(self, root: Expr, layer: str | None) -> TracedValue:
        values: dict[Expr, TracedValue] = {}
        for node in reachable([root], lambda node: () if isinstance(node, Let) else node.children):
            match node:
                case Constant():
                    values[node] = self.intern_constant(node)
                case Call(Op() as op, args):
                    values[node] = self._operator(_type_call(op, [values[arg] for arg in args], node), layer)
                case OnnxNode():
                    values[node] = self.emit(node, [values[child] for child in node.children], layer)
                case Tuple(fields):
                    values[node] = tuple(values[field] for field in fields)
                case TupleGetItem(source, index):
                    values[node] = values[source][index]
                case Let():
                    values[node] = self.run_loop(node)
                case _:
                    values[node] = node
        return values[root]

    def emit(self, node: OnnxNode, inputs: Sequence[TracedValue], layer: str | None) -> TracedValue:
        present = [ABSENT if each == () else each for each in inputs]
        wires = self.graph.add(node.op_type, present, tensors_in(node.checked_type), node.attrs, layer)
        sources = inputs[:1] if node.op_type in _SELECTIONS else inputs
        if node.op_type == "Shape" or all(map(_holds_sizes, sources)):
            for wire in wires:
                wire.holds_sizes = True
        return tuple(wires) if node.checked_type.parts else wires[0]


def _holds_sizes(value: TracedValue) -> bool:
    return value.holds_sizes if isinstance(value, Wire) else is_small(value) and bool((value.array >= -1).all())


def _type_call(op: Op, operands: Sequence[TracedValue], original: Call) -> Call:
    if isinstance(op, UnknownOp):
        raise RelayError(op.problem)
    args, attrs = list(map(as_expr, operands)), original.attrs if original.op is op else op.complete({})
    ty = require_declaration(op).call_type(args, [arg.checked_type for arg in args], attrs)
    return Call(op, args, attrs).set_type(ty)


def _simplify_call(call: Call) -> Expr:
    """What stands for a call. A `dyn.` operator is its static form wherever that can be had."""
    op, result = call.op, None
    assert isinstance(op, Op)
    if require_declaration(op).twin:
        with suppress(RelayError):
            result = expand(call)
    if result is None and op.name in RULES:
        result = RULES[op.name](call.checked_type, *call.args, **call.attrs)
    if result is None and op.name in composites():
        result = expand(call)
        if result is None:
            inputs = list(require_declaration(op).inputs)
            names = [inputs[n] for n in composites()[op.name].known if not isinstance(call.args[n], Constant)]
            raise RelayError(f"{' and '.join(names)} must be constant")
    if result is None:
        raise RelayError(f"ONNX has no operator for {op.name}")
    return result
