"""Kernels in which a team of threads folds each row: reductions, large pools, softmax and the norms.

A row that fits the team's registers is written out element by element. Then each fold after the first finds its
elements already loaded, since equal expressions are emitted once, and the kernel reads memory in one pass.
"""

import math
from collections.abc import Iterator
from typing import NamedTuple

from relay.cuda.lowering.code import WARP, Code, power_of_two, vector_width
from relay.cuda.lowering.fusion import Group
from relay.cuda.lowering.indices import Index, Point, fixed, index_type, moved, unravel, variable, without
from relay.cuda.lowering.scalars import C_TYPES, Value, combined, every, identity, select
from relay.cuda.lowering.tensors import Element, Reader, Rows, contiguity, inverse, loads_in, permuted
from relay.cuda.plan import Kernel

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


def _row_point(tensor: Rows, row: Index) -> Point:
    return permuted(unravel(row, permuted(without(tensor.shape, tensor.across), tensor.order)), inverse(tensor.order))


def _team(tensor: Rows, rows: int, count: int) -> Team:
    row, column, terms = variable("row", rows), variable("column", count), []

    def probe(operator: str, dtype: str, element: Element) -> Value:
        terms.append(element(Reader(), unravel(column, tensor.window)))
        return identity(operator, dtype)

    tensor.row(probe, _row_point(tensor, row))
    if contiguity(terms, column) < min(8, contiguity(terms, row)):
        return Team(min(MAX_THREADS // WARP, power_of_two(count // 4), power_of_two(BUSY // rows)), 1, WARP)
    widths = [vector_width(load.dtype) for load in loads_in(*terms) if load.detail.size >= rows * count]
    width = math.gcd(count, min(widths, default=4))
    vectors = count // width
    each = 1 if rows * vectors <= BUSY else max(min(4, MAX_IN_REGISTERS // width, vectors // 8), 1)
    return Team(min(MAX_THREADS, power_of_two(-(-vectors // each))), width, 1)


def rows_kernel(code: Code, name: str, tensor: Rows, group: Group) -> Kernel:
    rows, count = math.prod(without(tensor.shape, tensor.across)), math.prod(tensor.window)
    team = _team(tensor, rows, count)
    threads = max(team.size * team.stride, 128)
    per_block, span = threads // team.size, team.size * team.width
    blocks, steps = -(-rows // per_block), -(-count // span)

    kind, whole = index_type(blocks * per_block), team.size * team.stride
    place = (
        f"threadIdx.x / {team.size}" if team.stride == 1 else f"threadIdx.x / {whole} * {WARP} + threadIdx.x % {WARP}"
    )
    code.line(f"const {kind} slot = {kind}(blockIdx.x) * {per_block} + {place};")
    code.line(f"const {kind} row = slot < {rows} ? slot : {rows - 1};  // Spare threads take part in every exchange.")
    code.line(f"const int member = threadIdx.x / {team.stride} % {team.size};")
    point, member = _row_point(tensor, variable("row", rows)), variable("member", team.size)
    is_real = variable("slot", blocks * per_block) < rows
    read = Reader()

    def sweep() -> Iterator[list[Index]]:
        """The columns of this thread: all at once, or those of one step from inside a loop."""
        if steps * team.width <= MAX_IN_REGISTERS:
            yield [member * team.width + step * span + lane for step in range(steps) for lane in range(team.width)]
            return
        code.line(f"#pragma unroll {4 if team.width > 1 else 8}")
        with code.block(f"for ({index_type(steps)} step = 0; step < {steps}; ++step)"):
            yield [variable("step", steps) * span + member * team.width + lane for lane in range(team.width)]

    def fold(operator: str, dtype: str, element: Element) -> Value:
        start, c_type = identity(operator, dtype), C_TYPES[dtype]
        total = code.declare(c_type, start.template)
        for columns in sweep():
            terms = [
                select(at < count, element(read.when(at < count), unravel(at, tensor.window)), start) for at in columns
            ]
            code.line(f"{total} = op::{operator}({total}, {code.emit(combined(operator, terms))[0]});")
        if team.size > 1:
            exchange = code.fresh_name() if whole > WARP else "nullptr"
            if whole > WARP:
                code.line(f"__shared__ {c_type} {exchange}[{threads}];")
            combine = f"[]({c_type} a, {c_type} b) {{ return op::{operator}(a, b); }}"
            code.line(f"{total} = all_reduce<{team.size}, {team.stride}, {c_type}>({total}, {combine}, {exchange});")
        return Value(total, (), dtype)

    element = tensor.row(fold, point)

    def finished(column: Index) -> tuple[Index, Value]:
        tap, guarded = unravel(column, tensor.window), read.when(column < count)
        at, value = group.finish(guarded, moved(point, tensor.across, tap), element(guarded, tap))
        return group.result.offset(at), value

    if tensor.across:
        for columns in sweep():
            for start in range(0, len(columns), team.width):
                vector = columns[start : start + team.width]
                code.store(group.result, map(finished, vector), every(is_real, vector[0] < count))
    else:
        with code.block(f"if ({code.emit(every(is_real, member < 1))[0]})"):
            code.store(group.result, [finished(fixed(0))])
    return code.kernel(name, "rows.cuh", blocks, threads)
