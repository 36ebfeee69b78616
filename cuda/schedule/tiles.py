"""Chooses the tile of a matrix product, by a model of the chip."""

import math
from collections.abc import Iterator
from functools import lru_cache
from itertools import product
from typing import NamedTuple

from relay.cuda.chips import BLOCK_SHARED_BYTES, REGISTERS, Chip

SHARED_PACKS = BLOCK_SHARED_BYTES // 16
THREADS = 256
_SUM_PACKS = (32 << 10) // 16
"""Room for sums that a block may take beyond its stages. It lets two blocks share the smallest multiprocessor."""

# For one multiprocessor, in clock cycles.
_LATENCY = 700
"""Of a load from L2 or memory."""
_PACKS_FROM_L2, _PACKS_FROM_SHARED = 1.6, 8


class Problem(NamedTuple):
    batches: int
    rows: int
    columns: int
    packs: int
    """The length of a row of an operand, in units of 16 bytes."""
    tensor_cores: bool
    sum_bytes: int
    scattered: bool
    """Whether some pack is gathered element by element, which takes more registers."""
    slots: int = 2
    """For stages in shared memory: two if operands pass through registers, and three if they are copied there."""


class Tile(NamedTuple):
    """The parameters of `Tiling` in tiles.cuh."""

    rows: int
    columns: int
    part_rows: int
    part_columns: int
    slices: int
    packs: int

    def threads(self, problem: Problem) -> int:
        parts = self.rows // self.part_rows * (self.columns // self.part_columns) * self.slices
        return parts * 32 if problem.tensor_cores else parts

    def counts(self, problem: Problem) -> tuple[int, int]:
        """How many tiles there are down the result and across it."""
        return -(-problem.rows // self.rows), -(-problem.columns // self.columns)

    def pitch(self, problem: Problem) -> int:
        return self.packs if problem.tensor_cores else self.packs + 1

    def staging_packs(self, problem: Problem) -> int:
        return problem.slots * (self.rows + self.columns) * self.pitch(problem)

    def least_resident(self, problem: Problem, chip: Chip) -> int:
        """Left to itself, the assembler gives a large tile so many registers that no second block hides its waits."""
        is_large = problem.tensor_cores and not problem.scattered and self.threads(problem) == THREADS
        return 2 if is_large and problem.batches * math.prod(self.counts(problem)) > chip.multiprocessors else 1

    def sum_packs(self, problem: Problem, rows: int) -> int:
        return self.slices * rows * (self.columns + 4) * problem.sum_bytes // 16

    def pass_rows(self, problem: Problem) -> int:
        """How many rows of sums pass through shared memory at once."""
        rows = self.rows
        while self.sum_packs(problem, rows) > max(self.staging_packs(problem), _SUM_PACKS):
            rows //= 2
        return rows

    def shared_packs(self, problem: Problem) -> int:
        return max(self.staging_packs(problem), self.sum_packs(problem, self.pass_rows(problem)))


def list_candidates(problem: Problem) -> Iterator[Tile]:
    if problem.tensor_cores:
        parts, team, step = [(16, 16), (32, 16), (16, 32), (32, 32), (64, 32)], 32, 2
    else:
        parts, team, step = [(2, 2), (4, 4), *([(8, 4), (4, 8), (8, 8)] if problem.sum_bytes == 4 else [])], 1, 1
    sizes = (8, 16, 32, 64, 128)
    for rows, columns, part, slices, packs in product(sizes, sizes, parts, (1, 2, 4, 8, 16, 32), (2, 4, 8, 16, 32)):
        tile = Tile(rows, columns, *part, slices, packs)
        threads = tile.threads(problem)
        if not 2 * 32 <= threads <= THREADS or packs % (step * slices) or tile.staging_packs(problem) > SHARED_PACKS:
            continue
        fetched = (rows + columns) * packs / threads
        if fetched <= (4 if problem.scattered else 6) and part[0] * part[1] * packs // (team * step * slices) <= 256:
            yield tile


def _estimate_cycles(problem: Problem, tile: Tile, chip: Chip) -> float:
    threads, (down, across) = tile.threads(problem), tile.counts(problem)
    area, staged = tile.rows * tile.columns, (tile.rows + tile.columns) * tile.packs
    reread = area * tile.packs * (1 / tile.part_rows + 1 / tile.part_columns)
    if problem.tensor_cores:
        arithmetic = area / 128 * tile.packs / 2 / chip.mmas
    else:  # Threads of a warp that read the same pack share the access.
        arithmetic, reread = area * tile.packs * 4 / min(chip.fmas, threads), reread * 0.6
    moving = max((reread + staged) / _PACKS_FROM_SHARED, staged / _PACKS_FROM_L2)
    stage = max(arithmetic, moving) + 0.2 * arithmetic + 0.1 * moving + 40  # They never overlap perfectly.
    ending = area * tile.slices * problem.sum_bytes / 8 / _PACKS_FROM_SHARED + area / 8

    blocks = -(-problem.batches * down * across // chip.multiprocessors)
    registers = min(80 + 2 * area * tile.slices // threads, REGISTERS // threads // tile.least_resident(problem, chip))
    resident = max(1, min(blocks, chip.resident_blocks(threads, registers, 16 * tile.shared_packs(problem))))
    stages = -(-problem.packs // tile.packs)
    waiting = (_LATENCY / (problem.slots - 1) + 0.2 * stage) / resident
    return blocks * (stages * max(stage, waiting) + ending + 2 * _LATENCY / resident)


@lru_cache(maxsize=1024)
def choose_tile(problem: Problem, chip: Chip) -> Tile:
    return min(list_candidates(problem), key=lambda tile: _estimate_cycles(problem, tile, chip))
