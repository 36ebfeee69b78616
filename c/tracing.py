"""From a first-order program to a stand-alone one. Each straight run of operators is lowered whole."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from relay.c.external import ExternalKernels
from relay.c.helpers import C_TYPES
from relay.c.memory import merge_copies, plan_memory
from relay.c.processors import Processor
from relay.c.program import Branch, Copy, ExternalKernel, Interface, Jump, Loop, Port, Program
from relay.c.rolling import roll_module
from relay.c.schedule import CSchedule
from relay.codegen.evaluation import evaluate_tensor, is_computable
from relay.codegen.lowering import Buffers, add_steps
from relay.codegen.plan import Buffer, Launch, Plan, unflatten
from relay.codegen.rules import RULES
from relay.codegen.schedule import scheduling
from relay.codegen.tensors import LazyTensor
from relay.codegen.translation import Translation, is_constant_call, store_row_major
from relay.codegen.views import constant, fill, read_buffer, undo_reshape
from relay.interp.backend import is_volatile
from relay.interp.specialization import NotStatic
from relay.interp.structure import Definition
from relay.interp.tracing import Frame, TracedFunction, Tracer
from relay.interp.values import flatten, map_nest
from relay.ir import dims
from relay.ir.analysis.quantization import find_quantization, list_results
from relay.ir.composite import composites
from relay.ir.errors import RelayError, require
from relay.ir.inference.signatures import match_named_sizes
from relay.ir.limits import limits
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Constructor, Expr, Function, If, Match, OmittedConstant, Var
from relay.ir.op import Op
from relay.ir.ops.random import DRAWS
from relay.ir.scopes import Scopes
from relay.ir.source import Span
from relay.ir.state import find_state
from relay.ir.support.memory import pause_collector
from relay.ir.tensor import Array
from relay.ir.traversal import Task, trampoline
from relay.ir.types import TensorType, TupleType, Type, holds_tensors, tensors_in

_MOST_REFUSALS, _LEAST_FILLED = 20, 16
_IN_PYTHON = "its kernel is in Python; give register_op a c_function too"


class _Absent:
    """In place of a value: that of a jump, which never gives one, or that of what was refused."""

    def __getitem__(self, index: int) -> _Absent:
        return self


_NEVER, _REFUSED = _Absent(), _Absent()
_USUAL = Interface()


@dataclass(eq=False)
class _Segment:
    """Operators with no control flow between them. What later ones need of it becomes its outputs."""

    roots: list[LazyTensor] = field(default_factory=list)


class _Head(NamedTuple):
    """A loop that is being traced, with the buffers of the arguments that change."""

    loop: Loop
    function: TracedFunction
    carried: list[Any]


class _Refusing(Translation):
    def defer(self, call: Call, operands: tuple[Any, ...], ty: Type, origin: Call) -> Any:
        tensors = [*flatten(operands)]
        if not is_constant_call(call, tensors):
            assert isinstance(call.op, Op)
            dtype = next((each.dtype for each in (*tensors, *tensors_in(ty)) if each.dtype not in C_TYPES), None)
            require(not dtype, f"C has no type for {dtype}")
            require(call.op is origin.op, f"there is no lowering rule for {call.op.name}, by which it is defined")
            raise RelayError(f"there is no lowering rule{' for these operands' * (call.op.name in RULES)}")
        return super().defer(call, operands, ty, origin)


class _ProgramTracer(Tracer):
    def __init__(self, module: IRModule, omitted: Mapping[str, Array], name: str) -> None:
        super().__init__(module)
        self._external = ExternalKernels(name)
        self.translation, self.buffers, self._omitted = _Refusing(), Buffers(), omitted
        self.refusals: dict[tuple[object, str], RelayError] = {}
        self._blocks: list[list[Any]] = [[]]
        self._segments: dict[LazyTensor, _Segment] = {}
        self._views: dict[LazyTensor, LazyTensor] = {}
        self._constants: dict[Expr, LazyTensor] = {}

    @property
    def depth(self) -> int:
        return len(self._blocks)

    def refuse(self, problem: str, span: Span | None) -> _Absent:
        self.refusals.setdefault((span, problem), RelayError(problem, span))
        return _REFUSED

    def _open_segment(self) -> _Segment:
        block = self._blocks[-1]
        if not (block and isinstance(block[-1], _Segment)):
            block.append(_Segment())
        self.translation.effects = block[-1].roots
        return block[-1]

    def store(self, tensor: LazyTensor) -> Buffer:
        """Has `tensor` lie in a buffer, for the statements that follow."""
        if tensor not in self._views:
            stored = store_row_major(undo_reshape(tensor))
            if tensor in self._segments:
                self._segments[tensor].roots.append(stored)
            self._views[tensor] = _view_buffer(self.buffers[stored], tensor.shape)
        return self.buffers[self._views[tensor]]

    def _receive(self, tensor: LazyTensor) -> LazyTensor:
        if tensor.fixed or self._segments.get(tensor, self._open_segment()) is self._open_segment():
            return tensor
        self.store(tensor)
        return self._views[tensor]

    def _fill_if_uniform(self, tensor: LazyTensor) -> LazyTensor:
        """A loop's blank result takes no flash."""
        if not tensor.fixed or tensor.size < _LEAST_FILLED or not is_computable(tensor):
            return tensor
        array = np.ascontiguousarray(evaluate_tensor(tensor)).reshape(-1)
        if array.tobytes() != array[:1].tobytes() * array.size:
            return tensor
        filled = fill(array[0], tensor.shape, tensor.dtype)
        filled.fixed, self._segments[filled] = False, self._open_segment()
        return filled

    def assign(self, targets: Sequence[Buffer], values: Sequence[LazyTensor]) -> None:
        """All at once, as a value may be in another's target."""
        sources = map(self.store, map(self._fill_if_uniform, values))
        pairs = [(target, source) for target, source in zip(targets, sources) if target is not source]
        overwritten = {target for target, _ in pairs}
        spare = {source: Buffer(source.type) for _, source in pairs if source in overwritten}
        copies = [*((copy, source) for source, copy in spare.items()), *((t, spare.get(s, s)) for t, s in pairs)]
        self._blocks[-1] += (Copy((source,), (target,)) for target, source in copies if target.nbytes)

    @contextmanager
    def _enter(self, block: list[Any]) -> Iterator[None]:
        self._blocks.append(block)
        yield
        self._blocks.pop()

    def trace_leaf(self, node: Expr) -> Any:
        if isinstance(node, OmittedConstant) and str(node.reference) not in self._omitted:
            return self.refuse(
                f"{node.reference} has no data, as the metadata section is left out; give a weight of that name",
                node.span,
            )
        if isinstance(node, Constant | OmittedConstant) and node not in self._constants:
            self._constants[node] = constant(
                node.array if isinstance(node, Constant) else self._omitted[str(node.reference)]
            )
        return self._constants.get(node, node)

    def narrow(self, value: Any, use: Expr) -> Any:
        stated = tensors_in(use.known_type) if isinstance(use, Var) and use.known_type and _is_plain(value) else ()
        for ty, tensor in zip(stated, flatten(value)) if len(stated) == len([*flatten(value)]) else ():
            if not dims.shapes_may_equal(ty.shape, tensor.shape):
                return self.refuse(f"this must be {ty}, but has the shape {dims.show(tensor.shape)}", use.span)
        return value

    def trace_other(self, frame: Frame, node: Expr, loop: Any) -> Task[Any]:
        yield from ()
        return self.refuse(
            "C has no data types to match" if isinstance(node, Match) else "C has no references", node.span
        )

    def trace_call(self, callee: Any, args: list[Any], call: Call, loop: tuple[_Head, ...] | None) -> Task[Any]:
        if isinstance(callee, Constructor):
            return self.refuse(f"C has no data types, such as that of {callee.name_hint}", call.span)
        if any(not isinstance(each, LazyTensor | _Absent) for each in flatten(tuple(args))):
            return self.refuse("C has no closures, and this call takes a function as a value", call.span)
        if isinstance(callee, Op):
            return self._apply(callee, tuple(args), call)
        if not isinstance(callee, TracedFunction):
            return _REFUSED
        result = yield self.call_function(callee, args, loop or (), call.span)
        is_closure = any(isinstance(each, TracedFunction | Op | Constructor) for each in flatten(result))
        return self.refuse("C has no closures, and this call gives a function", call.span) if is_closure else result

    def _apply(self, op: Op, args: tuple[Any, ...], call: Call) -> Any:
        call = call if call.op is op else Call(op, call.args, span=call.span)
        if op.has_attr("c_function"):
            if not _is_plain(args):
                return _REFUSED
            generate = partial(self._external.generate_operator, call, tuple(map(self.translation.find_type, args)))
            return self._call_external(op.name, generate, args, call.span)
        if is_volatile(call):
            problem = "C has no source of random numbers" if op.name in DRAWS else _IN_PYTHON
            return self.refuse(f"{op.name}: {problem}", call.span)
        if not _is_plain(args):
            is_known = op.name in RULES or op.name in composites()
            return _REFUSED if is_known else self.refuse(f"{op.name}: there is no lowering rule", call.span)
        segment = self._open_segment()
        try:
            result = self.translation.apply(call, map_nest(self._receive, args), call)
        except NotStatic:
            return self.refuse(f"{op.name}: the size of its result depends on data", call.span)
        except RelayError as error:
            return self.refuse(f"{op.name}: {error.message.removeprefix(f'{op.name}: ')}", call.span)
        self._segments |= {
            tensor: segment for tensor in flatten(result) if not tensor.fixed and tensor not in self._segments
        }
        return result

    def _call_external(
        self, name: str, generate: Callable[[], tuple[ExternalKernel, Type]], args: Sequence[Any], span: Span | None
    ) -> Any:
        try:
            kernel, ty = generate()
        except RelayError as error:
            return self.refuse(f"{name}: {error.message}", span)
        reads, writes = tuple(map(self.store, flatten(tuple(args)))), tuple(map(Buffer, tensors_in(ty)))
        self._blocks[-1].append(Launch(kernel, reads, writes, ()))
        return unflatten(ty, map(_view_buffer, writes))

    def call_function(
        self, callee: TracedFunction, args: Sequence[Any], heads: tuple[_Head, ...], span: Span | None
    ) -> Task[Any]:
        function = callee.definition.function
        if not _is_plain(tuple(args)):
            return _REFUSED
        if compiler := function.attrs.get("Compiler"):
            if any(self.narrow(arg, param) is _REFUSED for arg, param in zip(args, function.params)):
                return _REFUSED
            return self._call_external(compiler, partial(self._external.generate_region, function), args, span)
        try:
            limits.check("unrolled_nodes", self.copied, "the size of the calls that are inlined")
            limits.check("block_depth", self.depth, "the depth of the branches and loops")
            types = zip((param.checked_type for param in function.params), map(self.translation.find_type, args))
            match_named_sizes(pair for pair in types if pair[0].has_variables and not function.type_params)
        except RelayError as error:
            return self.refuse(error.message, span)
        if head := next((head for head in heads if head.function is callee), None):
            pairs = [
                pair
                for old, new in zip(head.carried, args)
                if old is not None
                for pair in zip(flatten(old), flatten(new))
            ]
            if any(buffer.type.shape != tensor.shape for buffer, tensor in pairs):
                return self.refuse("a size changes from one turn of this loop to the next", span)
            self.assign([buffer for buffer, _ in pairs], [tensor for _, tensor in pairs])
            self._blocks[-1].append(Jump(head.loop))
            return _NEVER
        if (began := self.entered.get(function)) is not None and began < self.depth:
            return self.refuse(
                "the depth of this recursion depends on the inputs, and only tail calls can become a loop", span
            )
        if (cycle := self.structure.cycle(callee.definition)) is None:
            return (yield self.inline(callee, args, heads))

        # What the loop computes in its own terms changes only at the end of a turn.
        carried = [
            None if same and len(cycle.members) == 1 else map_nest(_make_buffer, arg)
            for arg, same in zip(args, cycle.unchanged)
        ]
        pairs = [
            pair
            for buffers, arg in zip(carried, args)
            if buffers is not None
            for pair in zip(flatten(buffers), flatten(arg))
        ]
        self.assign([buffer for buffer, _ in pairs], [tensor for _, tensor in pairs])
        self._blocks[-1].append(loop := Loop())
        with self._enter(loop.blocks[0]):
            params = [
                arg if buffers is None else map_nest(_view_buffer, buffers) for buffers, arg in zip(carried, args)
            ]
            result = yield self.inline(callee, params, (*heads, _Head(loop, callee, carried)))
        return self.refuse("this loop never ends", span) if result is _NEVER and not heads else result

    def trace_branch(self, frame: Frame, node: If, loop: Any) -> Task[Any]:
        condition, arms = self.look_up(frame, node.cond), frame.code.inner[node]
        if _is_plain(condition) and condition.fixed:
            return (yield self.trace_block(frame, arms[not self.translation.get_contents(condition, True)], loop))
        branch, values = (
            Branch((self.store(condition) if _is_plain(condition) else Buffer(TensorType((), "bool")),), ([], [])),
            [],
        )
        self._blocks[-1].append(branch)
        for block, arm in zip(branch.blocks, arms):
            with self._enter(block):
                values.append((yield self.trace_block(frame, arm, loop)))
        first, second = values
        if first is _NEVER or second is _NEVER:
            return second if first is _NEVER else first
        if not _is_plain((first, second)):
            is_closure = any(isinstance(each, TracedFunction | Op) for each in flatten((first, second)))
            return (
                self.refuse("C has no closures, and this `if` gives a function", node.span) if is_closure else _REFUSED
            )
        if self.translation.find_type(first) is not self.translation.find_type(second):
            return self.refuse("the branches give tensors of different sizes", node.span)
        results = map_nest(_make_buffer, first)
        for block, value in zip(branch.blocks, values):
            with self._enter(block):
                self.assign([*flatten(results)], [*flatten(value)])
        return map_nest(_view_buffer, results)

    def trace_main(self, module: IRModule, function: Function, args: list[Any]) -> Any:
        """The function's result. All that was refused on the way is raised as one error."""
        names = (var.name_hint for var, each in module.functions.items() if each is function)
        main = next(map(self.find_global, names), None) or TracedFunction(Definition(function, Scopes(function)))
        is_whole = _is_plain(tuple(args))
        result = trampoline(
            self.call_function(main, args, (), function.span) if is_whole else self.inline(main, args, ())
        )
        for tensor in flatten(result) if not self.refusals else ():
            if not isinstance(tensor, LazyTensor):
                self.refuse("C has no closures, and the result is a function", function.span)
            elif tensor.dtype not in C_TYPES:
                self.refuse(f"C has no type for the result's {tensor.dtype}", function.span)
        if self.refusals:
            raise _join_refusals(list(self.refusals.values()))
        return result

    def lower_block(self) -> list[Any]:
        """Puts kernels in the place of each segment."""
        pending = [top := self._blocks[0]]
        while pending:
            block, statements = pending.pop(), list[Any]()
            for statement in block:
                if isinstance(statement, _Segment):
                    add_steps(Plan([], steps=statements), statement.roots, self.buffers)
                else:
                    statements.append(statement)
                    pending += getattr(statement, "blocks", ())
            block[:] = statements
        return top


def _is_plain(value: Any) -> bool:
    return all(isinstance(each, LazyTensor) for each in flatten(value))


def _make_buffer(tensor: LazyTensor) -> Buffer:
    return Buffer(TensorType(tensor.shape, tensor.dtype))


def _view_buffer(buffer: Buffer, shape: tuple[int, ...] | None = None) -> LazyTensor:
    tensor = read_buffer(buffer, fixed=False)
    return tensor if shape is None else type(tensor)(shape=shape, dtype=tensor.dtype, buffer=buffer, fixed=False)


def _name_tensors(name: str, ty: Type) -> list[str]:
    if not isinstance(ty, TupleType):
        return [name]
    return [each for number, part in enumerate(ty.fields) for each in _name_tensors(f"{name}.{number}", part)]


@pause_collector()
def lower_program(
    module: IRModule,
    function: Function,
    inputs: Sequence[Any],
    processor: Processor,
    omitted: Mapping[str, Array] = {},
    interface: Interface = _USUAL,
) -> Program:
    """`function` is checked. For each of its parameters, `inputs` has a type, or else the arrays of a weight."""
    module, rolled = roll_module(module, function, inputs)
    with scheduling(CSchedule(processor)):
        tracer = _ProgramTracer(module, omitted, interface.name)
        first_values, facts = find_state(function), find_quantization(function)
        ports: dict[Var, list[Port]] = {}
        args: list[Any] = []
        for param, given in zip(function.params, inputs):
            if not isinstance(given, Type):
                args.append(map_nest(constant, given))
            elif problem := _find_problem(given):
                args.append(tracer.refuse(f"%{param.name_hint} is {given}: {problem}", param.span))
            else:
                parts = zip(_name_tensors(param.name_hint, given), tensors_in(given))
                ports[param] = [Port(name, ty, Buffer(ty), facts.get(param)) for name, ty in parts]
                args.append(unflatten(given, (_view_buffer(port.buffer) for port in ports[param])))

        tensors = [*flatten(result := tracer.trace_main(module, rolled, args))]
        count, stated = len(tensors) - len(first_values), function.attrs.get("output_tensor_names") or ()
        names = stated if len(stated) == count else [f"out{number}" for number in range(count)]
        results = zip(names, map(_make_buffer, tensors), [*list_results(function), *[function] * count])
        outputs = [Port(str(name), buffer.type, buffer, facts.get(node)) for name, buffer, node in results]
        state = [ports.pop(var)[0]._replace(first=tracer.store(constant(c.array))) for var, c in first_values.items()]
        if any(port.type.shape != tensor.shape for port, tensor in zip(state, tensors[count:])):
            raise RelayError("cannot compile to C: the state's size changes from one run to the next", function.span)
        for targets, values in (outputs, tensors[:count]), (state, tensors[count:]):
            tracer.assign([port.buffer for port in targets], values)
        given = [port for each in ports.values() for port in each]
        block = merge_copies(tracer.lower_block(), [*given, *state])
        return plan_memory(processor, interface, given, outputs, state, tracer.translation.find_type(result), block)


def lower_main(
    module: IRModule, weights: Mapping[str, Any], processor: Processor, interface: Interface = _USUAL
) -> Program:
    """The checked module's @main. `weights` has arrays for parameters and omitted constants, by name."""
    main = module["main"]
    inputs = [weights.get(param.name_hint, param.checked_type) for param in main.params]
    return lower_program(module, main, inputs, processor, weights, interface)


def _find_problem(ty: Type) -> str | None:
    if not holds_tensors(ty):
        return "C takes only tensors and tuples of them"
    if not ty.is_static:
        return "C needs all its sizes (give them with --shape)"
    return next((f"C has no type for {each.dtype}" for each in tensors_in(ty) if each.dtype not in C_TYPES), None)


def _join_refusals(refusals: list[RelayError]) -> RelayError:
    if len(refusals) == 1:
        return RelayError(f"cannot compile to C: {refusals[0].message}", refusals[0].span)
    shown = [str(error) for error in refusals[:_MOST_REFUSALS]]
    shown += (str(error).partition("\n")[0] for error in refusals[_MOST_REFUSALS:])
    return RelayError("\n".join([f"cannot compile to C, for {len(refusals)} reasons:", *shown]))
