"""What the kernels that are built on tiles.cuh share: their operands, their cores, and the stores of their results."""

import math
from typing import NamedTuple

from relay.cuda.chips import Chip
from relay.cuda.lowering.code import Code, vector_width
from relay.cuda.lowering.families.tiles import Tile
from relay.cuda.lowering.fusion import Group
from relay.cuda.lowering.indices import Index, variable
from relay.cuda.lowering.scalars import C_TYPES, Value, cast, every
from relay.cuda.lowering.tensors import Product, Reader, Tensor, contiguity

_MMA_TYPES = {"float16": "f16", "bfloat16": "bf16", "int8": "s8", "uint8": "u8"}


class Side(NamedTuple):
    """An operand, and the dtype in which it passes through shared memory."""

    matrices: Tensor
    dtype: str
    rows: int
    packs: int
    """The length of a row, in units of 16 bytes. What lies outside `matrices` is zero."""

    @property
    def batch(self) -> Index:
        return variable("batch", self.matrices.shape[0])

    def pack(self) -> list[Value]:
        """The 16 bytes that the C++ variables `batch`, `row` and `k` name."""
        (_, rows, depth), width = self.matrices.shape, vector_width(self.dtype)
        read, row, values = Reader(), variable("row", self.rows), []
        for lane in range(width):
            k = variable("k", self.packs) * width + lane
            value = read.or_else(0, every(row < rows, k < depth), self.matrices, (self.batch, row, k))
            values.append(cast(value, self.dtype))
        return values

    def _runs(self) -> tuple[int, int]:
        """How far memory is contiguous from row to row, and along `k`."""
        row, k = variable("row", self.matrices.shape[1]), variable("k", self.matrices.shape[2])
        value = Reader()(self.matrices, (self.batch, row, k))
        return contiguity([value], row), contiguity([value], k)

    def is_vector(self) -> bool:
        run = self._runs()[1]
        return run > 0 and run % vector_width(self.dtype) == 0

    def operand(self, *, may_go_along_k: bool = True) -> str:
        down, along = self._runs()
        along_k = may_go_along_k and (self.is_vector() or along >= down)
        return f"Operand<{self.rows}, {self.packs}, {str(along_k).lower()}>"


def instruction(lhs: str, rhs: str, sum_dtype: str, chip: Chip, tf32: bool) -> str | None:
    """The tensor-core function of intrinsics.cuh for these operands, if there is one."""
    if lhs in ("int8", "uint8") and sum_dtype == "int32":
        return f"mma_{_MMA_TYPES[lhs]}{_MMA_TYPES[rhs]}"
    if lhs == "float16" or (lhs == "bfloat16" and chip.capability >= 80):
        return f"mma_{_MMA_TYPES[lhs]}"
    return "mma_tf32" if tf32 and lhs == "float32" and chip.capability >= 80 else None


def cores(tile: Tile, sum_dtype: str, mma: str | None) -> str:
    arguments = f"Tiling<{', '.join(map(str, tile))}>, {C_TYPES[sum_dtype]}"
    return f"TensorCores<{arguments}, {mma}, {str(mma == 'mma_tf32').lower()}>" if mma else f"ThreadCores<{arguments}>"


def finished(group: Group, m: Index, n: Index, total: Value) -> tuple[Index, Value]:
    """From a sum of the group's product, in the C++ variable `batch`, to an offset in its result and its value."""
    assert isinstance(group.first, Product)
    batch = variable("batch", group.first.inputs[0].shape[0])
    point, value = group.finish(Reader(), group.first.place((batch, m, n)), total)
    return group.result.offset(point), value


def store_width(group: Group, columns: int) -> int:
    return math.gcd(columns, 8, vector_width(group.result.dtype))


def store_sums(code: Code, group: Group, rows: int, columns: int, width: int, *, swapped: bool = False) -> None:
    """The body of `finish(m, n, sums)`. If the operands were `swapped`, so are the product's rows and columns."""
    m, n = variable("m", rows), variable("n", columns // width) * width
    points = [(n + lane, m) if swapped else (m, n + lane) for lane in range(width)]
    totals = (Value(f"sums[{lane}]", (), group.first.dtype) for lane in range(width))
    code.store(group.result, (finished(group, *point, total) for point, total in zip(points, totals)))
