"""Products on a host: a tile of sums in vector registers, over a right operand that is packed in panels.

A panel has a few vectors of columns for each term in turn. Each element of the left operand is broadcast from where it
lies, so a convolution needs no matrix of patches, only a padded input. A lane takes one float, or two or four bytes.
"""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np

from relay.c.constants import list_expanding_maps
from relay.c.processors import Processor
from relay.c.schedule.loops import depends_on
from relay.c.schedule.sums import (
    find_window_box,
    finish_sums,
    is_depthwise,
    make_channelwise,
    make_sum,
    reduce_terms,
    shift_windows,
)
from relay.c.vectors import VectorPrinter
from relay.codegen.contraction import BYTES, Operand, flip_sign_bit, gather_matrices, get_sum_dtype, narrow_operands
from relay.codegen.evaluation import evaluate_scalar, spread_counters
from relay.codegen.fusion import Group
from relay.codegen.indices import (
    Extents,
    Index,
    Point,
    count_points,
    fixed,
    make_counter,
    make_point,
    ravel,
    select_terms,
)
from relay.codegen.scalars import TRUE, Scalar, cast, every, literal, operate
from relay.codegen.schedule import Contraction
from relay.codegen.tensors import LazyTensor, Load, Map, Product, Reader, Repeat, Use, find_loads
from relay.codegen.views import constant, convert, fill, pad, place_parts, store_copy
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
    lhs: LazyTensor
    rhs: LazyTensor
    if is_depthwise(contraction):
        contraction, left = _prepare_source(contraction, left, needs_channels_last=True)
        lhs, rhs = (
            gather_matrices(contraction, contraction.lhs, left),
            gather_matrices(contraction, contraction.rhs, right),
        )
        rhs = _store_channels_last(convert(rhs, "float32") if dtypes.is_float(dtype) and dtype != "float64" else rhs)
        return finish_sums(
            contraction, make_channelwise(contraction, lhs, rhs), left._replace(tensor=lhs), right._replace(tensor=rhs)
        )

    rhs = gather_matrices(contraction, contraction.rhs, right)
    is_dot = surely(columns < 4) or (surely(rows < 4) and not rhs.fixed and _runs_along_terms(rhs))
    if dtypes.bits(dtype) > 32 or is_dot or 0 in (rows, columns, contraction.batches, contraction.terms):
        contraction, left = _prepare_source(contraction, left)
        lhs = gather_matrices(contraction, contraction.lhs, left)
        rhs = store_copy(rhs, ()) if rhs.fixed and not list_expanding_maps(rhs, processor) else rhs
        return finish_sums(
            contraction,
            reduce_terms(contraction, lhs, rhs, order),
            left._replace(tensor=lhs),
            right._replace(tensor=rhs),
        )

    group = 1
    is_regular = not contraction.taps or find_window_box(contraction, left.tensor)
    if left.tensor.dtype in BYTES and is_fixed(contraction.depth) and is_regular:
        right = right if right.tensor.dtype == "int8" else flip_sign_bit(right)
        left, group = _suit_dot_product(left, processor), 2 if processor.dot == "pairs" else 4
    elif left.tensor.dtype != dtype:
        left = Operand(convert(left.tensor, dtype), left.zero and convert(left.zero, dtype))
    contraction, left = _prepare_source(contraction, left, needs_channels_last=group > 1)
    lhs, rhs = gather_matrices(contraction, contraction.lhs, left), gather_matrices(contraction, contraction.rhs, right)
    runs = (*contraction.taps, contraction.depth)
    if (
        group > 1
        and contraction.depth % group
        and contraction.taps
        and _is_contiguous(lhs, runs[:-2], math.prod(runs[-2:]))
    ):
        runs = (*runs[:-2], math.prod(runs[-2:]))
    if group > 1 and not (_is_contiguous(lhs, runs[:-1], runs[-1]) and (not runs[-1] % group or contraction.taps)):
        runs = (contraction.terms,)
        lhs = store_copy(lhs, ())

    most = processor.tile[1] * processor.lanes
    widths = range(most, 0, -processor.lanes)
    width = min(widths, key=lambda width: -(-estimate(columns) // width) * width * (1 + 0.25 * processor.lanes / width))
    panels = _pack_panels(rhs, runs, width, group, dtype, processor)
    sums = PanelProduct(
        shape=contraction.result.shape,
        dtype=dtype,
        uses=[Use(lhs, Repeat.OFTEN), Use(panels, Repeat.OFTEN)],
        order=order,
        place=contraction.result.place,
        term_shape=runs,
        columns=columns,
    )
    return finish_sums(contraction, sums, left._replace(tensor=lhs), right._replace(tensor=rhs))


def _suit_dot_product(operand: Operand, processor: Processor) -> Operand:
    if processor.dot == "pairs":
        return Operand(convert(operand.tensor, "int16"), operand.zero and convert(operand.zero, "int16"))
    return (
        operand if operand.tensor.dtype == ("uint8" if processor.dot == "mixed" else "int8") else flip_sign_bit(operand)
    )


def _prepare_source(
    contraction: Contraction, operand: Operand, *, needs_channels_last: bool = False
) -> tuple[Contraction, Operand]:
    """Has the left operand lie in memory, with any padding around it."""
    source, zero = operand
    is_last = contraction.has_channels_last or needs_channels_last or estimate(contraction.depth) >= 8
    order = (0, *range(2, source.rank), 1) if contraction.taps and is_last else source.order
    box = find_window_box(contraction, source)
    if box and (any(box[1]) or not all(surely(a == b) for a, b in zip(box[0], source.shape))):
        filler = zero or fill(0, (), source.dtype)
        whole = pad(source, *box, filler)
        whole.order = order
        return shift_windows(contraction, box[1]), Operand(
            place_parts(whole, [(source, box[1])], lambda read, point: read(filler, ())), zero
        )
    value = Reader(views_only=True)(source, make_point(source.shape))
    if (
        isinstance(value, Load)
        and value.args[1] is TRUE
        and not (needs_channels_last and contraction.taps and not contraction.has_channels_last)
    ):
        return contraction, operand
    return contraction, Operand(store_copy(source, order), zero)


def _store_channels_last(matrices: LazyTensor) -> LazyTensor:
    return store_copy(matrices, (2, 0, 1)) if matrices.fixed else matrices


def _runs_along_terms(matrices: LazyTensor) -> bool:
    point = make_point(matrices.shape)
    loads = find_loads(Reader(views_only=True)(matrices, point))
    return any(str(load.offset.terms.get(counter)) == "1" for load in loads for counter in point[2].args)


def _is_contiguous(matrices: LazyTensor, outer: Extents, length: int) -> bool:
    """Whether the terms of each run of `length` are neighbours in memory. The order of that may not change any more."""
    k, taps = make_counter("k", length), make_point(outer, "tap")
    value = Reader(views_only=True)(matrices, (*make_point(matrices.shape[:2]), ravel((*taps, k), (*outer, length))))
    if not (isinstance(value, Load) and value.args[1] is TRUE and not depends_on(value.offset - k, k)):
        return False
    value.detail.stored = value.detail.is_order_fixed = True
    return True


def _pack_panels(
    matrices: LazyTensor, runs: Extents, width: int, group: int, dtype: str, processor: Processor
) -> LazyTensor:
    """Each run of terms is padded with zeros to whole groups, and the columns to whole panels."""
    (batches, columns, _), *_ = matrices.shape, None
    steps = (*runs[:-1], -(-runs[-1] // group))
    shape = (batches, -(-columns // width), *steps, width, group)

    def locate(point: Point) -> tuple[Point, Scalar]:
        batch, panel, *taps, step, column, term = point
        column, k = panel * width + column, step * group + term
        return (batch, column, ravel((*taps, k), runs)), every(column < columns, k < runs[-1])

    def element(read: Reader, point: Point) -> Scalar:
        source, exists = locate(point)
        return cast(read.or_else(0, exists, matrices, source), "int8" if group > 1 else dtype)

    if group == 1 and len(runs) == 1 and (narrow := _pack_narrow_weights(matrices, shape, processor)):
        return convert(narrow, dtype)
    return Map(
        shape=shape,
        dtype="int8" if group > 1 else dtype,
        uses=[Use(matrices)],
        element=element,
        stored=True,
        operator="packed",
    )


def _pack_narrow_weights(matrices: LazyTensor, shape: Extents, processor: Processor) -> LazyTensor | None:
    """Weights that are dequantized on their way stay narrow: their bytes and scales are packed."""
    if not (maps := list_expanding_maps(matrices, processor)) or matrices.shape[0] > 1:
        return None
    for source in (source for each in maps for source in each.inputs if source not in maps and source.size > 1):
        source.stored = True
    (_, columns, depth), (_, panels, _, width, _) = matrices.shape, shape
    point = make_point(matrices.shape)
    loads = find_loads(Reader()(matrices, point))
    if len({load.detail for load in loads}) < len({(load.detail, load.offset) for load in loads}):
        return None
    packed: dict[LazyTensor, tuple[LazyTensor, int, bool]] = {}
    for load in loads:
        first_row = {counter: values[:, :1] for counter, values in spread_counters(point).items()}
        offsets = np.broadcast_to(evaluate_scalar(load.offset, first_row), (1, 1, depth)).ravel()
        block = math.gcd(depth, *(np.flatnonzero(np.diff(offsets)) + 1).tolist())
        is_whole = depends_on(select_terms(load.offset, lambda term: depends_on(term, point[2])), point[1])
        block = 1 if is_whole else block
        unguarded = (
            Load("load", (load.offset, TRUE), load.dtype, load.detail)
            if load.args[1] is TRUE
            else Load("load", (load.offset, Scalar("!", (literal(False, "bool"),), "bool")), load.dtype, load.detail)
        )
        values = evaluate_scalar(unguarded, spread_counters(point, {point[2]: block}))
        values = np.broadcast_to(values, (1, columns, depth // block))[0]
        is_nibbles = (
            block == 1 and values.dtype == np.int8 and not depth % 2 and values.min() >= -8 and values.max() <= 7
        ) or (block == 1 and values.dtype == np.int8 and not depth % 2 and values.min() >= 0 and values.max() <= 15)
        low = int(min(values.min(), 0)) and -8 if is_nibbles else 0
        if is_nibbles:
            values, block = (values[:, ::2] - low).view(np.uint8) | (values[:, 1::2] - low).view(np.uint8) << 4, 2
        whole = np.pad(values, ((0, -columns % width), (0, 0)), "edge") if columns % width else values
        packed[load.detail] = (
            constant(np.ascontiguousarray(whole.reshape(panels, width, -1).transpose(0, 2, 1))),
            block,
            is_nibbles and (low,),
        )  # type: ignore[assignment]

    def element(read: Reader, point: Point) -> Scalar:
        _, panel, k, column, _ = point
        known = {}
        for source, (tensor, block, nibbles) in packed.items():
            known[source] = value = read(tensor, (panel, k // block, column))
            if nibbles:
                bits = operate("right_shift", cast(value, "int32"), (k % 2 * 4).as_element("int32"))
                known[source] = cast(operate("add", operate("bitwise_and", bits, 15), nibbles[0]), "int8")  # type: ignore[index]
        return Reader(read.guard, known)(matrices, (fixed(0), panel * width + column, k))

    return Map(
        shape=shape, dtype=matrices.dtype, uses=[Use(each[0]) for each in packed.values()], element=element, fixed=False
    )


def generate_panel_product(code: VectorPrinter, group: Group) -> None:
    product, lanes = group.first, code.processor.lanes
    assert isinstance(product, PanelProduct)
    (lhs, rhs), read = product.inputs, Reader()
    (batches, rows, _), (_, panels, *step_shape, width, terms) = lhs.shape, rhs.shape
    vectors = width // lanes
    most = min(math.prod(code.processor.tile) // vectors, _MOST_ROWS)
    height = -(-rows // -(-rows // most)) if is_fixed(rows) else most
    batch, panel, tile = (
        make_counter("batch", batches),
        make_counter("panel", panels),
        make_counter("tile", -(-rows // height)),
    )
    steps, lane = make_point(step_shape, "k"), make_counter("column", lanes)
    k = ravel((*steps[:-1], steps[-1] * terms), product.term_shape)
    panel_bytes = count_points(rhs.shape[1:]) * dtypes.itemsize(rhs.dtype)
    outer = (
        (batch, tile, panel) if panel_bytes <= _CACHED_BYTES and estimate(rows) > 4 * height else (batch, panel, tile)
    )
    c_type, suffix = ("vfloat", "f32") if product.dtype == "float32" else ("vint", "i32")

    with code.loops(outer, work=count_points(step_shape) * height * vectors // 4 + 16):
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
        factors = [
            _point_to_row(code, read(lhs, (batch, row, k)), steps, terms, number) for number, row in enumerate(points)
        ]
        sums = [[f"sum{row}_{vector}" for vector in range(vectors)] for row in range(height)]
        for names in sums:
            code.line(f"{c_type} {', '.join(f'{name} = {{0}}' for name in names)};")
        with code.loops(steps):
            code.define(lane, "0")
            with code.spread_lanes(lane):
                weights = [
                    read(rhs, (batch, panel, *steps, lane + vector * lanes, fixed(0))) for vector in range(vectors)
                ]
                for vector, weight in enumerate(weights):
                    if terms == 1:
                        text = code.print_vector(weight)
                    else:
                        assert isinstance(weight, Load)
                        address = f"{code.point_to(rhs)} + {code.print_base(weight.offset)}"
                        text = f"vload_{'pairs' if terms == 2 else 'quads'}({address})"
                    code.line(f"const {c_type} weight{vector} = {text};")
            add = (
                f"vmultiply_add_{suffix}({{1}}, {{2}}, {{0}})"
                if terms == 1
                else f"vdot_{'pairs' if terms == 2 else 'quads'}({{0}}, {{1}}, {{2}})"
            )
            for row, (factor, names) in enumerate(zip(factors, sums)):
                code.line(
                    f"const {c_type} factor{row} = {f'vsplat_{suffix}' if terms == 1 else 'vsplat_word'}({factor()});"
                )
                for vector, name in enumerate(names):
                    code.line(f"{name} = {add.format(name, f'factor{row}', f'weight{vector}')};")
        rows_of_sums = ", ".join(f"{{{', '.join(names)}}}" for names in sums)
        code.line(f"const {c_type} sums[{height}][{vectors}] = {{{rows_of_sums}}};")
        _finish_tile(code, group, (batch, panel, tile), height, code.emit_scalar(points[0]))


def _point_to_row(code: VectorPrinter, value: Scalar, steps: Point, terms: int, number: int):  # type: ignore[no-untyped-def]
    """What prints an element of the left operand, or the address of a group of them."""
    if not (isinstance(value, Load) and value.args[1] is TRUE):
        assert terms == 1
        return lambda: code.emit_scalar(value)
    within = select_terms(value.offset, lambda term: depends_on(term, *steps))
    address = code.print_address(value.detail, value.offset - within)
    code.line(f"const {code.print_stored_type(value.detail)} *from{number} = {address};")
    return lambda: f"{'&' * (terms > 1)}from{number}[{code.emit_scalar(within)}]"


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
        code.name(
            *(
                load
                for load in find_loads(value)
                if not depends_on(load, row)
                and not depends_on(load, Index("sum", (total,), "int32"))
                and code.holds(load)
            )
        )
        with code.block(f"for (int64_t m = {first_row}; m < {last_row}; m++)"):
            code.line(f"const {code.print_type(total)} sum = sums[m - ({top})][(n - {first_column}) / {lanes}];")
            code.store(group.result, point, value)
