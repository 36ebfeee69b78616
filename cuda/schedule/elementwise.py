"""Kernels in which a thread computes a few neighbouring elements by itself."""

import math
from collections.abc import Iterable
from itertools import product

from relay.codegen.indices import Point, make_counter, make_point, unravel
from relay.codegen.scalars import every
from relay.codegen.tensors import Map, Reader, find_loads, measure_contiguity
from relay.cuda.device import Kernel
from relay.cuda.printer import WARP, CudaPrinter, get_index_type, get_vector_width, round_to_power_of_two
from relay.interp.sizes import estimate, find_common_factor, is_fixed

THREADS = 256
SMALL = 1024
"""Below this many elements, one for each thread is fastest."""
MAX_LOADS = 128
"""In one thread. More would not fit its registers."""


def generate_elementwise_kernel(code: CudaPrinter, name: str, tensor: Map) -> Kernel:
    point, size = make_point(tensor.shape), estimate(tensor.size)
    sample = tensor.element(Reader(), point)
    loads = find_loads(sample)
    # As many elements as make 128 bits of the widest large tensor, so that a warp's accesses have no gaps.
    large = [load.dtype for load in loads if estimate(load.detail.size) >= size]
    width = min(map(get_vector_width, [tensor.dtype, *large]))
    while width > 1 and (size < SMALL or width * len(loads) > MAX_LOADS):
        width //= 2
    if not is_fixed(tensor.size):
        return _generate_stream(code, name, tensor, find_common_factor(tensor.size, width))

    runs = {axis: measure_contiguity([sample], point[axis]) for axis in tensor.order if tensor.shape[axis] > 1}
    if size >= SMALL and 16 * len(loads) <= MAX_LOADS:
        written, loaded = [*runs][-1], max(runs, key=runs.__getitem__)
        if runs[loaded] and not runs[written] and large:
            return _generate_transpose(code, name, tensor, written, loaded)
    return _generate_stream(code, name, tensor, width)


def _number_threads(code: CudaPrinter, count: int) -> tuple[int, int]:
    """Declares `i`, which numbers at least `count` threads. Gives the sizes of the grid and of a block."""
    threads = min(THREADS, -(-estimate(count) // WARP) * WARP)
    blocks = -(-count // threads)
    kind = get_index_type(blocks * threads)
    code.line(f"const {kind} i = {kind}(blockIdx.x) * {threads} + threadIdx.x;")
    return blocks, threads


def _store_elements(code: CudaPrinter, tensor: Map, points: Iterable[Point]) -> None:
    read = Reader()
    code.store(tensor, ((tensor.offset(point), tensor.element(read, point)) for point in points))


def _generate_stream(code: CudaPrinter, name: str, tensor: Map, width: int) -> Kernel:
    """A thread takes one vector of the result, or one of the elements that are left over."""
    vectors, rest = divmod(tensor.size, width)
    blocks, threads = _number_threads(code, vectors + rest)
    with code.block(f"if (i < {vectors})"):
        start = make_counter("i", vectors) * width
        _store_elements(code, tensor, (tensor.point_at(start + lane) for lane in range(width)))
    if rest:
        with code.block(f"else if (i < {vectors + rest})"):
            code.line(f"const int left = i - {vectors};")
            _store_elements(code, tensor, [tensor.point_at(make_counter("left", rest) + vectors * width)])
    return code.finish_kernel(name, "scalars.cuh", blocks, threads)


def _generate_transpose(code: CudaPrinter, name: str, tensor: Map, written: int, loaded: int) -> Kernel:
    """For a result that is contiguous along one axis and an input that is along another.

    A thread turns a square of up to 4 by 4 in its registers, and a warp has 8 by 4 of them, so that it both loads and
    stores whole sectors of memory.
    """
    pair, others = (loaded, written), [axis for axis in tensor.order if axis not in (loaded, written)]
    sides = [math.gcd(tensor.shape[axis], 4) for axis in pair]
    squares = [tensor.shape[axis] // side for axis, side in zip(pair, sides)]
    across = min(8, round_to_power_of_two(squares[1]))
    patch = (min(THREADS // across, round_to_power_of_two(squares[0])), across)
    extents = (*(tensor.shape[axis] for axis in others), *(-(-n // size) for n, size in zip(squares, patch)), *patch)
    count = math.prod(extents)
    blocks, threads = _number_threads(code, count)
    *outer, patch_down, patch_across, down, along = unravel(make_counter("i", count), extents)
    corner = (patch_down * patch[0] + down, patch_across * patch[1] + along)

    def point(steps: tuple[int, ...]) -> Point:
        indices = dict(zip(others, outer)) | {a: at * side + s for a, at, side, s in zip(pair, corner, sides, steps)}
        return tuple(indices[axis] for axis in range(tensor.rank))

    (exists,) = code.emit(every(corner[0] < squares[0], corner[1] < squares[1]))
    with code.block(f"if (i < {count} && {exists})"):
        _store_elements(code, tensor, map(point, product(*map(range, sides))))
    return code.finish_kernel(name, "scalars.cuh", blocks, threads)
