"""Lowers a straight-line function to a plan of CUDA kernels. docs/cuda-kernels.md has the outline."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Sequence

import numpy as np

from relay.cuda.chips import Chip, typical
from relay.cuda.lowering.attention import Attended, fuse_attention
from relay.cuda.lowering.code import Code
from relay.cuda.lowering.contraction import fold_scales
from relay.cuda.lowering.families.attention import attention_kernel
from relay.cuda.lowering.families.elementwise import elementwise_kernel
from relay.cuda.lowering.families.product import product_kernel
from relay.cuda.lowering.families.rows import rows_kernel
from relay.cuda.lowering.fusion import Group, fuse
from relay.cuda.lowering.indices import interning
from relay.cuda.lowering.rules import rules
from relay.cuda.lowering.siblings import merge_siblings
from relay.cuda.lowering.tensors import Cost, Given, Host, Map, Product, Rows, Tensor
from relay.cuda.lowering.translation import Translation, in_memory
from relay.cuda.lowering.views import unshaped
from relay.cuda.plan import Buffer, HostCall, Launch, Plan
from relay.ir import dtypes
from relay.ir.nodes import Function
from relay.ir.op import op_name
from relay.ir.traversal import reachable
from relay.ir.types import TensorType


def has_rule(name: str) -> bool:
    """Whether the operator `name` has a CUDA rule of its own. A composite needs none."""
    return name in rules()


@interning()
def lower(
    function: Function, *, weights: frozenset[int] = frozenset(), tf32: bool = False, chip: Chip | None = None
) -> Plan:
    """The plan for a typed function of static shapes that holds only operator calls, constants, tuples and projections.

    `weights` are the positions in `Plan.inputs` that seldom change. With `tf32`, float32 products use tensor cores.
    The kernels suit `chip`, and may use what its architecture has.
    """
    chip = chip or typical()
    translation = Translation(function, weights)
    outputs = [in_memory(unshaped(tensor)) for tensor in translation.outputs]
    roots = [*translation.effects, *outputs]
    fold_scales(reachable(roots, lambda tensor: tensor.inputs))
    fuse_attention(reachable(roots, lambda tensor: tensor.inputs))
    plan = Plan(translation.inputs, [])
    groups = fuse(reachable(roots, lambda tensor: tensor.inputs))
    buffers = {group.result: _buffer(group.result) for group in groups if not isinstance(group.result, Host)}
    for parts in merge_siblings(groups):
        result = parts[0].result
        steps = plan.setup if result.fixed else plan.steps
        if isinstance(result, Host):
            steps.append(HostCall(result.operation, tuple(map(buffers.__getitem__, result.inputs)), (*result.results,)))
        elif result.size and not isinstance(result, Given):
            steps.append(_launch(parts, buffers, chip, tf32))
    plan.outputs = [buffers[tensor] for tensor in outputs]
    if any(isinstance(step, Launch) and step.kernel.can_fault for step in (*plan.setup, *plan.steps)):
        plan.fault = Buffer(TensorType((), "int32"))
    return plan


def _buffer(tensor: Tensor) -> Buffer:
    if isinstance(tensor, Given):
        return tensor.buffer
    contents = None if tensor.size else np.empty(tensor.shape, dtypes.to_numpy(tensor.dtype))
    return Buffer(TensorType(tensor.shape, tensor.dtype), contents)


def _launch(parts: list[Group], buffers: dict[Tensor, Buffer], chip: Chip, tf32: bool) -> Launch:
    group, first = parts[0], parts[0].first
    fused = [original for part in parts for tensor in part.fused() for original in _originals(tensor)]
    code, name = Code([part.result for part in parts]), _name(fused)
    if isinstance(first, Product) and isinstance(weights := first.inputs[0], Attended):
        kernel = attention_kernel(code, "fused_attention", weights, group, chip, tf32)
    elif isinstance(first, Product):
        kernel = product_kernel(code, name, parts, chip, tf32)
    elif isinstance(first, Rows):
        kernel = rows_kernel(code, name, first, group)
    else:
        assert isinstance(first, Map)
        kernel = elementwise_kernel(code, name, first)
    calls = dict.fromkeys(tensor.call for tensor in fused if tensor.call and (tensor.uses or tensor in code.writes))
    reads, writes = (tuple(buffers[tensor] for tensor in tensors) for tensors in (code.reads, code.writes))
    return Launch(kernel, reads, writes, tuple(calls), _traffic(parts, code))


def _originals(tensor: Tensor) -> Sequence[Tensor]:
    return tensor.replaces if isinstance(tensor, Attended) else [tensor]


def _traffic(parts: list[Group], code: Code) -> int:
    """The bytes of its results and of what they need of its inputs, which for a gather or a slice is only a part."""
    needed = Counter({result: result.size for result in code.writes})
    for part in parts:
        for tensor in reversed(part.fused()):
            count = min(needed[tensor], tensor.size)
            for use in tensor.uses:
                needed[use.tensor] += count * use.copies if isinstance(tensor, Map) else use.tensor.size
    return sum(min(needed[each], each.size) * dtypes.itemsize(each.dtype) for each in (*code.reads, *code.writes))


def _name(fused: list[Tensor]) -> str:
    """A name for profilers, from the first operators that do some work."""
    working = [tensor for tensor in fused if not isinstance(tensor, Map) or tensor.cost > Cost.FREE] or fused[-1:]
    names = dict.fromkeys((op_name(tensor.call) or "").rpartition(".")[2] for tensor in working if tensor.call)
    return re.sub(r"[^A-Za-z0-9]+", "_", "_".join(["fused", *names][:5]))
