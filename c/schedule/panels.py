"""Products on a host: a tile of sums in vector registers, over a right operand that is packed in panels.

A panel has a few vectors of columns for each term in turn. Each element of the left operand is broadcast from where it
lies, so a convolution needs no matrix of patches, only a padded input. A lane takes one float, or two or four bytes.
"""

from __future__ import annotations

import math
from contextlib import ExitStack
from dataclasses import dataclass

from relay.c.constants import list_expanding_maps
from relay.c.processors import Processor
from relay.c.schedule.loops import depends_on
from relay.c.schedule.narrow_weights import pack_narrow_weights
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
from relay.codegen.contraction import BYTES, Operand, flip_sign_bit, gather_matrices, get_sum_dtype, narrow_operands
from relay.codegen.fusion import Group
from relay.codegen.indices import (
    Extents,
    Index,
    Point,
    count_points,
    make_counter,
    make_index,
    make_point,
    ravel,
    select_terms,
)
from relay.codegen.scalars import TRUE, Scalar, cast, every
from relay.codegen.schedule import Contraction
from relay.codegen.tensors import LazyTensor, Load, Map, Product, Reader, Repeat, Use, find_loads
from relay.codegen.views import convert, fill, is_same_shape, pad, place_parts, store_copy
from relay.interp.sizes import estimate, find_common_factor, is_fixed, surely
from relay.ir import dtypes

_CACHED_BYTES = 1 << 18
"""Panels that stay in the second cache while all the rows pass."""
_MOST_ROWS = 12
"""Each may need a register for its address."""


@dataclass(eq=False, repr=False, kw_only=True)
class PanelProduct(Product):
    """Its right operand is `(batch, panel, step, column, term)`, where a step takes `term_shape[-1]` terms at once."""

    columns: int


def contract_on_host(contraction: Contraction, processor: Processor) -> LazyTensor:
    left, right = narrow_operands(contraction)
    dtype, order = get_sum_dtype(contraction.dtype), contraction.result.channels_last
    rows, columns = contraction.lhs.rows, contraction.rhs.rows
    rhs: LazyTensor = gather_matrices(contraction, contraction.rhs, right)
    if is_depthwise(contraction):
        lhs = _gather_from_memory(contraction, left, needs_channels_last=True)
        rhs = convert(rhs, dtype) if dtypes.is_float(dtype) else rhs
        rhs = store_copy(rhs, (2, 0, 1)) if rhs.fixed else rhs
        return finish_sums(contraction, make_channelwise(contraction, lhs, rhs), left, right, lhs, rhs)

    is_dot = surely(columns < 4) or (surely(rows < 4) and not rhs.fixed and _runs_along_terms(rhs))
    if dtypes.bits(dtype) > 32 or is_dot or 0 in (rows, columns, contraction.batches, contraction.terms):
        lhs = _gather_from_memory(contraction, left)
        rhs = store_copy(rhs, ()) if rhs.fixed and not list_expanding_maps(rhs, processor) else rhs
        return finish_sums(contraction, reduce_terms(contraction, lhs, rhs, order), left, right, lhs, rhs)

    group, runs = 1, (*contraction.taps, contraction.depth)
    if left.tensor.dtype in BYTES and is_fixed(contraction.depth):
        right = right if right.tensor.dtype == "int8" else flip_sign_bit(right)
        left, group = _suit_dot_product(left, processor), 2 if processor.dot == "pairs" else 4
        rhs = gather_matrices(contraction, contraction.rhs, right)
    elif left.tensor.dtype != dtype:
        left = Operand(convert(left.tensor, dtype), left.zero and convert(left.zero, dtype))
    is_ragged = group > 1 and bool(contraction.depth % group)
    lhs = _gather_from_memory(contraction, left, needs_channels_last=group > 1, is_read_past=is_ragged)
    if is_ragged and contraction.taps and _is_contiguous(lhs, runs[:-2], math.prod(runs[-2:])):
        runs = (*runs[:-2], math.prod(runs[-2:]))
    if group > 1 and not _is_contiguous(lhs, runs[:-1], runs[-1]):
        runs, lhs = (contraction.terms,), store_copy(lhs, ())

    # A narrow panel wastes fewer lanes, but needs more loads for each product.
    widths = range(processor.tile[1] * processor.lanes, 0, -processor.lanes)
    width = min(widths, key=lambda width: -(-estimate(columns) // width) * (width + processor.lanes / 4))
    if group == 1 and (narrow := pack_narrow_weights(rhs, width, estimate(rows), processor)):
        panels, runs = convert(narrow, dtype), narrow.shape[2:-2]
    else:
        panels = _pack_panels(rhs, runs, width, group, dtype)
    sums = PanelProduct(
        shape=contraction.result.shape,
        dtype=dtype,
        uses=[Use(lhs, Repeat.OFTEN), Use(panels, Repeat.OFTEN)],
        order=order,
        place=contraction.result.place,
        term_shape=runs,
        columns=columns,
    )
    return finish_sums(contraction, sums, left, right, lhs, rhs)


def _suit_dot_product(operand: Operand, processor: Processor) -> Operand:
    if processor.dot == "pairs":
        return Operand(convert(operand.tensor, "int16"), operand.zero and convert(operand.zero, "int16"))
    return (
        operand if operand.tensor.dtype == ("uint8" if processor.dot == "mixed" else "int8") else flip_sign_bit(operand)
    )


def _gather_from_memory(
    contraction: Contraction, operand: Operand, *, needs_channels_last: bool = False, is_read_past: bool = False
) -> LazyTensor:
    """The left operand's matrices, from a tensor that is stored with any padding around it.

    One that `is_read_past` its end must lie in the arena, which has bytes to spare. Those meet weights of zero.
    """
    source, box = operand.tensor, find_window_box(contraction, operand.tensor)
    must_move = bool(contraction.taps) and needs_channels_last and not contraction.has_channels_last
    is_last = contraction.taps and (contraction.has_channels_last or must_move or estimate(contraction.depth) >= 8)
    order = (0, *range(2, source.rank), 1) if is_last else source.order
    value = Reader(views_only=True)(source, make_point(source.shape))
    if box and not is_same_shape(box[0], source.shape):
        filler = operand.zero or fill(0, (), source.dtype)
        whole = pad(source, *box, filler)
        whole.order = order
        source = place_parts(whole, [(source, box[1])], lambda read, point: read(filler, ()))
    elif must_move or is_read_past or not (isinstance(value, Load) and value.args[1] is TRUE):
        source = store_copy(source, order)
    contraction = shift_windows(contraction, box[1]) if box else contraction
    return gather_matrices(
        contraction, contraction.lhs, Operand(source, None if box or not contraction.taps else operand.zero)
    )


def _runs_along_terms(matrices: LazyTensor) -> bool:
    point = make_point(matrices.shape)
    loads = find_loads(Reader(views_only=True)(matrices, point))
    return any(str(load.offset.terms.get(counter)) == "1" for load in loads for counter in point[2].args)


def _is_contiguous(matrices: LazyTensor, outer: Extents, length: int) -> bool:
    """Whether the terms of each run of `length` are neighbours in memory. The order of that may not change any more."""
    k, taps = make_counter("k", length), make_point(outer, "tap")
    value = Reader(views_only=True)(matrices, (*make_point(matrices.shape[:2]), ravel((*taps, k), (*outer, length))))
    if not isinstance(value, Load) or value.detail is matrices:
        return False
    if value.args[1] is not TRUE or depends_on(value.offset - k, k):
        return False
    value.detail.stored = value.detail.is_order_fixed = True
    return True


def _pack_panels(matrices: LazyTensor, runs: Extents, width: int, group: int, dtype: str) -> LazyTensor:
    """Each run of terms is padded with zeros to whole groups, and the columns to whole panels."""
    (batches, columns, _), dtype = matrices.shape, "int8" if group > 1 else dtype
    shape = (batches, -(-columns // width), *runs[:-1], -(-runs[-1] // group), width, group)

    def element(read: Reader, point: Point) -> Scalar:
        batch, panel, *taps, step, column, term = point
        column, k = panel * width + column, step * group + term
        exists = every(column < columns, k < runs[-1])
        return cast(read.or_else(0, exists, matrices, (batch, column, ravel((*taps, k), runs))), dtype)

    return Map(shape=shape, dtype=dtype, uses=[Use(matrices)], element=element, stored=True, operator="packed")


def generate_panel_product(code: VectorPrinter, group: Group) -> None:
    product = group.first
    assert isinstance(product, PanelProduct)
    lhs, rhs = product.inputs
    (batches, rows, _), (_, panels, *step_shape, width, _) = lhs.shape, rhs.shape
    vectors = width // code.processor.lanes
    most = min(math.prod(code.processor.tile) // vectors, _MOST_ROWS)
    height = -(-rows // -(-rows // most)) if is_fixed(rows) else most
    batch, panel, tile = map(make_counter, ("batch", "panel", "tile"), (batches, panels, -(-rows // height)))
    is_cached = count_points(rhs.shape[1:]) * dtypes.itemsize(rhs.dtype) <= _CACHED_BYTES
    outer = (batch, tile, panel) if is_cached and estimate(rows) > 4 * height else (batch, panel, tile)
    with code.loops(outer, work=count_points(step_shape) * height * vectors // 2 + 4 * height * vectors):
        first = code.emit_scalar(tile * height)
        if not is_fixed(rows):
            points = [make_counter(f"row{row}", rows) for row in range(height)]
            for row, index in enumerate(points):
                code.define(index, f"minimum_i64({first} + {row}, {rows - 1})")
        elif rows % height:  # The last tile overlaps the one before.
            code.define(top := make_counter("top", rows - height + 1), f"minimum_i64({first}, {rows - height})")
            points = [top + row for row in range(height)]
        else:
            points = [tile * height + row for row in range(height)]
        _multiply_tile(code, product, batch, points, panel)
        _finish_tile(code, group, (batch, panel, tile), height, code.emit_scalar(points[0]))


def _multiply_tile(code: VectorPrinter, product: PanelProduct, batch: Index, rows: list[Index], panel: Index) -> None:
    """Declares the array `sums`, with a row of vectors for each of `rows`."""
    (lhs, rhs), read, lanes = product.inputs, Reader(), code.processor.lanes
    _, _, *step_shape, width, group = rhs.shape
    steps, lane = make_point(step_shape, "k"), make_counter("column", lanes)
    k = ravel((*steps[:-1], steps[-1] * group), product.term_shape)
    c_type, suffix = ("vfloat", "float32") if product.dtype == "float32" else ("vint", "int32")
    kind = {1: suffix, 2: "pairs", 4: "quads"}[group]

    # A row's address is found once. What then remains is the same offset for all the rows.
    factors, within = [read(lhs, (batch, row, k)) for row in rows], dict[int, Index]()
    for number, load in enumerate(factors):
        if isinstance(load, Load) and load.args[1] is TRUE:
            within[number] = select_terms(load.offset, lambda term: depends_on(term, *steps))
            address = code.print_address(load.detail, load.offset - within[number])
            code.line(f"const {code.print_stored_type(load.detail)} *from{number} = {address};")
    sums = [[f"sum{row}_{vector}" for vector in range(width // lanes)] for row in range(len(rows))]
    for names in sums:
        code.line(f"{c_type} {', '.join(f'{name} = {{0}}' for name in names)};")
    code.define(lane, "0")
    weights = [read(rhs, (batch, panel, *steps, lane + at, make_index(0))) for at in range(0, width, lanes)]
    with ExitStack() as loops, code.spread_lanes(lane):
        for depth, step in enumerate(steps, 1):
            loops.enter_context(code.loop(step, unroll=2 if surely(step.high == 1) else 1))
            scales = (load for load in find_loads(*weights) if group == 1 and not depends_on(load, *steps[depth:]))
            code.name(*(load for load in scales if depth < len(steps)))
        for vector, weight in enumerate(weights):
            if group > 1 and isinstance(weight, Load):
                text = f"vload_{kind}({code.print_address(rhs, weight.offset)})"
            else:
                text = code.print_vector(weight)
            code.line(f"const {c_type} weight{vector} = {text};")
        for row, (factor, names) in enumerate(zip(factors, sums)):
            text = f"from{row}[{code.emit_scalar(within[row])}]" if row in within else code.emit_scalar(factor)
            code.line(
                f"const {c_type} factor{row} = {f'vsplat_word(&{text})' if group > 1 else f'vsplat_{suffix}({text})'};"
            )
            for vector, name in enumerate(names):
                code.line(f"{name} = vmultiply_add_{kind}(factor{row}, weight{vector}, {name});")
    listed = ", ".join(f"{{{', '.join(names)}}}" for names in sums)
    code.line(f"const {c_type} sums[{len(rows)}][{width // lanes}] = {{{listed}}};")


def _finish_tile(code: VectorPrinter, group: Group, place: Point, height: int, top: str) -> None:
    """The epilogue is a loop, which compiles faster than one copy for each sum and runs about as fast."""
    product, (batch, panel, tile), lanes = group.first, place, code.processor.lanes
    assert isinstance(product, PanelProduct)
    rows, width, columns = product.inputs[0].shape[1], product.inputs[1].shape[-2], product.columns
    row, column = make_counter("m", rows), make_counter("n", columns)
    total = make_sum(code, product, "sum")
    point, value = group.finish(Reader(), product.place((batch, row, column)), total)
    first_row, first_column = code.emit_scalar(tile * height), code.emit_scalar(panel * width)
    last_row, last_column = (
        f"{first} + {size}" if not find_common_factor(whole) % size else f"minimum_i64({first} + {size}, {whole})"
        for first, size, whole in ((first_row, height, rows), (first_column, width, columns))
    )
    with code.block(f"for (int64_t n = {first_column}; n < {last_column}; n += {lanes})"), code.spread_lanes(column):
        code.mark_varying(total)
        code.name(*list_column_loads(value, row, total))
        with code.block(f"for (int64_t m = {first_row}; m < {last_row}; m++)"):
            code.line(f"const {code.print_type(total)} sum = sums[m - ({top})][(n - {first_column}) / {lanes}];")
            code.store(group.result, point, value)
