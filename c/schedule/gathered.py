"""Products on a microcontroller: the inputs of a few rows are gathered once, and then meet all the columns.

Weights lie in flash in the order in which they are read. A core's `_Multiplier` says how both sides are laid out.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import dataclass

import numpy as np

from relay.c.constants import list_expanding_maps
from relay.c.printer import list_conditions
from relay.c.processors import Processor
from relay.c.schedule.loops import Channelwise, depends_on, list_values, suits_vectors
from relay.c.schedule.multipliers import Multiplier, choose_multiplier
from relay.c.schedule.sums import (
    find_window_box,
    finish_sums,
    is_depthwise,
    list_column_loads,
    make_channelwise,
    make_sum,
    reduce_terms,
    shift_windows,
)
from relay.c.vectors import VectorPrinter
from relay.codegen.contraction import (
    BYTES,
    Operand,
    find_halves,
    fits_int32,
    flip_sign_bit,
    gather_matrices,
    get_sum_dtype,
    narrow_operands,
)
from relay.codegen.evaluation import evaluate_scalar, spread_counters
from relay.codegen.fusion import Group
from relay.codegen.indices import Index, Point, make_counter, make_index, make_point, ravel, select_terms
from relay.codegen.scalars import FALSE, TRUE, Scalar, every, literal
from relay.codegen.schedule import Contraction
from relay.codegen.tensors import LazyTensor, Load, Product, Reader, Repeat, Use, find_loads
from relay.codegen.views import convert, fill, store_copy
from relay.ir import dtypes

_LONGEST_EPILOGUE = 200
"""Operations in the epilogue of a tile that is written out. A longer one is a loop, which saves flash."""
_LONGEST_UNROLLED = 64
"""Terms in a window that is gathered with no loop."""
_LARGEST_TRACED = 1 << 22
"""Accesses that are traced to find how far a result may overlap an input."""


def contract_on_core(contraction: Contraction, processor: Processor) -> LazyTensor:
    if contraction.dtype == "int64" and fits_int32(contraction):
        return convert(contract_on_core(contraction._replace(dtype="int32"), processor), "int64")
    left, right = find_halves(contraction) or narrow_operands(contraction)
    order = contraction.result.channels_last if contraction.has_channels_last else ()
    if right.tensor.fixed and right.tensor.dtype == "uint8":
        right = flip_sign_bit(right)
    if right.zero and right.zero.fixed and right.tensor.fixed and is_depthwise(contraction):
        # Each window would be summed twice for it, and there are few weights.
        right = Operand(contraction.rhs.arrange(convert(contraction.rhs.source, "int16")))
    if processor.dot == "helium" and left.tensor.dtype == "uint8":
        left = flip_sign_bit(left)
    lhs, rhs = gather_matrices(contraction, contraction.lhs, left), gather_matrices(contraction, contraction.rhs, right)
    sums: LazyTensor
    if 0 in (*lhs.shape, *rhs.shape):
        sums = reduce_terms(contraction, lhs, rhs, order)
    elif is_depthwise(contraction) and (box := find_window_box(contraction, left.tensor)):
        sums = _convolve_planes(contraction, left, rhs, processor, *box)
    else:
        sums = Product(
            shape=contraction.result.shape,
            dtype=get_sum_dtype(contraction.dtype),
            uses=[Use(lhs), Use(rhs, Repeat.OFTEN)],
            order=order,
            place=contraction.result.place,
            term_shape=(*contraction.taps, contraction.depth),
        )
    return finish_sums(contraction, sums, left, right, lhs, rhs)


@dataclass(eq=False, repr=False, kw_only=True)
class _Plane(LazyTensor):
    """A padded input, of which only the channels in hand are in memory: one, or one for each lane."""

    lanes: int

    def offset(self, point: Point) -> Index:
        return ravel((*point[2:], point[1] % self.lanes), (*self.shape[2:], self.lanes))


def _convolve_planes(
    contraction: Contraction,
    left: Operand,
    rhs: LazyTensor,
    processor: Processor,
    shape: tuple[int, ...],
    start: tuple[int, ...],
) -> LazyTensor:
    """A depthwise convolution reads a padded copy of each channel, so it needs no tests and can work in place."""
    source, zero = left.tensor, left.zero or fill(0, (), left.tensor.dtype)
    multiplier = contraction.rhs.rows
    lanes = (
        processor.lanes
        if source.dtype in (*BYTES, "int16")
        and multiplier == 1
        and get_sum_dtype(contraction.dtype) == "int32"
        and source.shape[1] >= 4
        else 1
    )
    is_paired = processor.dot == "dsp" and source.dtype in BYTES and rhs.dtype in (*BYTES, "int16")
    plane = _Plane(shape=shape, dtype="int16" if is_paired else source.dtype, lanes=lanes, stored=True, fixed=False)
    shifted = shift_windows(contraction, start)
    weights = (
        rhs if not rhs.fixed or list_expanding_maps(rhs, processor) else store_copy(rhs, (2, 0, 1) if lanes > 1 else ())
    )
    sums = make_channelwise(contraction, gather_matrices(shifted, shifted.lhs, Operand(plane)), weights)
    sums.uses, sums.fixed = [Use(source), Use(zero, Repeat.SOMETIMES), Use(weights, Repeat.OFTEN)], False
    sums.has_vectors, sums.is_paired = lanes > 1, is_paired

    def stage(code: VectorPrinter, group: Group) -> Callable[[Point], None]:
        code.add_scratch("plane", plane, (*shape[2:], lanes))
        if shape != source.shape:
            with code.loop(index := make_counter("i", math.prod(shape[2:]) * lanes)):
                code.line(f"plane[{code.emit_scalar(index)}] = {code.emit_scalar(Reader()(zero, ()))};")

        def refill(row: Point) -> None:
            batch, m, n = contraction.result.locate(row)
            (sample, channel, *_), _ = contraction.lhs.gather(
                batch, m, make_index(0), tuple(make_index(0) for _ in contraction.taps)
            )
            point = (sample, channel, *make_point(source.shape[2:], "j"))
            value = Reader()(source, point)
            with code.when(n < 1), code.loops(point[2:-1]), code.loop(point[-1], unroll=8):
                code.store(plane, tuple(index + offset for index, offset in zip(point, start)), value)
            if isinstance(value, Load) and _keeps_channels(group, value, channel):
                code.leads[code.find_buffer(value.detail)] = None

        return refill

    sums.stage = stage
    return sums


def _keeps_channels(group: Group, load: Load, channel: Index) -> bool:
    """Whether each channel of a depthwise layer's result would lie only on that channel of its one input."""
    source, result, channels = load.detail, group.result, channel.high + 1
    point = make_point(group.first.shape)
    place, value = group.finish(Reader(), point, literal(0, group.first.dtype))
    if source.dtype != result.dtype or source.home or result.home or group.first.shape[0] > 1:
        return False
    assert isinstance(group.first, Channelwise)
    is_last = load.offset % channels is channel and result.offset(place) % channels is point[group.first.channel_axis]
    return is_last and all(other.detail.fixed for other in find_loads(value))


def generate_gathered_product(code: VectorPrinter, group: Group) -> None:
    product = group.first
    assert isinstance(product, Product)
    (lhs, rhs), multiplier = product.inputs, choose_multiplier(code, product)
    (batches, rows, _), columns, (height, width) = lhs.shape, rhs.shape[1], multiplier.tile
    batch, tile, panel = (
        make_counter("batch", batches),
        make_counter("tile", -(-rows // height)),
        make_counter("panel", -(-columns // width)),
    )
    top = make_counter("top", rows - height + 1) if rows % height else tile * height
    row, column = make_counter("row", height), make_counter("column", columns)

    def finish(row: Index, column: Index, name: str) -> tuple[Point, Scalar]:
        return group.finish(Reader(), product.place((batch, top + row, column)), make_sum(code, product, name))

    point, value = finish(row, column, "sum")
    is_vector = product.dtype == "int32" and suits_vectors(code, column, [value, Reader()(group.result, point)])
    is_rolled = is_vector or len(list_values(value)) * height * width > _LONGEST_EPILOGUE * 2
    spilled = LazyTensor(shape=(height, -(-columns // width) * width), dtype=product.dtype, stored=True, fixed=False)
    if is_rolled:
        code.add_scratch("sums", spilled, spilled.shape)

    with code.loops((batch, tile)):
        if rows % height:  # The last tile overlaps the one before.
            code.define(top, f"minimum_i32({code.emit_scalar(tile * height)}, {rows - height})")
        if multiplier.patch:
            with code.loop(row):
                _gather_row(code, multiplier, product, (batch, top + row), row)
        multiplier.start_tile(batch)
        with code.loop(panel):
            sums = multiplier.multiply(batch, top, panel)
            for j in range(width):
                place = panel * width + j
                if is_rolled:
                    for i in range(height):
                        code.store(spilled, (make_index(i), place), make_sum(code, product, sums[i][j]))
                elif j < columns:
                    results = [finish(make_index(i), place, sums[i][j]) for i in range(height)]
                    with code.when(place < columns):
                        code.name(
                            *(
                                load
                                for load in find_loads(results[0][1])
                                if load in find_loads(results[-1][1]) and height > 1
                            )
                        )
                        for result in results:
                            code.store(group.result, *result)
        if is_rolled:
            with code.loop(column, is_vector=is_vector):
                code.name(*list_column_loads(value, row, make_sum(code, product, "sum")))
                with code.loop(row, unroll=height if is_vector else 1):
                    code.declare(make_sum(code, product, "sum"), Reader()(spilled, (row, column)))
                    code.store(group.result, point, value)
    _find_leads(code, group, height, is_gathered=bool(multiplier.patch))


def _gather_row(code: VectorPrinter, multiplier: Multiplier, product: Product, place: Point, row: Index) -> None:
    """Copies the terms of a row into the patch. A run that is contiguous, or all padding, is moved as a whole."""
    *tap_shape, depth = product.term_shape
    taps, k = make_point(tap_shape, "tap"), make_counter("k", depth)
    start = ravel((*taps, make_index(0)), product.term_shape)

    def copy(value: Scalar, holding: Scalar = TRUE) -> None:
        code.assume(holding)
        if isinstance(value, Load) and (guard := code.find_open_guard(value)) is not TRUE and not depends_on(guard, k):
            value = Scalar("select", (guard, value, literal(0, value.dtype)), value.dtype)
        if value.opcode == "select" and not depends_on(value.args[0], k):
            with code.when(value.args[0]):
                copy(value.args[1])
            with code.block("else"):
                copy(value.args[2])
            return
        address = None
        if isinstance(value, Load) and code.find_open_guard(value) is TRUE and not depends_on(value.offset - k, k):
            address = code.print_address(value.detail, value.offset - k)
        multiplier.copy_run(row, start, k, value, address)

    value = Reader()(product.inputs[0], (*place, start + k))
    guard = value.args[1] if isinstance(value, Load) else value.args[0] if value.opcode == "select" else TRUE
    is_short = depth % 4 and math.prod(product.term_shape) <= _LONGEST_UNROLLED and depends_on(guard, *taps)
    inside = every(*(_hold_for_all(test, taps) for test in list_conditions(guard))) if is_short else FALSE
    if inside.args:  # With few channels, tests would take longer than copies. Most windows need none.
        with code.when(inside), code.loops(taps, unroll=_LONGEST_UNROLLED):
            copy(value.args[1] if value.opcode == "select" else value, guard)
    with code.block("else") if inside.args else nullcontext(), code.loops(taps):
        copy(value)


def _hold_for_all(test: Scalar, taps: Point) -> Scalar:
    """A condition under which a test of an index holds for every tap."""
    index, counters = test.args[0], {counter for tap in taps for counter in tap.args}
    if test.opcode != "below" or not isinstance(index, Index):
        return FALSE
    moving = select_terms(index, counters.__contains__)
    return FALSE if depends_on(index - moving, *taps) else index - moving + moving.high < test.detail


def _find_leads(code: VectorPrinter, group: Group, height: int, *, is_gathered: bool) -> None:
    """Traces the accesses, tile by tile, to find how far ahead of each input the result must start to overlap it."""
    product, result = group.first, group.result
    assert isinstance(product, Product)
    (batches, rows, depth), columns = product.inputs[0].shape, product.inputs[1].shape[1]
    if result.home or batches * rows * max(depth, columns) > _LARGEST_TRACED:
        return
    tiles = np.minimum(np.arange(0, rows, height), rows - height)[:, None] + np.arange(height)

    def trace(load: Load, point: Point, extreme: Callable[..., np.ndarray], otherwise: float) -> np.ndarray:
        counters = spread_counters(point)
        offsets = evaluate_scalar(load.offset, counters) * dtypes.itemsize(load.dtype)
        offsets = np.where(evaluate_scalar(load.args[1], counters), offsets, otherwise)
        return extreme(extreme(np.broadcast_to(offsets, [index.high + 1 for index in point]), 2)[:, tiles], 2).ravel()

    terms, sums = make_point((batches, rows, depth)), make_point((batches, rows, columns))
    point, value = group.finish(Reader(), product.place(sums), make_sum(code, product, "sum"))
    written = Load("load", (result.offset(point), TRUE), result.dtype, result)
    ends = trace(written, sums, np.max, 0) + dtypes.itemsize(result.dtype)
    leads: dict[LazyTensor, float] = {}
    accesses = [(Reader()(product.inputs[0], terms), terms, int(is_gathered)), (value, sums, 0)]
    for element, counters, delay in accesses:
        for load in (load for load in find_loads(element) if not load.detail.fixed):
            holder = load.detail.find_holder()
            is_alike = load.dtype == result.dtype or 1 in (dtypes.itemsize(load.dtype), dtypes.itemsize(result.dtype))
            if (
                not is_alike
                or any(not each.detail.fixed for each in find_loads(*load.args))
                or any(each.opcode == "variable" for each in list_values(load))
            ):
                leads[holder] = math.inf
                continue
            firsts = np.append(np.minimum.accumulate(trace(load, counters, np.min, math.inf)[::-1])[::-1], math.inf)
            leads[holder] = max(leads.get(holder, 0), (ends - firsts[delay:][: len(ends)]).max())
    others = {
        load.detail.find_holder()
        for load in find_loads(Reader()(product.inputs[1], make_point(product.inputs[1].shape)))
    }
    code.leads |= {
        code.find_buffer(each): int(lead) for each, lead in leads.items() if lead < math.inf and each not in others
    }
