"""Kernels for attention. attention.cuh has the loop, and is given code that fetches, scores and stores."""

import math
from typing import NamedTuple

from relay.codegen.attention import Attended
from relay.codegen.fusion import Group
from relay.codegen.indices import make_counter
from relay.codegen.scalars import literal, refer_to, select
from relay.codegen.tensors import Reader
from relay.codegen.views import transpose
from relay.cuda.chips import BLOCK_SHARED_BYTES, Chip
from relay.cuda.device import Kernel
from relay.cuda.printer import C_TYPES, WARP, CudaPrinter, get_index_type, get_vector_width, round_to_power_of_two
from relay.cuda.schedule.operands import Side, choose_instruction, choose_store_width, print_cores, store_sums
from relay.cuda.schedule.tiles import Tile
from relay.interp.sizes import estimate, upper_bound

MAX_HEAD = 128
"""Longer rows of queries, keys or values would not fit a block's shared memory."""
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


def _divide_tile(rows: int, columns: int, packs: int, parts: int) -> Tile:
    """A tile in `parts` that are as square as can be."""
    part_rows, part_columns = rows, columns
    for _ in range(parts.bit_length() - 1):
        if part_rows >= part_columns:
            part_rows //= 2
        else:
            part_columns //= 2
    return Tile(rows, columns, part_rows, part_columns, 1, packs)


def _make_tiles(rows: int, span: int, packs: int, columns: int, lanes: int, tensor_cores: bool) -> Tiles:
    """For `rows` queries and `span` keys at a time. The layout of shared memory is that of attention.cuh."""
    least_area = rows * min(span, columns)
    parts = min(8, least_area // _FRAGMENT**2) if tensor_cores else min(128, least_area // lanes)
    scoring_pitch, mixing_pitch = (length + (not tensor_cores) for length in (packs, span // lanes))
    operands = rows * scoring_pitch + max(span * scoring_pitch, rows * mixing_pitch) + columns * mixing_pitch
    shared_packs = max(operands + rows * (span + 5) // 4, rows * (columns + 4) // 4)
    scoring, mixing = _divide_tile(rows, span, packs, parts), _divide_tile(rows, columns, span // lanes, parts)
    return Tiles(scoring, mixing, parts * WARP if tensor_cores else parts, shared_packs)


def choose_tiles(weights: Attended, packs: int, columns: int, lanes: int, tensor_cores: bool, chip: Chip) -> Tiles:
    """The largest that give each multiprocessor a block, and leave it room for two."""
    batches, queries, keys = map(estimate, weights.shape)
    packs, columns = max(round_to_power_of_two(packs), 2), max(round_to_power_of_two(columns), _FRAGMENT)
    for rows in _SIDES:
        for span in _SIDES:
            tiles = _make_tiles(rows, span, packs, columns, lanes, tensor_cores)
            is_busy = rows < 2 * queries and batches * -(-queries // rows) >= chip.multiprocessors
            fits = 16 * tiles.shared_packs <= min(BLOCK_SHARED_BYTES, chip.shared_bytes // 2)
            is_light = span * (packs + columns // lanes) <= _MOST_FETCHED * tiles.threads
            if (is_busy or rows == _SIDES[-1]) and span < 2 * keys and fits and is_light:
                return tiles
    return tiles


def generate_attention_kernel(
    code: CudaPrinter, name: str, weights: Attended, group: Group, chip: Chip, tf32: bool
) -> Kernel:
    (queries, keys, *_), values = weights.inputs, transpose(group.first.inputs[1], (0, 2, 1))
    (batches, rows, length), columns = weights.shape, values.shape[2]
    mma = choose_instruction(queries.dtype, keys.dtype, "float32", chip, tf32)
    dtype = queries.dtype if mma else "float32"
    lanes = get_vector_width(dtype)
    packs = -(-min(queries.shape[2], keys.shape[2]) // lanes)
    tiles = choose_tiles(weights, packs, columns, lanes, bool(mma), chip)
    down, padded_length = -(-rows // tiles.scoring.rows), -(-length // tiles.scoring.columns) * tiles.scoring.columns
    width, kind = choose_store_width(group, columns), get_index_type(max(upper_bound(rows), upper_bound(length)) + 256)
    sides = {
        "query": Side(queries, dtype, rows, packs),
        "key": Side(keys, dtype, length, packs),
        "value": Side(values, dtype, padded_length, -(-columns // lanes)),
    }

    code.line(f"using Scoring = {print_cores(tiles.scoring, 'float32', mma)};")
    code.line(f"using Mixing = {print_cores(tiles.mixing, 'float32', mma)};")
    code.line(f"__shared__ uint4 shared[{tiles.shared_packs}];")
    code.line(f"const int batch = blockIdx.x / {down};")
    code.line(f"const {kind} first_row = {kind}(blockIdx.x % {down}) * {tiles.scoring.rows};")
    for label, side in sides.items():
        with code.block(f"const auto {label} = [&]({kind} row, {kind} k)", "};"):
            code.line(f"return {code.pack(side.pack())};")
    with code.block(f"const auto score = [&]({kind} m, {kind} n, Pack<float, {lanes}> sums)", "};"):
        scores = []
        for lane in range(lanes):
            n = make_counter("n", padded_length // lanes) * lanes + lane
            point = make_counter("batch", batches), make_counter("m", rows), n
            score = weights.score(Reader().when(n < length), point, refer_to(f"sums[{lane}]", "float32"))
            scores.append(select(n < length, score, literal(-math.inf, "float32")))
        code.line(f"return {code.pack(scores)};")
    with code.block(f"const auto finish = [&]({kind} m, {kind} n, Pack<float, {width}> sums)", "};"):
        store_sums(code, group, rows, columns, width)
    # Threads that take neighbouring values then write neighbours in shared memory, where values lie transposed.
    operands = ", ".join(side.print_operand(may_go_along_k=label != "value") for label, side in sides.items())
    code.line(f"attention<{C_TYPES[dtype]}, Scoring, Mixing, {columns}, {width}>(")
    code.line(f"    shared, {operands}, first_row, query, key, value, score, finish);")
    return code.finish_kernel(name, "attention.cuh", batches * down, tiles.threads)
