"""Kernels in which a thread computes a few neighbouring elements by itself."""

import math
from collections.abc import Iterable
from itertools import product

from relay.cuda.lowering.code import WARP, Code, power_of_two, vector_width
from relay.cuda.lowering.indices import Point, index_type, unravel, variable
from relay.cuda.lowering.scalars import every
from relay.cuda.lowering.tensors import Map, Reader, contiguity, loads_in
from relay.cuda.plan import Kernel

THREADS = 256
SMALL = 1024
"""Below this many elements, one for each thread is fastest."""
MAX_LOADS = 128
"""In one thread. More would not fit its registers."""


def elementwise_kernel(code: Code, name: str, tensor: Map) -> Kernel:
    point = tuple(variable(f"i{axis}", size) for axis, size in enumerate(tensor.shape))
    sample = tensor.element(Reader(), point)
    loads = loads_in(sample)
    # As many elements as make 128 bits of the widest large tensor, so that a warp's accesses have no gaps.
    width = min(map(vector_width, [tensor.dtype, *(load.dtype for load in loads if load.detail.size >= tensor.size)]))
    while width > 1 and (tensor.size < SMALL or width * len(loads) > MAX_LOADS):
        width //= 2

    runs = {axis: contiguity([sample], point[axis]) for axis in tensor.order if tensor.shape[axis] > 1}
    if tensor.size >= SMALL and 16 * len(loads) <= MAX_LOADS:
        written, loaded = [*runs][-1], max(runs, key=runs.__getitem__)
        if runs[loaded] and not runs[written] and max(load.detail.size for load in loads) >= tensor.size:
            return _transposing(code, name, tensor, written, loaded)
    return _streaming(code, name, tensor, width)


def _number_threads(code: Code, count: int) -> tuple[int, int]:
    """Declares `i`, which numbers at least `count` threads. Gives the sizes of the grid and of a block."""
    threads = min(THREADS, -(-count // WARP) * WARP)
    blocks = -(-count // threads)
    kind = index_type(blocks * threads)
    code.line(f"const {kind} i = {kind}(blockIdx.x) * {threads} + threadIdx.x;")
    return blocks, threads


def _compute(code: Code, tensor: Map, points: Iterable[Point]) -> None:
    read = Reader()
    code.store(tensor, ((tensor.offset(point), tensor.element(read, point)) for point in points))


def _streaming(code: Code, name: str, tensor: Map, width: int) -> Kernel:
    """A thread takes one vector of the result, or one of the elements that are left over."""
    vectors, rest = divmod(tensor.size, width)
    blocks, threads = _number_threads(code, vectors + rest)
    with code.block(f"if (i < {vectors})"):
        _compute(code, tensor, (tensor.point_at(variable("i", vectors) * width + lane) for lane in range(width)))
    if rest:
        with code.block(f"else if (i < {vectors + rest})"):
            code.line(f"const int left = i - {vectors};")
            _compute(code, tensor, [tensor.point_at(variable("left", rest) + vectors * width)])
    return code.kernel(name, "scalars.cuh", blocks, threads)


def _transposing(code: Code, name: str, tensor: Map, written: int, loaded: int) -> Kernel:
    """For a result that is contiguous along one axis and an input that is along another.

    A thread turns a square of up to 4 by 4 in its registers, and a warp has 8 by 4 of them, so that it both loads and
    stores whole sectors of memory.
    """
    pair, others = (loaded, written), [axis for axis in tensor.order if axis not in (loaded, written)]
    sides = [math.gcd(tensor.shape[axis], 4) for axis in pair]
    squares = [tensor.shape[axis] // side for axis, side in zip(pair, sides)]
    across = min(8, power_of_two(squares[1]))
    patch = (min(THREADS // across, power_of_two(squares[0])), across)
    extents = (*(tensor.shape[axis] for axis in others), *(-(-n // size) for n, size in zip(squares, patch)), *patch)
    count = math.prod(extents)
    blocks, threads = _number_threads(code, count)
    *outer, patch_down, patch_across, down, along = unravel(variable("i", count), extents)
    corner = (patch_down * patch[0] + down, patch_across * patch[1] + along)

    def point(steps: tuple[int, ...]) -> Point:
        indices = dict(zip(others, outer)) | {a: at * side + s for a, at, side, s in zip(pair, corner, sides, steps)}
        return tuple(indices[axis] for axis in range(tensor.rank))

    (exists,) = code.emit(every(corner[0] < squares[0], corner[1] < squares[1]))
    with code.block(f"if (i < {count} && {exists})"):
        _compute(code, tensor, map(point, product(*map(range, sides))))
    return code.kernel(name, "scalars.cuh", blocks, threads)
