"""Branches and loops over values."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from itertools import count as counting
from itertools import islice
from typing import NamedTuple, TypeAlias, cast

from relay.frontend.onnx_import.sizes import Size, max_size
from relay.frontend.onnx_import.tensors import concatenate, equal, full, stack, take, unsqueeze
from relay.frontend.onnx_import.values import Item, OptionalExpr, ShapedExpr, constant, expect, scalar
from relay.ir.build import pack_types, pack_values, project, tuple_of, with_lets
from relay.ir.dims import ANY, shapes_may_equal
from relay.ir.errors import RelayTypeError, require
from relay.ir.nodes import Call, Expr, Function, If, Let, Var
from relay.ir.types import TensorType, TupleType


class Choice(NamedTuple):
    """Results whose ranks depend on a condition. Whatever follows must be converted once for each side."""

    condition: ShapedExpr
    then: BranchResult
    otherwise: BranchResult


BranchResult: TypeAlias = "list[Item] | Choice"


def list_leaves(items: Sequence[Item]) -> list[ShapedExpr]:
    return [leaf for item in items for leaf in ([item] if isinstance(item, ShapedExpr) else item or ())]


def refilled(items: Sequence[Item], values: Iterator[ShapedExpr]) -> list[Item]:
    """`items` with other tensors in them."""
    return [
        next(values) if isinstance(item, ShapedExpr) else item and list(islice(values, len(item))) for item in items
    ]


def _structure(items: Sequence[Item]) -> list[object]:
    """What Relay must know of items, whichever way a run goes."""
    return [item.rank if isinstance(item, ShapedExpr) else item and _structure(item) for item in items]


def _common_shape(first: Sequence[object], second: Sequence[object]) -> list[object]:
    return [a if a == b else None for a, b in zip(first, second)]


def _type_for(shape: Sequence[object], dtype: str) -> TensorType:
    return TensorType([size if isinstance(size, int) else ANY for size in shape], dtype)


def _agreeing(value: ShapedExpr, other: ShapedExpr, ty: TensorType) -> Expr:
    """Relay's branches may not state two different sizes, so one that would is given the type `ty`, with a `?`."""
    if shapes_may_equal(value.type.shape, other.type.shape):
        return value.expr
    loosened = Var("any_size", ty)
    return Let(loosened, value.expr, loosened).set_type(ty)


def _unpack_values(expr: Expr, shapes: Sequence[Sequence[object]]) -> list[ShapedExpr]:
    is_tuple = isinstance(expr.checked_type, TupleType)
    return [ShapedExpr(project(expr, index) if is_tuple else expr, shape) for index, shape in enumerate(shapes)]


def choose(condition: ShapedExpr, then: BranchResult, otherwise: BranchResult) -> BranchResult:
    """Relay's `if`, where the two sides can have one type."""
    if isinstance(then, Choice) or isinstance(otherwise, Choice):
        return Choice(condition, then, otherwise)
    expect(len(then) == len(otherwise), f"one branch has {len(then)} results, and the other {len(otherwise)}")
    if _structure(then) != _structure(otherwise):
        return Choice(condition, then, otherwise)
    pairs = list(zip(list_leaves(then), list_leaves(otherwise)))
    for x, y in pairs:
        expect(x.dtype == y.dtype, f"one branch gives {x.type}, and the other {y.type}")
    shapes = [_common_shape(x.shape, y.shape) for x, y in pairs]
    types = [_type_for(shape, x.dtype) for shape, (x, _) in zip(shapes, pairs)]
    first = pack_values([_agreeing(x, y, ty) for (x, y), ty in zip(pairs, types)])
    expr = If(condition.expr, first, pack_values([y.expr for _, y in pairs]))
    return refilled(then, iter(_unpack_values(expr.set_type(pack_types(types)), shapes)))


def select(condition: ShapedExpr, then: ShapedExpr, otherwise: ShapedExpr) -> ShapedExpr:
    result = choose(condition, [then], [otherwise])[0]
    assert isinstance(result, ShapedExpr)
    return result


def _only_if(condition: ShapedExpr, outcome: BranchResult) -> BranchResult:
    """`outcome`, or an index out of range in a run where `condition` does not hold."""
    if isinstance(outcome, Choice):
        return Choice(outcome.condition, _only_if(condition, outcome.then), _only_if(condition, outcome.otherwise))
    index = (~condition).cast("int64")
    return refilled(outcome, (take(unsqueeze(value, 0), index) for value in list_leaves(outcome)))


def build_branch(
    condition: ShapedExpr, then: Callable[[], BranchResult], otherwise: Callable[[], BranchResult], *, lenient: bool
) -> BranchResult:
    """Converts the sides that can run. If `lenient`, one may be ill typed, and is then an error when it runs."""
    if condition.array is not None:
        return then() if condition.array else otherwise()
    outcomes: list[BranchResult | None] = []
    faults = []
    for side in (then, otherwise):
        try:
            outcomes.append(side())
        except RelayTypeError as fault:
            if not lenient:
                raise
            outcomes.append(None)
            faults.append(fault)
    first, second = outcomes
    if first is not None:
        return _only_if(condition, first) if second is None else choose(condition, first, second)
    if second is None:
        raise faults[0]
    return _only_if(~condition, second)


class Round(NamedTuple):
    """What one iteration gives."""

    state: list[Item]
    rows: list[ShapedExpr]
    """Those of all iterations are stacked."""
    goes_on: ShapedExpr = constant(True, "bool")


LoopBody: TypeAlias = Callable[[ShapedExpr, list[Item], list[Item]], Round]
"""Takes the iteration's number, the state, and what it reads from outside the loop."""


VaryingAxes: TypeAlias = set[tuple[int, int]]
"""The positions of the loop-carried tensors, and their axes, whose sizes were seen to change."""
_MOST_TRIALS = 8


def build_loop(
    body: LoopBody,
    count: Size | None,
    starts: OptionalExpr,
    state: list[Item],
    outside: list[Item],
    *,
    unroll: int,
    varying: VaryingAxes,
) -> tuple[list[Item], list[ShapedExpr]]:
    """The last state and the stacked rows. There are at most `count` iterations, and none unless `starts` holds.

    A loop that is known to end within `unroll` iterations is written out, so that its shapes stay static. `varying` is
    added to. To keep it for the next conversion of the same body stops the trials of nested loops from multiplying.
    """
    starts = starts or constant(True, "bool")
    if isinstance(count, int) and 0 < count <= unroll:
        rounds: list[list[ShapedExpr]] = []
        last = Round(state, [], starts)
        while len(rounds) < count and last.goes_on.array:
            last = body(scalar(len(rounds)), last.state, outside)
            rounds.append(last.rows)
        if rounds and (len(rounds) == count or last.goes_on.array is not None):
            return last.state, [stack(rows, 0) for rows in zip(*rounds)]
    return _recursion(body, count, starts, state, outside, varying)


def _variable(name: str, shape: Sequence[object], dtype: str) -> ShapedExpr:
    return ShapedExpr(Var(name, _type_for(shape, dtype)), shape)


def _recursion(
    body: LoopBody, count: Size | None, starts: ShapedExpr, state: list[Item], outside: list[Item], varying: VaryingAxes
) -> tuple[list[Item], list[ShapedExpr]]:
    lets: list[tuple[Var, Expr]] = []

    def bind_outside(value: ShapedExpr) -> ShapedExpr:
        """Without a `let`, what only the loop reads would be computed in every iteration."""
        if not value.expr.children:
            return value
        variable = Var("outside", value.type)
        lets.append((variable, value.expr))
        return ShapedExpr(variable, value.shape, value.elements if value.is_known_in_part else None)

    outside = refilled(outside, map(bind_outside, list_leaves(outside)))
    index, goes_on, first = _variable("iteration", (), "int64"), _variable("goes_on", (), "bool"), list_leaves(state)
    # A size is taken to stay the same, until an iteration is seen to change it.
    for trial in counting(1):
        shapes = [
            [None if (at, axis) in varying else size for axis, size in enumerate(value.shape)]
            for at, value in enumerate(first)
        ]
        carried = [_variable("state", shape, value.dtype) for shape, value in zip(shapes, first)]
        result = body(index, refilled(state, iter(carried)), outside)
        problem = "Relay needs each loop-carried value to keep its rank, and each sequence its length"
        require(_structure(result.state) == _structure(state), problem)
        for before, after in zip(first, list_leaves(result.state)):
            expect(before.dtype == after.dtype, f"a loop-carried {before.type} becomes {after.type}")
        kept = [_common_shape(shape, after.shape) for shape, after in zip(shapes, list_leaves(result.state))]
        if kept == shapes:
            break
        # A change may pass along all the state, one tensor in each trial. Before long every size is given up.
        sizes = (((at, axis), size) for at, shape in enumerate(kept) for axis, size in enumerate(shape))
        varying.update(place for place, size in sizes if size is None or trial == _MOST_TRIALS)

    is_counted = count is not None and bool(starts.array) and bool(result.goes_on.array)
    stacks = [_variable("rows", (None, *row.type.shape), row.dtype) for row in result.rows]
    # Each parameter, with its first value and its next.
    slots = [(index, scalar(0), index + 1), *([] if is_counted else [(goes_on, starts, result.goes_on)])]
    slots += zip(carried, first, list_leaves(result.state))
    slots += ((rows, _no_rows(row), _appended(rows, row, index)) for rows, row in zip(stacks, result.rows))
    tests = [*([] if count is None else [index < bind_outside(scalar(count))]), *([] if is_counted else [goes_on])]

    finished = tuple_of(value.expr for value in (*carried, *stacks))
    name, params = Var("loop"), [cast(Var, parameter.expr) for parameter, _, _ in slots]
    again = Call(name, [following.expr for _, _, following in slots])
    function = Function(params, If(reduce(ShapedExpr.__and__, tests).expr, again, finished), finished.known_type)
    expr = with_lets([*lets, (name, function)], Call(name, [initial.expr for _, initial, _ in slots]))
    height = max_size(count, 0) if is_counted and count is not None else None
    stacked = [(height, *row.type.shape) for row in result.rows]
    results = _unpack_values(expr.set_type(finished.known_type), [*shapes, *stacked])
    return refilled(state, iter(results)), results[len(first) :]


def _no_rows(row: ShapedExpr) -> ShapedExpr:
    return full([0, *(size if isinstance(size, int) else 0 for size in row.shape)], 0, row.dtype)


def _appended(rows: ShapedExpr, row: ShapedExpr, index: ShapedExpr) -> ShapedExpr:
    row = unsqueeze(row, 0)
    longer = concatenate([rows, row], 0)
    return longer if row.type.is_static else select(equal(index, 0), row, longer)
