"""Kernels for tiled products. product.cuh has the loops, and is given code that fetches operands and stores results.

One kernel may compute several products of one shape, its parts. Each block belongs to one of them.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import TypeVar

from relay.codegen.fusion import Group
from relay.codegen.indices import make_counter, measure_run
from relay.codegen.scalars import literal
from relay.codegen.tensors import Reader
from relay.cuda.chips import Chip
from relay.cuda.device import Kernel
from relay.cuda.printer import C_TYPES, CudaPrinter, find_whole_vector, get_index_type, get_vector_width
from relay.cuda.schedule.operands import (
    Side,
    choose_instruction,
    choose_store_width,
    finish_sum,
    print_cores,
    store_sums,
)
from relay.cuda.schedule.tiles import Problem, choose_tile
from relay.interp.sizes import estimate, upper_bound
from relay.ir import dtypes

Item = TypeVar("Item")


def _is_swapped(group: Group) -> bool:
    """Results leave a tile along its rows, so the operands change places if it is `m` that is contiguous in memory."""
    m, n = (make_counter(name, tensor.shape[1]) for name, tensor in zip("mn", group.first.inputs))
    offset, _ = finish_sum(group, m, n, literal(0, group.first.dtype))
    return measure_run(offset, m) > measure_run(offset, n)


def describe_product(group: Group) -> Hashable:
    """Products for which this is equal have the same left operand, and can be parts of one kernel."""
    lhs, rhs = group.first.inputs
    element = Reader()(lhs, map(make_counter, ("batch", "row", "k"), lhs.shape))
    return element, lhs.shape, rhs.shape, rhs.dtype, group.first.dtype, group.result.fixed, _is_swapped(group)


def _enter_parts(code: CudaPrinter, items: Sequence[Item]) -> Iterator[Item]:
    """Gives each item in a scope that only the blocks of its part enter."""
    if items.count(items[0]) == len(items):
        yield items[0]
        return
    for number, item in enumerate(items):
        with code.block("else" if number == len(items) - 1 else f"{'else ' * bool(number)}if (part == {number})"):
            yield item


def generate_product_kernel(code: CudaPrinter, name: str, groups: Sequence[Group], chip: Chip, tf32: bool) -> Kernel:
    swapped, sum_dtype = _is_swapped(groups[0]), groups[0].first.dtype
    pairs = [group.first.inputs[:: -1 if swapped else 1] for group in groups]
    first, second = pairs[0]
    (batches, rows, _), columns = first.shape, second.shape[1]
    mma = choose_instruction(first.dtype, second.dtype, sum_dtype, chip, tf32)
    packs = -(-min(first.shape[2], second.shape[2]) // get_vector_width(first.dtype if mma else sum_dtype))
    lhs, rhs = (
        [Side(tensor, tensor.dtype if mma else sum_dtype, tensor.shape[1], packs) for tensor in tensors]
        for tensors in zip(*pairs)
    )
    contents = {"lhs": [side.pack() for side in lhs], "rhs": [side.pack() for side in rhs]}

    scattered = not all(side.is_vector() for side in (*lhs, *rhs))
    can_copy = mma not in (None, "mma_tf32") and chip.capability >= 80  # TF32 is rounded on its way, in registers.
    copies = can_copy and all(find_whole_vector(values) for parts in contents.values() for values in parts)
    sizes = estimate(batches * len(groups)), estimate(rows), estimate(columns), estimate(packs)
    problem = Problem(*sizes, bool(mma), dtypes.itemsize(sum_dtype), scattered, 2 + copies)
    tile = choose_tile(problem, chip)
    down, across = -(-rows // tile.rows), -(-columns // tile.columns)
    width = min(choose_store_width(group, columns) for group in groups)
    kind = get_index_type(max(map(upper_bound, (rows, columns, packs))) + 256)

    code.line(f"using Cores = {print_cores(tile, sum_dtype, mma)};")
    code.line(f"__shared__ uint4 shared[{tile.shared_packs(problem)}];")
    # Neighbouring blocks go through the parts and then along the shorter side, so that operands leave memory once.
    code.line(f"const unsigned part = blockIdx.x % {len(groups)}, tile = blockIdx.x / {len(groups)};")
    code.line(f"const int batch = tile / {down * across};")
    short, long = (down, across) if estimate(down) < estimate(across) else (across, down)
    near, far = f"tile % {short}", f"tile / {short} % {long}"
    row, column = (near, far) if estimate(down) < estimate(across) else (far, near)
    code.line(
        f"const {kind} first_row = {kind}({row}) * {tile.rows}, first_column = {kind}({column}) * {tile.columns};"
    )
    for label, parts in contents.items():
        with code.block(f"const auto {label} = [&]({kind} row, {kind} k)", "};"):
            for values in _enter_parts(code, parts):
                vector = find_whole_vector(values) if copies else None
                code.line(f"return {code.source(vector) if vector else code.pack(values)};")
    with code.block(f"const auto finish = [&]({kind} m, {kind} n, Pack<{C_TYPES[sum_dtype]}, {width}> sums)", "};"):
        for group in _enter_parts(code, groups):
            store_sums(code, group, rows, columns, width, swapped=swapped)
    code.line(f"tiled_product<Cores, {problem.slots}, {width}, {tile.pass_rows(problem)}>(")
    operands = f"{lhs[0].print_operand()}, {rhs[0].print_operand()}"
    code.line(f"    shared, {operands}, first_row, first_column, lhs, rhs, finish);")
    blocks, resident = batches * len(groups) * down * across, tile.least_resident(problem, chip)
    return code.finish_kernel(name, "product.cuh", blocks, tile.threads(problem), resident)
