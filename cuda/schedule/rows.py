"""Kernels in which a team of threads folds each row: reductions, large pools, softmax and the norms.

A row that fits the team's registers is written out element by element. Then each fold after the first finds its
elements already loaded, since equal expressions are emitted once, and the kernel reads memory in one pass.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from relay.codegen.fusion import Group
from relay.codegen.indices import Index, Point, collapse_axes, make_counter, make_index, replace_axes, unravel
from relay.codegen.scalars import Scalar, combine, every, get_identity, refer_to, select
from relay.codegen.tensors import Element, Reader, Rows, find_loads, invert_order, measure_contiguity, permute
from relay.cuda.device import Kernel
from relay.cuda.printer import C_TYPES, WARP, CudaPrinter, get_index_type, get_vector_width, round_to_power_of_two
from relay.interp.sizes import estimate, find_common_factor, is_fixed

MAX_THREADS = 512
"""It leaves each thread 128 registers."""
MAX_IN_REGISTERS = 32
BUSY = 1 << 17
"""With this many threads the chip is full, and more work for each is better than more threads."""


class Team(NamedTuple):
    """The threads of one row. Each takes `width` neighbouring elements at a time."""

    size: int
    width: int
    stride: int
    """The distance between its threads in the block: 1, or a warp where neighbouring rows are neighbours in memory."""


def _locate_row(tensor: Rows, row: Index) -> Point:
    shape = permute(collapse_axes(tensor.shape, tensor.across), tensor.order)
    return permute(unravel(row, shape), invert_order(tensor.order))


def _choose_team(tensor: Rows, rows: int, count: int) -> Team:
    row, column, terms = make_counter("row", rows), make_counter("column", count), []

    def probe(operator: str, dtype: str, element: Element) -> Scalar:
        terms.append(element(Reader(), unravel(column, tensor.window)))
        return get_identity(operator, dtype)

    tensor.row(probe, _locate_row(tensor, row))
    multiple, rows, count = find_common_factor(count), estimate(rows), estimate(count)
    if measure_contiguity(terms, column) < min(8, measure_contiguity(terms, row)):
        size = min(MAX_THREADS // WARP, round_to_power_of_two(count // 4), round_to_power_of_two(BUSY // rows))
        return Team(size, 1, WARP)
    widths = [get_vector_width(load.dtype) for load in find_loads(*terms) if estimate(load.detail.size) >= rows * count]
    width = math.gcd(multiple, min(widths, default=4))
    vectors = count // width
    each = 1 if rows * vectors <= BUSY else max(min(4, MAX_IN_REGISTERS // width, vectors // 8), 1)
    return Team(min(MAX_THREADS, round_to_power_of_two(-(-vectors // each))), width, 1)


def generate_rows_kernel(code: CudaPrinter, name: str, tensor: Rows, group: Group) -> Kernel:
    rows, count = math.prod(collapse_axes(tensor.shape, tensor.across)), math.prod(tensor.window)
    team = _choose_team(tensor, rows, count)
    threads = max(team.size * team.stride, 128)
    per_block, span = threads // team.size, team.size * team.width
    blocks, steps = -(-rows // per_block), -(-count // span)

    kind, whole = get_index_type(blocks * per_block), team.size * team.stride
    place = (
        f"threadIdx.x / {team.size}" if team.stride == 1 else f"threadIdx.x / {whole} * {WARP} + threadIdx.x % {WARP}"
    )
    code.line(f"const {kind} slot = {kind}(blockIdx.x) * {per_block} + {place};")
    code.line(f"const {kind} row = slot < {rows} ? slot : {rows - 1};  // Spare threads take part in every exchange.")
    code.line(f"const int member = threadIdx.x / {team.stride} % {team.size};")
    point, member = _locate_row(tensor, make_counter("row", rows)), make_counter("member", team.size)
    is_real = make_counter("slot", blocks * per_block) < rows
    read = Reader()

    def sweep() -> Iterator[list[Index]]:
        """The columns of this thread: all at once, or those of one step from inside a loop."""
        if is_fixed(steps) and steps * team.width <= MAX_IN_REGISTERS:
            yield [member * team.width + step * span + lane for step in range(steps) for lane in range(team.width)]
            return
        code.line(f"#pragma unroll {4 if team.width > 1 else 8}")
        with code.block(f"for ({get_index_type(steps)} step = 0; step < {steps}; ++step)"):
            yield [make_counter("step", steps) * span + member * team.width + lane for lane in range(team.width)]

    def fold(operator: str, dtype: str, element: Element) -> Scalar:
        start, c_type = get_identity(operator, dtype), C_TYPES[dtype]
        total = code.declare(c_type, code.emit(start)[0])
        for columns in sweep():
            terms = [
                select(at < count, element(read.when(at < count), unravel(at, tensor.window)), start) for at in columns
            ]
            code.line(f"{total} = op::{operator}({total}, {code.emit(combine(operator, terms))[0]});")
        if team.size > 1:
            exchange = code.make_name() if whole > WARP else "nullptr"
            if whole > WARP:
                code.line(f"__shared__ {c_type} {exchange}[{threads}];")
            function = f"[]({c_type} a, {c_type} b) {{ return op::{operator}(a, b); }}"
            code.line(f"{total} = all_reduce<{team.size}, {team.stride}, {c_type}>({total}, {function}, {exchange});")
        return refer_to(total, dtype)

    element = tensor.row(fold, point)

    def finish(column: Index) -> tuple[Index, Scalar]:
        tap, guarded = unravel(column, tensor.window), read.when(column < count)
        at, value = group.finish(guarded, replace_axes(point, tensor.across, tap), element(guarded, tap))
        return group.result.offset(at), value

    if tensor.across:
        for columns in sweep():
            for start in range(0, len(columns), team.width):
                vector = columns[start : start + team.width]
                code.store(group.result, map(finish, vector), every(is_real, vector[0] < count))
    else:
        with code.block(f"if ({code.emit(every(is_real, member < 1))[0]})"):
            code.store(group.result, [finish(make_index(0))])
    return code.finish_kernel(name, "rows.cuh", blocks, threads)
