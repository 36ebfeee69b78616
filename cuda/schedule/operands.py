"""What the kernels that are built on tiles.cuh share: their operands, their cores, and the stores of their results."""

from typing import NamedTuple

from relay.codegen.fusion import Group
from relay.codegen.indices import Index, make_counter
from relay.codegen.scalars import Scalar, cast, every, refer_to
from relay.codegen.tensors import LazyTensor, Product, Reader, measure_contiguity
from relay.cuda.chips import Chip
from relay.cuda.printer import C_TYPES, CudaPrinter, get_vector_width
from relay.cuda.schedule.tiles import Tile
from relay.interp.sizes import find_common_factor, is_fixed

_MMA_TYPES = {"float16": "f16", "bfloat16": "bf16", "int8": "s8", "uint8": "u8"}


class Side(NamedTuple):
    """An operand, and the dtype in which it passes through shared memory."""

    matrices: LazyTensor
    dtype: str
    rows: int
    packs: int
    """The length of a row, in units of 16 bytes. What lies outside `matrices` is zero."""

    @property
    def batch(self) -> Index:
        return make_counter("batch", self.matrices.shape[0])

    def pack(self) -> list[Scalar]:
        """The 16 bytes that the C++ variables `batch`, `row` and `k` name."""
        (_, rows, depth), width = self.matrices.shape, get_vector_width(self.dtype)
        read, row, values = Reader(), make_counter("row", self.rows), []
        for lane in range(width):
            k = make_counter("k", self.packs) * width + lane
            value = read.or_else(0, every(row < rows, k < depth), self.matrices, (self.batch, row, k))
            values.append(cast(value, self.dtype))
        return values

    def _measure_runs(self) -> tuple[int, int]:
        """How far memory is contiguous from row to row, and along `k`."""
        row, k = make_counter("row", self.matrices.shape[1]), make_counter("k", self.matrices.shape[2])
        value = Reader()(self.matrices, (self.batch, row, k))
        return measure_contiguity([value], row), measure_contiguity([value], k)

    def is_vector(self) -> bool:
        run, width = self._measure_runs()[1], get_vector_width(self.dtype)
        is_whole = is_fixed(self.packs) or find_common_factor(self.matrices.shape[2]) % width == 0
        return run > 0 and run % width == 0 and is_whole

    def print_operand(self, *, may_go_along_k: bool = True) -> str:
        down, along = self._measure_runs()
        along_k = may_go_along_k and (self.is_vector() or along >= down)
        factors = ", ".join(str(find_common_factor(size)) for size in (self.rows, self.packs))
        return f"Operand<{factors}, {str(along_k).lower()}>{{{self.rows}, {self.packs}}}"


def choose_instruction(lhs: str, rhs: str, sum_dtype: str, chip: Chip, tf32: bool) -> str | None:
    """The tensor-core function of intrinsics.cuh for these operands, if there is one."""
    if lhs in ("int8", "uint8") and sum_dtype == "int32":
        return f"mma_{_MMA_TYPES[lhs]}{_MMA_TYPES[rhs]}"
    if lhs == "float16" or (lhs == "bfloat16" and chip.capability >= 80):
        return f"mma_{_MMA_TYPES[lhs]}"
    return "mma_tf32" if tf32 and lhs == "float32" and chip.capability >= 80 else None


def print_cores(tile: Tile, sum_dtype: str, mma: str | None) -> str:
    arguments = f"Tiling<{', '.join(map(str, tile))}>, {C_TYPES[sum_dtype]}"
    return f"TensorCores<{arguments}, {mma}, {str(mma == 'mma_tf32').lower()}>" if mma else f"ThreadCores<{arguments}>"


def finish_sum(group: Group, m: Index, n: Index, total: Scalar) -> tuple[Index, Scalar]:
    """From a sum of the group's product, in the C++ variable `batch`, to an offset in its result and its value."""
    assert isinstance(group.first, Product)
    batch = make_counter("batch", group.first.inputs[0].shape[0])
    point, value = group.finish(Reader(), group.first.place((batch, m, n)), total)
    return group.result.offset(point), value


def choose_store_width(group: Group, columns: int) -> int:
    return find_common_factor(columns, 8, get_vector_width(group.result.dtype))


def store_sums(code: CudaPrinter, group: Group, rows: int, columns: int, width: int, *, swapped: bool = False) -> None:
    """The body of `finish(m, n, sums)`. If the operands were `swapped`, so are the product's rows and columns."""
    m, n = make_counter("m", rows), make_counter("n", columns // width) * width
    points = [(n + lane, m) if swapped else (m, n + lane) for lane in range(width)]
    totals = (refer_to(f"sums[{lane}]", group.first.dtype) for lane in range(width))
    code.store(group.result, (finish_sum(group, *point, total) for point, total in zip(points, totals)))
