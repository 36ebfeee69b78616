"""How a processor computes in C what the rules describe."""

from __future__ import annotations

import math
from collections.abc import Mapping, MutableMapping, Sequence
from typing import Any

from relay.c.constants import ConstantPool, list_expanding_maps
from relay.c.helpers import C_TYPES
from relay.c.printer import CKernel
from relay.c.processors import Processor
from relay.c.schedule.gathered import contract_on_core, generate_gathered_product
from relay.c.schedule.loops import generate_border, generate_map, generate_rows, generate_sweep
from relay.c.schedule.panels import contract_on_host, generate_panel_product
from relay.c.vectors import VectorPrinter
from relay.codegen.fusion import Group, fuse, list_tensors
from relay.codegen.indices import Extents
from relay.codegen.plan import Buffer, Launch
from relay.codegen.reduction import fold_rows, unroll_reduction
from relay.codegen.schedule import Contraction, Reduction, Schedule
from relay.codegen.tensors import Cost, Given, Host, Joined, LazyTensor, Map, Product, Rows, Sweep
from relay.codegen.views import place_parts
from relay.interp.sizes import estimate, surely

_LEAST_JOINED = 16
"""Elements in a concatenation that is worth a buffer."""


class CSchedule(Schedule):
    evaluates_weights = True

    def __init__(self, processor: Processor, shared: MutableMapping[Any, Buffer] | None = None) -> None:
        """`shared` has the constants of other plans."""
        self.processor, self._constants = processor, ConstantPool(processor, {} if shared is None else shared)

    def holds(self, dtype: str) -> bool:
        return dtype in C_TYPES

    def reduce(self, reduction: Reduction) -> LazyTensor:
        return unroll_reduction(reduction) if surely(math.prod(reduction.window) <= 1) else fold_rows(reduction)

    def contract(self, contraction: Contraction) -> LazyTensor:
        return (contract_on_host if self.processor.is_host else contract_on_core)(contraction, self.processor)

    def join(self, whole: Map, starts: Sequence[Extents]) -> LazyTensor:
        """A microcontroller has no room for a padded copy, so its kernels test each index instead."""
        is_padded = len(whole.inputs) > len(starts)
        if whole.fixed or estimate(whole.size) < _LEAST_JOINED or (is_padded and not self.processor.is_host):
            return whole
        border = (lambda read, point: read(whole.inputs[-1], ())) if is_padded else None
        return place_parts(whole, list(zip(whole.inputs, starts)), border)

    def arrange_kernels(self, roots: Sequence[LazyTensor]) -> Sequence[Sequence[Group]]:
        tensors = list_tensors(roots)
        for tensor in tensors:
            for source in tensor.inputs if not tensor.fixed else ():
                if source.fixed and isinstance(source, Map):
                    self._place_constant(source)
        groups = fuse(tensors, saves_memory=True)
        whole = {*roots, *(each for tensor in tensors if isinstance(tensor, Host) for each in tensor.inputs)}
        return [[group] for group in groups if not _move_into_home(group, whole) and _has_work(group.result)]

    def _place_constant(self, tensor: Map) -> None:
        """Has a function of constants computed ahead, unless it is much larger than they are, as wider weights are."""
        if not tensor.stored and not (parts := list_expanding_maps(tensor, self.processor)):
            tensor.stored = not tensor.is_view
        elif not tensor.stored:
            for part in parts:
                part.cost = Cost.FREE

    def generate_kernel(self, groups: Sequence[Group], buffers: Mapping[LazyTensor, Buffer]) -> Launch[CKernel]:
        def find_buffer(tensor: LazyTensor) -> Buffer:
            return self._constants.find_buffer(tensor) if tensor.fixed else buffers[tensor]

        (group,), product = groups, generate_panel_product if self.processor.is_host else generate_gathered_product
        code = VectorPrinter(self.processor, group.result, find_buffer)
        families = {
            Map: generate_map,
            Rows: generate_rows,
            Sweep: generate_sweep,
            Joined: generate_border,
            Product: product,
        }
        next(generate for kind, generate in families.items() if isinstance(group.first, kind))(code, group)
        calls = dict.fromkeys(tensor.call for tensor in group.list_fused() if tensor.call and not tensor.fixed)
        return Launch(*code.finish(), tuple(calls))


def _has_work(tensor: LazyTensor) -> bool:
    return not isinstance(tensor, Joined) or tensor.border is not None


def _move_into_home(group: Group, whole: set[LazyTensor]) -> bool:
    """In place of a copy into a concatenation, has the source lie there. `whole` must have buffers of their own."""
    copy = group.first
    if not (copy.home and copy.operator == "copy"):
        return False
    (source,) = copy.inputs
    if (
        not source.stored
        or source.fixed
        or source.home
        or source.is_order_fixed
        or source in whole
        or isinstance(source, Given | Sweep)
    ):
        return False
    source.home, source.order = copy.home, copy.home[0].order
    return True
