"""Kernels in which a thread computes a few neighbouring elements by itself."""

from relay.cuda.lowering.code import Code, vector_width
from relay.cuda.lowering.indices import Index, index_type, variable
from relay.cuda.lowering.tensors import Map, Reader, loads_in
from relay.cuda.plan import Kernel

THREADS = 256
SMALL = 1024
"""Below this many elements one for each thread is fastest."""


def elementwise_kernel(code: Code, name: str, tensor: Map) -> Kernel:
    read = Reader()

    def compute(offsets: list[Index]) -> None:
        code.store((offset, tensor.element(read, tensor.point_at(offset))) for offset in offsets)

    width = _width(tensor)
    vectors, rest = divmod(tensor.size, width)
    threads = min(THREADS, -(-(vectors + rest) // 32) * 32)
    blocks = -(-(vectors + rest) // threads)
    kind = index_type(blocks * threads)
    code.line(f"const {kind} i = {kind}(blockIdx.x) * {threads} + threadIdx.x;")
    with code.block(f"if (i < {vectors})"):
        compute([variable("i", vectors) * width + lane for lane in range(width)])
    if rest:
        with code.block(f"else if (i < {vectors + rest})"):
            code.line(f"const int left = i - {vectors};")
            compute([variable("left", rest) + vectors * width])
    return code.kernel(name, "scalars.cuh", blocks, threads)


def _width(tensor: Map) -> int:
    """As many elements as make 128 bits of the widest large tensor, so that a warp's accesses have no gaps."""
    if tensor.size < SMALL:
        return 1
    loads = loads_in(tensor.element(Reader(), tensor.point_at(variable("i", tensor.size))))
    width = min(map(vector_width, [tensor.dtype, *(load.dtype for load in loads if load.detail.size >= tensor.size)]))
    while width > 1 and width * len(loads) > 128:
        width //= 2
    return width
