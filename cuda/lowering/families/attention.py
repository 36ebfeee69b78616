"""Kernels for attention. attention.cuh has the loop, and is given code that fetches, scores and stores."""

import math
from typing import NamedTuple

from relay.cuda.chips import BLOCK_SHARED_BYTES, Chip
from relay.cuda.lowering.attention import Attended
from relay.cuda.lowering.code import WARP, Code, power_of_two, vector_width
from relay.cuda.lowering.families.operands import Side, cores, instruction, store_sums, store_width
from relay.cuda.lowering.families.tiles import Tile
from relay.cuda.lowering.fusion import Group
from relay.cuda.lowering.indices import index_type, variable
from relay.cuda.lowering.scalars import C_TYPES, Value, literal, select
from relay.cuda.lowering.tensors import Reader
from relay.cuda.lowering.views import transposed
from relay.cuda.plan import Kernel

_SIDES = (64, 32, 16)
_FRAGMENT = 16
"""The least side of a warp's part of a tile."""
_MOST_FETCHED = 8
"""Packs of keys and values that wait in a thread's registers."""


class Tiles(NamedTuple):
    """Those of the two products: queries by keys, and weights by values."""

    scoring: Tile
    mixing: Tile
    threads: int
    shared_packs: int


def _divided(rows: int, columns: int, packs: int, parts: int) -> Tile:
    """A tile in `parts` that are as square as can be."""
    part_rows, part_columns = rows, columns
    for _ in range(parts.bit_length() - 1):
        if part_rows >= part_columns:
            part_rows //= 2
        else:
            part_columns //= 2
    return Tile(rows, columns, part_rows, part_columns, 1, packs)


def _tiles(rows: int, span: int, packs: int, columns: int, lanes: int, tensor_cores: bool) -> Tiles:
    """For `rows` queries and `span` keys at a time. The layout of shared memory is that of attention.cuh."""
    least_area = rows * min(span, columns)
    parts = min(8, least_area // _FRAGMENT**2) if tensor_cores else min(128, least_area // lanes)
    scoring_pitch, mixing_pitch = (length + (not tensor_cores) for length in (packs, span // lanes))
    operands = rows * scoring_pitch + max(span * scoring_pitch, rows * mixing_pitch) + columns * mixing_pitch
    shared_packs = max(operands + rows * (span + 5) // 4, rows * (columns + 4) // 4)
    scoring, mixing = _divided(rows, span, packs, parts), _divided(rows, columns, span // lanes, parts)
    return Tiles(scoring, mixing, parts * WARP if tensor_cores else parts, shared_packs)


def choose_tiles(weights: Attended, packs: int, columns: int, lanes: int, tensor_cores: bool, chip: Chip) -> Tiles:
    """The largest that give each multiprocessor a block, and leave it room for two."""
    batches, queries, keys = weights.shape
    packs, columns = max(power_of_two(packs), 2), max(power_of_two(columns), _FRAGMENT)
    for rows in _SIDES:
        for span in _SIDES:
            tiles = _tiles(rows, span, packs, columns, lanes, tensor_cores)
            is_busy = rows < 2 * queries and batches * -(-queries // rows) >= chip.multiprocessors
            fits = 16 * tiles.shared_packs <= min(BLOCK_SHARED_BYTES, chip.shared_bytes // 2)
            is_light = span * (packs + columns // lanes) <= _MOST_FETCHED * tiles.threads
            if (is_busy or rows == _SIDES[-1]) and span < 2 * keys and fits and is_light:
                return tiles
    return tiles


def attention_kernel(code: Code, name: str, weights: Attended, group: Group, chip: Chip, tf32: bool) -> Kernel:
    (queries, keys, *_), values = weights.inputs, transposed(group.first.inputs[1], (0, 2, 1))
    (batches, rows, length), columns = weights.shape, values.shape[2]
    mma = instruction(queries.dtype, keys.dtype, "float32", chip, tf32)
    dtype = queries.dtype if mma else "float32"
    lanes = vector_width(dtype)
    packs = -(-min(queries.shape[2], keys.shape[2]) // lanes)
    tiles = choose_tiles(weights, packs, columns, lanes, bool(mma), chip)
    down, padded_length = -(-rows // tiles.scoring.rows), length + -length % tiles.scoring.columns
    width, kind = store_width(group, columns), index_type(max(rows, length) + 256)
    sides = {
        "query": Side(queries, dtype, rows, packs),
        "key": Side(keys, dtype, length, packs),
        "value": Side(values, dtype, padded_length, -(-columns // lanes)),
    }

    code.line(f"using Scoring = {cores(tiles.scoring, 'float32', mma)};")
    code.line(f"using Mixing = {cores(tiles.mixing, 'float32', mma)};")
    code.line(f"__shared__ uint4 shared[{tiles.shared_packs}];")
    code.line(f"const int batch = blockIdx.x / {down};")
    code.line(f"const {kind} first_row = {kind}(blockIdx.x % {down}) * {tiles.scoring.rows};")
    for label, side in sides.items():
        with code.block(f"const auto {label} = [&]({kind} row, {kind} k)", "};"):
            code.line(f"return {code.pack(side.pack())};")
    with code.block(f"const auto score = [&]({kind} m, {kind} n, Pack<float, {lanes}> sums)", "};"):
        scores = []
        for lane in range(lanes):
            n = variable("n", padded_length // lanes) * lanes + lane
            point, total = (variable("batch", batches), variable("m", rows), n), Value(f"sums[{lane}]", (), "float32")
            score = weights.score(Reader().when(n < length), point, total)
            scores.append(select(n < length, score, literal(-math.inf, "float32")))
        code.line(f"return {code.pack(scores)};")
    with code.block(f"const auto finish = [&]({kind} m, {kind} n, Pack<float, {width}> sums)", "};"):
        store_sums(code, group, rows, columns, width)
    # Threads that take neighbouring values then write neighbours in shared memory, where values lie transposed.
    operands = ", ".join(side.operand(may_go_along_k=label != "value") for label, side in sides.items())
    code.line(f"attention<{C_TYPES[dtype]}, Scoring, Mixing, {operands}, {columns}, {width}>(")
    code.line("    shared, first_row, query, key, value, score, finish);")
    return code.kernel(name, "attention.cuh", batches * down, tiles.threads)
