"""Panels of weights that are dequantized on their way into a product, so that only their bytes or nibbles are kept."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from relay.c.constants import list_expanding_maps
from relay.c.processors import Processor
from relay.c.schedule.loops import depends_on
from relay.codegen.evaluation import evaluate_scalar, spread_counters
from relay.codegen.indices import Index, Point, make_index, make_point, ravel
from relay.codegen.scalars import TRUE, Scalar, cast, operate
from relay.codegen.tensors import LazyTensor, Load, Map, Reader, Use, find_loads
from relay.codegen.views import constant
from relay.ir.tensor import Array

_MANY_ROWS, _MOST_WIDENED = 48, 1 << 23
"""For so many rows, a matrix of at most so many elements is dequantized into the arena, once in each run."""


class _Source(NamedTuple):
    """One of the constants that the weights are computed from, as `(panel, term // block, column)`."""

    panels: LazyTensor
    block: int
    least_nibble: int | None
    """If two terms share a byte, what 0 stands for."""

    def read(self, read: Reader, panel: Index, k: Index, column: Index, dtype: str) -> Scalar:
        value = read(self.panels, (panel, k // self.block, column))
        if self.least_nibble is None:
            return value
        bits = operate("right_shift", cast(value, "int32"), (k % 2 * 4).as_element("int32"))
        return cast(operate("add", operate("bitwise_and", bits, 15), self.least_nibble), dtype)


def pack_narrow_weights(matrices: LazyTensor, width: int, rows: int, processor: Processor) -> LazyTensor | None:
    """`(1, panel, block, pair, term, column, 1)`, where the terms of a block share their scales."""
    if not (maps := list_expanding_maps(matrices, processor)) or matrices.shape[0] > 1:
        return None
    for source in (source for each in maps for source in each.inputs if source not in maps and source.size > 1):
        source.stored = True
    (_, columns, depth), point = matrices.shape, make_point(matrices.shape)
    loads = find_loads(Reader()(matrices, point))
    if len({load.detail for load in loads}) < len(loads) or any(load.args[1] is not TRUE for load in loads):
        return None
    sources = {load.detail: _pack_source(load, point, width) for load in loads}
    pair = 1 if all(each.least_nibble is None for each in sources.values()) else 2
    block = math.gcd(depth, *(each.block for each in sources.values() if each.block > pair))
    steps = (depth // block, block // pair, pair) if not block % pair else (depth // pair, 1, pair)

    def element(read: Reader, point: Point) -> Scalar:
        _, panel, *step, column, _ = point
        k = ravel(step, steps)
        known = {tensor: each.read(read, panel, k, column, tensor.dtype) for tensor, each in sources.items()}
        return Reader(read.guard, known)(matrices, (make_index(0), panel * width + column, k))

    shape, uses = (1, -(-columns // width), *steps, width, 1), [Use(each.panels) for each in sources.values()]
    is_widened = rows >= _MANY_ROWS and matrices.size <= _MOST_WIDENED
    return Map(shape=shape, dtype=matrices.dtype, uses=uses, element=element, fixed=False, stored=is_widened)


def _pack_source(load: Load, point: Point, width: int) -> _Source:
    (_, columns, depth), counters = (index.high + 1 for index in point), spread_counters(point)
    first_column = {counter: values[:, :1] for counter, values in counters.items()}
    offsets = np.broadcast_to(evaluate_scalar(load.offset, first_column), (1, 1, depth)).ravel()
    is_even = not any(depends_on(term, point[1]) and depends_on(term, point[2]) for term in load.offset.args)
    block = math.gcd(depth, *(np.flatnonzero(np.diff(offsets)) + 1).tolist()) if is_even else 1
    values: Array = evaluate_scalar(load, spread_counters(point, {point[2]: block}))
    values, least = np.broadcast_to(values, (1, columns, depth // block))[0], None
    if (
        block == 1
        and values.dtype in (np.int8, np.uint8)
        and not depth % 2
        and int(values.max()) - int(values.min()) < 16
    ):
        nibbles = (values - values.min()).astype(np.uint8)
        values, block, least = nibbles[:, ::2] | nibbles[:, 1::2] << 4, 2, int(values.min())
    whole = np.pad(values, ((0, -columns % width), (0, 0)), "edge")
    return _Source(
        constant(np.ascontiguousarray(whole.reshape(-1, width, whole.shape[1]).swapaxes(1, 2))), block, least
    )
