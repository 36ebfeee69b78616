"""Kernels for tiled products. product.cuh has the loops, and is given code that fetches operands and stores results."""

import math
from typing import NamedTuple

from relay.cuda.chips import Chip
from relay.cuda.lowering.code import Code, vector_width
from relay.cuda.lowering.families.tiles import Problem, choose_tile
from relay.cuda.lowering.fusion import Group
from relay.cuda.lowering.indices import Index, index_type, run_length, variable
from relay.cuda.lowering.scalars import C_TYPES, Value, cast, literal
from relay.cuda.lowering.tensors import Product, Reader, Tensor, contiguity
from relay.cuda.plan import Kernel
from relay.ir import dtypes

_MMA_TYPES = {"float16": "f16", "bfloat16": "bf16", "int8": "s8", "uint8": "u8"}


class Side(NamedTuple):
    """An operand, and the dtype in which it passes through shared memory."""

    matrices: Tensor
    dtype: str

    @property
    def rows(self) -> int:
        return self.matrices.shape[1]

    def pack(self, batch: Index, packs: int) -> list[Value]:
        """The 16 bytes that the C++ variables `row` and `k` name."""
        read, width, values = Reader(), vector_width(self.dtype), []
        for lane in range(width):
            k = variable("k", packs) * width + lane
            point = (batch, variable("row", self.rows), k)
            values.append(cast(read.or_else(0, k < self.matrices.shape[2], self.matrices, point), self.dtype))
        return values

    def runs(self, batch: Index) -> tuple[int, int]:
        """How far memory is contiguous from row to row, and along `k`."""
        row, k = variable("row", self.rows), variable("k", self.matrices.shape[2])
        value = Reader()(self.matrices, (batch, row, k))
        return contiguity([value], row), contiguity([value], k)

    def is_vector(self, batch: Index) -> bool:
        run = self.runs(batch)[1]
        return run > 0 and run % vector_width(self.dtype) == 0

    def operand(self, batch: Index, packs: int) -> str:
        down, along = self.runs(batch)
        return f"Operand<{self.rows}, {packs}, {str(self.is_vector(batch) or along >= down).lower()}>"


def _instruction(lhs: str, rhs: str, sum_dtype: str, chip: Chip, tf32: bool) -> str | None:
    """The tensor-core function of intrinsics.cuh for these operands, if there is one."""
    if lhs in ("int8", "uint8") and sum_dtype == "int32":
        return f"mma_{_MMA_TYPES[lhs]}{_MMA_TYPES[rhs]}"
    if lhs == "float16" or (lhs == "bfloat16" and chip.capability >= 80):
        return f"mma_{_MMA_TYPES[lhs]}"
    return "mma_tf32" if tf32 and lhs == "float32" and chip.capability >= 80 else None


def product_kernel(code: Code, name: str, product: Product, group: Group, chip: Chip, tf32: bool) -> Kernel:
    first, second = product.inputs
    batches = first.shape[0]
    batch = variable("batch", batches)

    def finished(m: Index, n: Index, total: Value) -> tuple[Index, Value]:
        point, value = group.finish(Reader(), product.place((batch, m, n)), total)
        return group.result.offset(point), value

    # Results leave the tile along its rows, so the operands change places if it is `m` that is contiguous in memory.
    m, n = variable("m", first.shape[1]), variable("n", second.shape[1])
    offset, _ = finished(m, n, literal(0, product.dtype))
    swapped = run_length(offset, m) > run_length(offset, n)
    operands = (second, first) if swapped else (first, second)
    mma = _instruction(operands[0].dtype, operands[1].dtype, product.dtype, chip, tf32)
    lhs, rhs = (Side(tensor, tensor.dtype if mma else product.dtype) for tensor in operands)

    packs = -(-min(first.shape[2], second.shape[2]) // vector_width(lhs.dtype))
    scattered = not (lhs.is_vector(batch) and rhs.is_vector(batch))
    problem = Problem(batches, lhs.rows, rhs.rows, packs, bool(mma), dtypes.itemsize(product.dtype), scattered)
    tile = choose_tile(problem, chip)
    down, across = tile.counts(problem)
    width = math.gcd(rhs.rows, 8, vector_width(group.result.dtype))
    kind, sum_type = index_type(max(lhs.rows, rhs.rows, packs) + 256), C_TYPES[product.dtype]

    code.line(f"using Tile = Tiling<{', '.join(map(str, tile))}>;")
    cores = (
        f"TensorCores<Tile, {sum_type}, {mma}, {str(mma == 'mma_tf32').lower()}>"
        if mma
        else f"ThreadCores<Tile, {sum_type}>"
    )
    code.line(f"using Cores = {cores};")
    code.line(f"__shared__ uint4 shared[{tile.shared_packs(problem)}];")
    code.line(f"const int batch = blockIdx.x / {down * across};")
    # Neighbouring blocks go along the shorter side, so that the larger operand is read from memory once.
    near, far = f"blockIdx.x % {min(down, across)}", f"blockIdx.x / {min(down, across)} % {max(down, across)}"
    row, column = (near, far) if down < across else (far, near)
    code.line(
        f"const {kind} first_row = {kind}({row}) * {tile.rows}, first_column = {kind}({column}) * {tile.columns};"
    )
    for label, side in (("lhs", lhs), ("rhs", rhs)):
        with code.block(f"const auto {label} = [&]({kind} row, {kind} k)", "};"):
            code.line(f"return {code.pack(side.pack(batch, packs))};")
    with code.block(f"const auto finish = [&]({kind} m, {kind} n, Pack<{sum_type}, {width}> sums)", "};"):
        m, n = variable("m", lhs.rows), variable("n", rhs.rows // width) * width
        totals = [Value(f"sums[{lane}]", (), product.dtype) for lane in range(width)]
        code.store(finished(*((n + lane, m) if swapped else (m, n + lane)), totals[lane]) for lane in range(width))
    shapes = f"{lhs.operand(batch, packs)}, {rhs.operand(batch, packs)}, {width}, {tile.pass_rows(problem)}"
    code.line(f"tiled_product<Tile, Cores, {shapes}>(shared, first_row, first_column, lhs, rhs, finish);")
    return code.kernel(name, "product.cuh", batches * down * across, tile.threads(problem))
