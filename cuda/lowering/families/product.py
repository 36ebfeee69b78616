"""Kernels for tiled products. product.cuh has the loops, and is given code that fetches operands and stores results.

One kernel may compute several products of one shape, its parts. Each block belongs to one of them.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import TypeVar

from relay.cuda.chips import Chip
from relay.cuda.lowering.code import Code, vector_width, whole_vector
from relay.cuda.lowering.families.operands import Side, cores, finished, instruction, store_sums, store_width
from relay.cuda.lowering.families.tiles import Problem, choose_tile
from relay.cuda.lowering.fusion import Group
from relay.cuda.lowering.indices import index_type, run_length, variable
from relay.cuda.lowering.scalars import C_TYPES, literal
from relay.cuda.lowering.tensors import Reader
from relay.cuda.plan import Kernel
from relay.ir import dtypes

Item = TypeVar("Item")


def _is_swapped(group: Group) -> bool:
    """Results leave a tile along its rows, so the operands change places if it is `m` that is contiguous in memory."""
    m, n = (variable(name, tensor.shape[1]) for name, tensor in zip("mn", group.first.inputs))
    offset, _ = finished(group, m, n, literal(0, group.first.dtype))
    return run_length(offset, m) > run_length(offset, n)


def likeness(group: Group) -> Hashable:
    """Products for which this is equal have the same left operand, and can be parts of one kernel."""
    lhs, rhs = group.first.inputs
    element = Reader()(lhs, map(variable, ("batch", "row", "k"), lhs.shape))
    return element, lhs.shape, rhs.shape, rhs.dtype, group.first.dtype, group.result.fixed, _is_swapped(group)


def _each_part(code: Code, items: Sequence[Item]) -> Iterator[Item]:
    """Gives each item in a scope that only the blocks of its part enter."""
    if items.count(items[0]) == len(items):
        yield items[0]
        return
    for number, item in enumerate(items):
        with code.block("else" if number == len(items) - 1 else f"{'else ' * bool(number)}if (part == {number})"):
            yield item


def product_kernel(code: Code, name: str, groups: Sequence[Group], chip: Chip, tf32: bool) -> Kernel:
    swapped, sum_dtype = _is_swapped(groups[0]), groups[0].first.dtype
    pairs = [group.first.inputs[:: -1 if swapped else 1] for group in groups]
    first, second = pairs[0]
    (batches, rows, _), columns = first.shape, second.shape[1]
    mma = instruction(first.dtype, second.dtype, sum_dtype, chip, tf32)
    packs = -(-min(first.shape[2], second.shape[2]) // vector_width(first.dtype if mma else sum_dtype))
    lhs, rhs = (
        [Side(tensor, tensor.dtype if mma else sum_dtype, tensor.shape[1], packs) for tensor in tensors]
        for tensors in zip(*pairs)
    )
    contents = {"lhs": [side.pack() for side in lhs], "rhs": [side.pack() for side in rhs]}

    scattered = not all(side.is_vector() for side in (*lhs, *rhs))
    can_copy = mma not in (None, "mma_tf32") and chip.capability >= 80  # TF32 is rounded on its way, in registers.
    copies = can_copy and all(whole_vector(values) for parts in contents.values() for values in parts)
    problem = Problem(
        batches * len(groups), rows, columns, packs, bool(mma), dtypes.itemsize(sum_dtype), scattered, 2 + copies
    )
    tile = choose_tile(problem, chip)
    down, across = tile.counts(problem)
    width, kind = min(store_width(group, columns) for group in groups), index_type(max(rows, columns, packs) + 256)

    code.line(f"using Cores = {cores(tile, sum_dtype, mma)};")
    code.line(f"__shared__ uint4 shared[{tile.shared_packs(problem)}];")
    # Neighbouring blocks go through the parts and then along the shorter side, so that operands leave memory once.
    code.line(f"const unsigned part = blockIdx.x % {len(groups)}, tile = blockIdx.x / {len(groups)};")
    code.line(f"const int batch = tile / {down * across};")
    near, far = f"tile % {min(down, across)}", f"tile / {min(down, across)} % {max(down, across)}"
    row, column = (near, far) if down < across else (far, near)
    code.line(
        f"const {kind} first_row = {kind}({row}) * {tile.rows}, first_column = {kind}({column}) * {tile.columns};"
    )
    for label, parts in contents.items():
        with code.block(f"const auto {label} = [&]({kind} row, {kind} k)", "};"):
            for values in _each_part(code, parts):
                vector = whole_vector(values) if copies else None
                code.line(f"return {code.source(vector) if vector else code.pack(values)};")
    with code.block(f"const auto finish = [&]({kind} m, {kind} n, Pack<{C_TYPES[sum_dtype]}, {width}> sums)", "};"):
        for group in _each_part(code, groups):
            store_sums(code, group, rows, columns, width, swapped=swapped)
    shapes = f"{lhs[0].operand()}, {rhs[0].operand()}, {problem.slots}, {width}, {tile.pass_rows(problem)}"
    code.line(f"tiled_product<Cores, {shapes}>(shared, first_row, first_column, lhs, rhs, finish);")
    blocks, resident = problem.batches * down * across, tile.least_resident(problem, chip)
    return code.kernel(name, "product.cuh", blocks, tile.threads(problem), resident)
