"""Kernels that are plain nests of loops: elementwise operators, folds over windows, sweeps and borders."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from relay.c.vectors import VectorPrinter, find_stride
from relay.codegen.bounds import Bounds, get_range
from relay.codegen.fusion import Group
from relay.codegen.indices import (
    Index,
    Point,
    collapse_axes,
    count_points,
    is_inside,
    make_counter,
    make_index,
    make_point,
    replace_axes,
    unravel,
)
from relay.codegen.scalars import Scalar, compare, get_identity, is_narrow, operate, select
from relay.codegen.tensors import (
    Element,
    Joined,
    LazyTensor,
    Load,
    Map,
    Reader,
    Rows,
    Sweep,
    find_loads,
    invert_order,
    permute,
)
from relay.interp.sizes import estimate, is_fixed, surely, upper_bound
from relay.ir import dtypes
from relay.ir.traversal import reachable

_LEAST_VECTOR = 4
"""Iterations of a loop that is worth a vector."""
_MOST_UNROLLED = 25
_LONGEST_SUM = 1 << 10
"""Terms that one float is given in turn. More would drift, so they go into partial sums."""
_COSTLY = ("exp", "erf", "tanh", "sigmoid", "log", "power")


def list_values(*roots: Scalar) -> list[Scalar]:
    return reachable(roots, lambda value: value.args)


def depends_on(value: Scalar, *indices: Index) -> bool:
    return not {counter for index in indices for counter in index.args}.isdisjoint(list_values(value))


def suits_vectors(code: VectorPrinter, index: Index, values: Sequence[Scalar]) -> bool:
    """Whether a loop is long enough, and reads the largest tensors that depend on it in order."""
    if (
        code.processor.lanes == 1
        or not index.args
        or estimate(index.high) + 1 < _LEAST_VECTOR
        or not all(map(code.holds, values))
    ):
        return False
    strides: dict[Scalar, int | None] = {}
    loads = [
        (estimate(load.detail.size), find_stride(load.offset, index.args[0], code.processor.lanes, strides))
        for load in find_loads(*values)
    ]
    largest = max((size for size, stride in loads if stride != 0), default=0)
    is_in_order = all(stride is not None for size, stride in loads if size == largest)
    return is_in_order or (code.processor.is_host and any(value.opcode in _COSTLY for value in list_values(*values)))


def _merge_axes(tensor: LazyTensor, element: Element) -> tuple[Point, Point, Scalar]:
    """Counters in the order of memory, with one for axes that every access takes as one; the point; and its element."""
    shape = permute(tensor.shape, tensor.order)
    counters = make_point(shape)
    value = element(Reader(), point := permute(counters, invert_order(tensor.order)))
    sums = [each.terms for each in list_values(value, tensor.offset(point)) if isinstance(each, Index)]
    runs: list[list[int]] = []
    for axis, index in enumerate(counters):
        last = next((counters[each] for each in (runs[-1][::-1] if runs else ()) if counters[each].args), None)
        joins = bool(runs) and (
            last is None
            or not index.args
            or all(surely(each.get(last.args[0], 0) == each.get(index.args[0], 0) * shape[axis]) for each in sums)
        )
        runs = [*runs[:-1], [*runs[-1], axis]] if joins else [*runs, [axis]]
    if len(runs) >= sum(bool(index.args) for index in counters):
        return counters, point, value
    counters = make_point(math.prod(permute(shape, run)) for run in runs)
    point = permute(
        [each for index, run in zip(counters, runs) for each in unravel(index, permute(shape, run))],
        invert_order(tensor.order),
    )
    return counters, point, element(Reader(), point)


def _write_elements(code: VectorPrinter, tensor: LazyTensor, element: Element, *, in_threads: bool = True) -> None:
    counters, point, value = _merge_axes(tensor, element)
    last = next((index for index in counters[::-1] if index.args), make_index(0))
    with code.loops(
        counters,
        last if suits_vectors(code, last, [value]) else None,
        len(list_values(value)) // 4 * in_threads + in_threads,
    ):
        code.store(tensor, point, value)
    for source in {load.detail for load in code.loads} if not tensor.home else ():
        is_in_step = all(
            load.offset is tensor.offset(point)
            for load in code.loads
            if code.find_buffer(load.detail) is code.find_buffer(source)
        )
        if is_in_step and (source.dtype == tensor.dtype or dtypes.itemsize(tensor.dtype) == 1):
            code.leads[code.find_buffer(source)] = 0


def generate_map(code: VectorPrinter, group: Group) -> None:
    assert isinstance(group.first, Map)
    _write_elements(code, group.first, group.first.element)


def generate_sweep(code: VectorPrinter, group: Group) -> None:
    tensor = group.first
    assert isinstance(tensor, Sweep)
    first = tensor.inputs[0]
    value = Reader()(first, point := make_point(tensor.shape))
    is_same = isinstance(value, Load) and value.offset is tensor.offset(point)
    with code.block(f"if ({code.point_to(value.detail)} != out)" if is_same else ""):
        _write_elements(code, tensor, lambda read, point: read(first, point), in_threads=False)
    code.loads.clear()
    if 0 not in tensor.steps:
        with code.loops(step := make_point(tensor.steps, "step")):
            writes = tensor.update(Reader(), tensor, step)
            code.name(*(part for write in writes for part in (write.element, write.guard)))
            for point, element, guard in writes:
                with code.when(guard):
                    code.store(tensor, point, element)
    for load in code.loads:
        code.leads.pop(code.find_buffer(load.detail), None)


def generate_border(code: VectorPrinter, group: Group) -> None:
    tensor = group.first
    assert isinstance(tensor, Joined) and tensor.border
    part = tensor.inputs[0]
    assert part.home
    shape, inner, start = (permute(each, tensor.order) for each in (tensor.shape, part.shape, part.home[1]))
    counters = make_point(shape)
    axis = max((axis for axis in range(tensor.rank) if not surely(shape[axis] == inner[axis])), default=0)
    rest = make_counter("i", math.prod(shape[axis + 1 :]))
    point = permute((*counters[: axis + 1], *unravel(rest, shape[axis + 1 :])), invert_order(tensor.order))
    value = tensor.border(Reader(), point)
    with code.loops(counters[: axis + 1]):
        with code.when(
            is_inside((index - first for index, first in zip(counters[: axis + 1], start)), inner[: axis + 1])
        ):
            code.line(f"{code.emit_scalar(counters[axis])} += {inner[axis] - 1};" if counters[axis].args else "return;")
            code.line("continue;")
        with code.loop(rest, is_vector=suits_vectors(code, rest, [value])):
            code.store(tensor, point, value)


@dataclass(eq=False, repr=False, kw_only=True)
class Channelwise(Rows):
    """A depthwise convolution, whose weights stay in registers while it goes through a channel."""

    channel_axis: int
    has_vectors: bool = True
    is_paired: bool = False
    """Whether its input is int16, of which SMLAD takes two neighbours at once."""
    stage: Callable[[VectorPrinter, Group], Callable[[Point], None]] | None = None
    """Sets up a copy of one channel, and gives what fills that for the channel of a point."""


class _Fold(NamedTuple):
    operator: str
    total: Scalar
    terms: list[Scalar]
    """One for each tap if they are written out, and otherwise one in the counters of the window."""


def generate_rows(code: VectorPrinter, group: Group) -> None:
    tensor, read, folds = group.first, Reader(), list[_Fold]()
    assert isinstance(tensor, Rows)
    count, rows, taps = (
        math.prod(tensor.window),
        make_point(collapse_axes(tensor.shape, tensor.across)),
        make_point(tensor.window, "k"),
    )
    is_unrolled = isinstance(tensor, Channelwise) and is_fixed(count) and count <= _MOST_UNROLLED

    def fold(operator: str, dtype: str, element: Element) -> Scalar:
        points = (
            [unravel(make_index(tap), tensor.window) for tap in range(count)]
            if is_unrolled
            else [taps] * (0 not in tensor.window)
        )
        terms = [element(read, point) for point in points]
        total = code.make_variable(code.make_name("total"), dtype, _bound_fold(code, operator, dtype, terms, count))
        is_paired = isinstance(tensor, Channelwise) and tensor.is_paired and is_unrolled and dtype == "int32"
        folds.append(_Fold(operator, total, _pair_terms(code, terms) if is_paired else terms))
        return total

    element = tensor.row(fold, rows)
    point, value = group.finish(read, replace_axes(rows, tensor.across, taps), element(read, taps))
    terms = [term for each in folds for term in each.terms]
    last_tap = next((index for index in taps[::-1] if index.args), make_index(0))
    order = [index for index in permute(rows, tensor.order) if index.args]
    are_held = all(code.holds(each.total) and each.total.dtype != "bool" for each in folds)
    is_along_rows = are_held and bool(order) and suits_vectors(code, order[-1], terms)
    are_wide = not any(is_narrow(each.total.dtype) for each in folds)
    is_along_taps = are_held and are_wide and not is_unrolled and suits_vectors(code, last_tap, terms)
    vector = (
        order[-1]
        if is_along_rows and (not is_along_taps or estimate(last_tap.high) < code.processor.lanes - 1)
        else None
    )
    tap_vector = last_tap if is_along_taps and vector is None else None

    inner: list[Index] = []
    if isinstance(tensor, Channelwise):
        channel = rows[tensor.channel_axis]
        vector, tap_vector = (
            channel if tensor.has_vectors and channel.args and all(map(code.holds, terms)) else None,
            None,
        )
        places = [index for index in order if index is not channel and index is not rows[0]]
        inner = places if tensor.stage else places[-1:]
        order = [*(index for index in order if index not in inner and index is not channel), channel]
    refill = tensor.stage(code, group) if isinstance(tensor, Channelwise) and tensor.stage else None
    work = (len(list_values(*terms, value)) // 4 + 1) * (
        1 if is_unrolled else estimate(count) // (code.processor.lanes if tap_vector else 1)
    )
    with code.loops(order, vector, work * count_points(index.high + 1 for index in inner)):
        if refill:
            refill(rows)
        if inner:
            code.name(
                *(
                    load
                    for load in find_loads(*terms, value)
                    if load.detail.fixed
                    and not depends_on(load, *inner, *taps)
                    and all(each.total not in list_values(load) for each in folds)
                )
            )
            code.name(*(term.args[1] for term in terms if term.opcode == "pairs"))
        with code.loops(inner):
            # The powers of a softmax wait in the result, so that they are computed once.
            kept = [
                term
                for term in terms
                if tensor.across
                and term.dtype == group.result.dtype
                and term.opcode in _COSTLY
                and term in list_values(value)
            ]
            for each in folds:
                keep = (lambda: code.store(group.result, point, kept[0])) if kept and kept[0] in each.terms else None
                _generate_fold(code, each, () if is_unrolled else taps, tap_vector, keep)
            with code.loops(taps if tensor.across else (), tap_vector):
                if kept:
                    code.alias(kept[0], Reader()(group.result, point))
                code.store(group.result, point, value)


def _bound_fold(code: VectorPrinter, operator: str, dtype: str, terms: Sequence[Scalar], count: int) -> Bounds | None:
    if dtypes.is_float(dtype) or operator != "add" or not terms:
        return None
    lows, highs = zip(*map(code.opcodes.bounds.find, terms))
    bounds = Bounds(min(*lows, 0) * upper_bound(count), max(*highs, 0) * upper_bound(count))
    return bounds if bounds.is_within(get_range(dtype)) else None


def _pair_terms(code: VectorPrinter, terms: list[Scalar]) -> list[Scalar]:
    """Joins the products whose inputs are neighbours."""
    paired, loads = list[Scalar](), [find_loads(term.args[0])[0] for term in terms]
    while terms:
        count = 2 if len(terms) > 1 and loads[1].offset is loads[0].offset + 1 else 1
        if count == 2:
            inputs = Load("load_pair", loads[0].args, "int32", loads[0].detail)
            weights = code.opcodes.call_helper("join_halves", (terms[0].args[1], terms[1].args[1]))
        paired.append(Scalar("pairs", (inputs, weights), "int32") if count == 2 else terms[0])
        terms, loads = terms[count:], loads[count:]
    return paired


def _add_term(operator: str, total: Scalar, term: Scalar) -> Scalar:
    if term.opcode == "pairs":
        return Scalar("helper", (*term.args, total), "int32", "dot_pairs")
    if operator == "add" and term.opcode == "multiply":
        return Scalar("multiply_add", (*term.args, total), total.dtype)
    return operate(operator, total, term)


def _generate_fold(
    code: VectorPrinter, fold: _Fold, taps: Sequence[Index], vector: Index | None, keep: Callable[[], None] | None
) -> None:
    operator, total, terms = fold
    identity, bounds = (
        get_identity(operator, total.dtype),
        None if dtypes.is_float(total.dtype) else code.opcodes.bounds.find(total),
    )

    def start(variable: Scalar) -> None:
        if vector is None:
            code.declare(variable, identity)
        else:
            code.declare_partial(variable, identity)

    def add_terms(variable: Scalar, taps: Sequence[Index]) -> None:
        length = count_points(index.high + 1 for index in taps) // (code.processor.lanes if vector else 1)
        if operator == "add" and bounds is None and length > _LONGEST_SUM and len(taps) > 1:
            with code.loop(taps[0]):
                start(part := code.make_variable(code.make_name("part"), total.dtype))
                add_terms(part, taps[1:])
                code.line(f"{variable.detail} += {part.detail};")
        elif operator == "add" and bounds is None and length > _LONGEST_SUM:
            # Kahan's sum: `lost` is what the last addition rounded away.
            start(lost := code.make_variable(code.make_name("lost"), total.dtype))
            with code.loops(taps, vector):
                code.mark_varying(variable, lost)
                grown = operate("add", variable, term := operate("subtract", terms[0], lost))
                code.name(terms[0], grown)
                error = operate("subtract", operate("subtract", grown, variable), term)
                code.accumulate(lost, select(compare(operate("abs", error), "<", math.inf), error, identity))
                code.accumulate(variable, grown)
                keep and keep()
        else:
            with code.loops(taps, vector):
                code.mark_varying(variable)
                for term in terms:
                    if keep:
                        code.name(term)
                        keep()
                    code.accumulate(variable, _add_term(operator, variable, term))

    start(partial := total if vector is None else code.make_variable(code.make_name("lanes"), total.dtype, bounds))
    if terms:
        add_terms(partial, [index for index in taps if index.args])
    if vector is not None:
        code.reduce_lanes(operator, partial.detail, total)
