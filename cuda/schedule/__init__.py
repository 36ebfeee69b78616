"""How a GPU computes what the rules describe. docs/cuda-kernels.md has the outline."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from relay.codegen.attention import Attended, fuse_attention
from relay.codegen.contraction import fold_scales
from relay.codegen.fusion import Group, fuse, list_tensors
from relay.codegen.plan import Buffer, Launch
from relay.codegen.schedule import Schedule
from relay.codegen.tensors import Cost, LazyTensor, Map, Product, Rows, Sweep
from relay.cuda.chips import Chip
from relay.cuda.device import Kernel
from relay.cuda.printer import CudaPrinter
from relay.cuda.schedule import ordering, sums
from relay.cuda.schedule.attention import MAX_HEAD, generate_attention_kernel
from relay.cuda.schedule.elementwise import generate_elementwise_kernel
from relay.cuda.schedule.product import generate_product_kernel
from relay.cuda.schedule.rows import generate_rows_kernel
from relay.cuda.schedule.siblings import merge_siblings
from relay.interp.sizes import estimate
from relay.ir import dtypes
from relay.ir.attrs import Ints
from relay.ir.op import op_name

_LONGEST_STRIDED_SUM, _LONGEST_SUM = 1 << 9, 1 << 17
"""In a longer sum, a thread may have so many terms to add one after another that float32 drifts."""


@dataclass(frozen=True)
class CudaSchedule(Schedule):
    """The kernels suit `chip`, and may use what its architecture has. With `tf32`, float32 uses tensor cores."""

    chip: Chip
    tf32: bool = False

    reduce, contract = staticmethod(sums.reduce), staticmethod(sums.contract)
    scan, argsort = staticmethod(ordering.scan_pairs), staticmethod(ordering.argsort_pairs)

    def choose_accumulator(self, data: LazyTensor, axes: Ints, count: int) -> str:
        is_long = estimate(count) > (_LONGEST_STRIDED_SUM if data.is_strided(axes) else _LONGEST_SUM)
        return "float64" if is_long and dtypes.is_float(data.dtype) else super().choose_accumulator(data, axes, count)

    def sweep(self, tensor: Sweep) -> None:
        return None

    def arrange_kernels(self, roots: Sequence[LazyTensor]) -> Sequence[Sequence[Group]]:
        fold_scales(list_tensors(roots))
        fuse_attention(list_tensors(roots), MAX_HEAD)
        return merge_siblings(fuse(list_tensors(roots)))

    def generate_kernel(self, groups: Sequence[Group], buffers: Mapping[LazyTensor, Buffer]) -> Launch[Kernel]:
        group, first = groups[0], groups[0].first
        fused = [original for part in groups for tensor in part.list_fused() for original in _list_originals(tensor)]
        code, name = CudaPrinter([part.result for part in groups]), _name_kernel(fused)
        if isinstance(first, Product) and isinstance(weights := first.inputs[0], Attended):
            kernel = generate_attention_kernel(code, "fused_attention", weights, group, self.chip, self.tf32)
        elif isinstance(first, Product):
            kernel = generate_product_kernel(code, name, groups, self.chip, self.tf32)
        elif isinstance(first, Rows):
            kernel = generate_rows_kernel(code, name, first, group)
        else:
            assert isinstance(first, Map)
            kernel = generate_elementwise_kernel(code, name, first)
        calls = dict.fromkeys(each.call for each in fused if each.call and (each.uses or each in code.writes))
        reads, writes = (tuple(buffers[tensor] for tensor in tensors) for tensors in (code.reads, code.writes))
        return Launch(kernel, reads, writes, tuple(calls), _count_traffic(groups, code))


def _list_originals(tensor: LazyTensor) -> Sequence[LazyTensor]:
    return tensor.replaces if isinstance(tensor, Attended) else [tensor]


def _count_traffic(groups: Sequence[Group], code: CudaPrinter) -> int:
    """The bytes of its results and of what they need of its inputs, which for a gather or a slice is only a part."""
    needed = Counter({result: estimate(result.size) for result in code.writes})
    for group in groups:
        for tensor in reversed(group.list_fused()):
            count = min(needed[tensor], estimate(tensor.size))
            for use in tensor.uses:
                needed[use.tensor] += count * use.copies if isinstance(tensor, Map) else estimate(use.tensor.size)
    moved = (*code.reads, *code.writes)
    return sum(min(needed[each], estimate(each.size)) * dtypes.itemsize(each.dtype) for each in moved)


def _name_kernel(fused: list[LazyTensor]) -> str:
    """A name for profilers, from the first operators that do some work."""
    working = [tensor for tensor in fused if not isinstance(tensor, Map) or tensor.cost > Cost.FREE] or fused[-1:]
    names = dict.fromkeys((op_name(tensor.call) or "").rpartition(".")[2] for tensor in working if tensor.call)
    return re.sub(r"[^A-Za-z0-9]+", "_", "_".join(["fused", *names][:5]))
