"""Rolls the unrolled steps of a recurrent layer into a loop, so that its code does not grow with them.

Two nodes that may end successive steps are compared, which gives the last step as a template. That is then matched
against earlier steps for as long as it fits. Steps may differ only in their state, and in offsets that move evenly.
"""

from __future__ import annotations

import heapq
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, cast

import numpy as np

from relay.c.preallocation import preallocate_rows
from relay.ir.build import call, const, tensor_type, tuple_of
from relay.ir.composite import composites
from relay.ir.composites.shapes import cast_to, reshape_to, transpose_to
from relay.ir.loops import Carried, build_loop
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, Tuple, TupleGetItem, Var
from relay.ir.op import declaration_of, op_name
from relay.ir.ops.slices import axis_slices, resolve_slice
from relay.ir.scopes import Scopes
from relay.ir.tensor import Array
from relay.ir.traversal import reachable, rebuild_node
from relay.ir.types import TensorType, tensors_in

_LEAST_TURNS, _LEAST_SAVED_NODES = 3, 24
_MOST_LOOKALIKES = 12
"""Earlier nodes that are tried as a node's twin in the step before."""
_LONGEST_STEP = 2000


class _Offset(NamedTuple):
    """A slice of `source` from `start` along `axis`. With no source, it is the integer `start`."""

    start: int
    source: Expr | None = None
    axis: int = 0


class _Join(NamedTuple):
    """A `stack` or `concatenate` whose last parts end successive steps, or whose first do so backwards."""

    call: Call
    is_reversed: bool


@dataclass
class _Step:
    """The nodes of the last step, by what they are to the loop. All but `body` are its leaves."""

    end: Expr
    body: list[Expr] = field(default_factory=list)
    """Users come first."""
    invariants: list[Expr] = field(default_factory=list)
    strides: dict[Expr, int] = field(default_factory=dict)
    """How far each offset moves in a turn."""
    state: dict[Expr, Expr] = field(default_factory=dict)
    """For each value from the step before, what this step passes on in its place."""


class _Graph:
    """Numbers a function's values, so that equal ones have one number, as the weights of all steps do."""

    def __init__(self, function: Function, weights: Mapping[Expr, Array]) -> None:
        scopes, numbers = Scopes(function), dict[Hashable, int]()
        self.order, self.positions = scopes.order, {node: at for at, node in enumerate(scopes.order)}
        self.values: dict[Expr | None, int] = {}
        self.forms: dict[Expr, int] = {}
        """The same for nodes that differ only in their operands. A node that cannot be part of a step has none."""
        for node in self.order:
            key: Hashable = node
            if (form := self._describe_form(node)) is not None:
                self.forms[node] = numbers.setdefault((form, node.known_type, scopes.home[node]), len(numbers))
                key = (self.forms[node], *map(self.values.__getitem__, node.operands))
            elif isinstance(node, Constant) or node in weights:
                key = node.known_type, bytes(node.raw) if isinstance(node, Constant) else weights[node].tobytes()
            self.values[node] = numbers.setdefault(key, len(numbers))

    def _describe_form(self, node: Expr) -> Hashable:
        ty, declaration = node.known_type, declaration_of(node)
        if ty is None or not ty.is_static or not all(each.nbytes for each in tensors_in(ty)):
            return None
        if not isinstance(node, Call):
            return node.index if isinstance(node, TupleGetItem) else "tuple" if isinstance(node, Tuple) else None
        if not declaration or declaration.has_effect or declaration.reads_literals:
            return None
        known = composites()[declaration.name].known if declaration.name in composites() else ()
        return node.op, node.attrs.key, *(self.values[node.args[at]] for at in known)  # Those must stay constants.

    def list_seeds(self) -> Iterator[tuple[Sequence[Expr], _Join | None]]:
        """Nodes that may end steps, the latest first, and the call that joins them if there is one."""
        lookalikes = defaultdict(list)
        for node, form in self.forms.items():
            lookalikes[form].append(node)
        for node in reversed(self.forms):
            (earlier := lookalikes[self.forms[node]]).pop()
            parts = node.operands[0] if op_name(node) in ("stack", "concatenate") else None
            if isinstance(node, Call) and isinstance(parts, Tuple) and len(parts) >= _LEAST_TURNS:
                yield from ((parts.fields[::-1], _Join(node, False)), (parts.fields, _Join(node, True)))
            yield from (((node, other), None) for other in earlier[: -_MOST_LOOKALIKES - 1 : -1] if len(earlier) > 1)

    def measure_shift(self, node: Expr, earlier: Expr) -> int | None:
        """How far the offset `node` lies past `earlier`, if they differ in nothing else."""
        if not ((new := _find_offset(node)) and (old := _find_offset(earlier))):
            return None
        is_alike = new.axis == old.axis and self.values.get(new.source) == self.values.get(old.source)
        return new.start - old.start if is_alike else None

    def find_step(self, end: Expr, earlier_end: Expr) -> _Step | None:
        step, twins, successors = _Step(end), {end: earlier_end}, {earlier_end: end}
        pending = [-self.positions[end]]
        while pending:
            twin = twins[node := self.order[-heapq.heappop(pending)]]
            if node.known_type is not twin.known_type or len(step.body) > _LONGEST_STEP:
                return None
            if self.values[node] == self.values[twin]:
                step.invariants.append(node)
            elif stride := self.measure_shift(node, twin):
                step.strides[node] = stride
            elif node in successors:
                step.state[node] = successors[node]
            elif node in self.forms and self.forms[node] == self.forms.get(twin):
                step.body.append(node)
                for operand, other in zip(node.operands, twin.operands):
                    if operand not in twins:
                        twins[operand], successors[other] = other, operand
                        heapq.heappush(pending, -self.positions[operand])
            else:
                return None
        return step

    def match_steps(self, step: _Step, ends: Sequence[Expr]) -> list[dict[Expr, Expr]]:
        """For each turn, from the last back, the node that stands for each of the template's."""
        turns = [{node: node for node in (*step.body, *step.strides, *step.state)}]
        while len(turns) != len(ends):
            wanted = [(passed, turns[-1][node]) for node, passed in step.state.items()]
            found = self._match_step(step, [*wanted, *((step.end, end) for end in ends[len(turns) :][:1])], turns[-1])
            if found is None:
                break
            turns.append(found)
        return turns

    def _match_step(
        self, step: _Step, wanted: list[tuple[Expr, Expr]], later: Mapping[Expr, Expr]
    ) -> dict[Expr, Expr] | None:
        found, values = {node: node for node in step.invariants}, self.values

        def bind(node: Expr, other: Expr) -> bool:
            return node.known_type is other.known_type and values[found.setdefault(node, other)] == values[other]

        fits = all(bind(*pair) for pair in wanted) and all(
            self.forms[node] == self.forms.get(found[node]) and all(map(bind, node.operands, found[node].operands))
            for node in step.body
        )
        fits = fits and all(self.measure_shift(later[node], found[node]) == n for node, n in step.strides.items())
        return found if fits else None


def _find_offset(node: Expr) -> _Offset | None:
    if isinstance(node, Constant):
        return (
            _Offset(int(node.item()))
            if node.known_type.dtype in ("int32", "int64") and not node.known_type.rank
            else None
        )
    piece = node.tuple_value if isinstance(node, TupleGetItem) else node
    if op_name(piece) != ("strided_slice" if piece is node else "split"):
        return None
    assert isinstance(piece, Call)
    (source,), attrs = piece.args, piece.attrs
    if not (whole := tensor_type(source)).is_static or not tensor_type(node).nbytes:
        return None
    if isinstance(node, TupleGetItem):
        axis, sections = attrs.axis % whole.rank, attrs.indices_or_sections
        length = tensor_type(node).concrete_shape[axis]
        return _Offset(node.index * length if isinstance(sections, int) else [0, *sections][node.index], source, axis)
    parts = list(map(resolve_slice, whole.concrete_shape, axis_slices(whole.rank, **attrs)))
    cut = [axis for axis, part in enumerate(parts) if part != (0, 1, whole.shape[axis])]
    return _Offset(parts[cut[0]].start, source, cut[0]) if len(cut) == 1 and parts[cut[0]].step == 1 else None


class _Loop:
    """The loop for some turns. Rows of a stack lie in the order of the turns, or against it if `is_reversed`."""

    def __init__(self, step: _Step, turns: Sequence[Mapping[Expr, Expr]], stacked: Sequence[Expr], is_reversed: bool):
        self.step, self.count, self.is_reversed = step, len(turns), is_reversed
        turn, first = Var("turn", TensorType((), "int32")), turns[-1]
        kept: list[Carried] = []

        def keep(value: Expr) -> Expr:
            if not value.children:
                return value
            kept.append(Carried.keep("invariant", value))
            return kept[-1].var

        inner: dict[Expr, Expr] = {node: keep(node) for node in step.invariants}
        inner |= {node: Var("state", node.known_type) for node in step.state}
        for node, stride in step.strides.items():
            start, source, axis = cast(_Offset, _find_offset(first[node]))
            inner[node] = position = cast_to(turn, "int32" if source else tensor_type(node).dtype) * stride + start
            if source:
                bounds = (const(bound, "int32") for bound in (0, tensor_type(node).shape[axis], 1))
                positions = call("arange", *bounds, dtype="int32") + position
                inner[node] = call("take", keep(source), positions, axis=axis, mode="clip")
        for node in reversed(step.body):
            inner[node] = rebuild_node(node, inner).set_type(node.known_type)

        carried = [Carried(cast(Var, inner[node]), first[node], inner[passed]) for node, passed in step.state.items()]
        place = reshape_to(self.count - 1 - turn if is_reversed else turn, (1,))
        for node in stacked:
            blank = call("zeros", shape=(self.count, *tensor_type(node).shape), dtype=tensor_type(node).dtype)
            rows = Var("rows", blank.known_type)
            carried.append(Carried(rows, blank, call("scatter_nd", rows, place, inner[node])))
        results = build_loop(turn < self.count, [*carried, *kept, Carried(turn, const(0, "int32"), turn + 1)])
        self.last, self.stacks = dict(zip(step.state.values(), results)), dict(zip(stacked, results[len(step.state) :]))

    def get_value(self, node: Expr, back: int) -> Expr:
        """That of a node of the template, so many turns before the last."""
        if not back and node in self.last:
            return self.last[node]
        row = back if self.is_reversed else self.count - 1 - back
        return call("take", self.stacks[node], const(row, "int32"), axis=0)


def _join_rows(join: Call, is_reversed: bool, rows: Expr) -> Expr:
    """`join`, with a stack of rows for its last parts, or for its first."""
    axis, (count, *shape) = join.attrs.axis % tensor_type(join).rank, tensor_type(rows).concrete_shape
    parts = join.args[0].children[count:] if is_reversed else join.args[0].children[:-count]
    if op_name(join) == "stack":
        parts = tuple(call("expand_dims", part, axis=axis) for part in parts)
        shape.insert(axis, 1)
    if any(size != 1 for size in shape[:axis]):
        rows = transpose_to(rows, [*range(1, axis + 1), 0, *range(axis + 1, tensor_type(rows).rank)])
    block = reshape_to(rows, (*shape[:axis], count * shape[axis], *shape[axis + 1 :]))
    return call("concatenate", tuple_of((block, *parts) if is_reversed else (*parts, block)), axis=axis)


def _replace_steps(function: Function, step: _Step, turns: list[dict[Expr, Expr]], join: _Join | None) -> Function:
    stateful = set(step.state)
    for node in reversed(step.body):
        if not stateful.isdisjoint(node.operands):
            stateful.add(node)
    # What does not depend on the state is cheaper to compute again than to keep.
    offered = [node for node in step.body if node in stateful and isinstance(node.known_type, TensorType)]
    places = {turn[node]: (node, back) for back, turn in enumerate(turns) for node in offered}
    rows = Var("rows", join and tensor_type(step.end).with_shape((len(turns), *tensor_type(step.end).shape)))
    joined: dict[Expr, Expr] = {join.call: _join_rows(*join, rows)} if join else {}

    def list_needed(node: Expr) -> Sequence[Expr]:
        return (joined[node],) if node in joined else () if node in places else node.children

    order = reachable([cast(Expr, function)], list_needed)
    used = [places[node] for node in order if node in places]
    stacked = [*[step.end] * bool(join), *(node for node, back in used if back or node not in step.state.values())]
    loop = _Loop(step, turns, list(dict.fromkeys(stacked)), bool(join and join.is_reversed))
    new: dict[Expr, Expr] = {}
    for node in order:
        if node in joined or node is rows:
            new[node] = new[joined[node]] if node in joined else loop.stacks[step.end]
        elif node in places:
            new[node] = loop.get_value(*places[node])
        else:
            new[node] = rebuild_node(node, new).set_type(node.known_type)
    return cast(Function, new[function])


def roll_loops(function: Function, weights: Mapping[Expr, Array]) -> Function:
    """A function that gives what the checked `function` does, if its parameters in `weights` have those values."""
    if function.attrs.get("Compiler"):  # Its generator must get it as it is.
        return function
    while True:
        graph = _Graph(function, weights)
        for ends, join in graph.list_seeds():
            step = graph.find_step(*ends[:2])
            if not step or not (join or (step.strides and step.end in step.state.values())):
                continue
            turns = graph.match_steps(step, ends if join else ())
            if len(turns) >= _LEAST_TURNS and (len(turns) - 1) * len(step.body) >= _LEAST_SAVED_NODES:
                function = _replace_steps(function, step, turns, join)
                break
        else:
            return function


def roll_module(module: IRModule, entry: Function, inputs: Sequence[object]) -> tuple[IRModule, Function]:
    """The module and `entry` with their loops. Those of `inputs` that are arrays are the weights of `entry`."""
    weights: dict[Expr, Array] = {var: each for var, each in zip(entry.params, inputs) if isinstance(each, np.ndarray)}
    rolled = {each: roll_loops(preallocate_rows(each), weights) for each in {entry, *module.functions.values()}}
    result = module.copy()
    for name, function in module.functions.items():
        result[name] = rolled[function]
    return result, rolled[entry]
