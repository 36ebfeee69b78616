"""Lowers a region to a plan, by a target's schedule."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from relay.codegen.evaluation import evaluate_tensor
from relay.codegen.plan import Buffer, HostCall, Plan
from relay.codegen.schedule import Schedule, get_schedule, scheduling
from relay.codegen.tensors import Given, Host, LazyTensor
from relay.codegen.translation import Translation, store_row_major
from relay.codegen.views import read_buffer, undo_reshape
from relay.interp.regions import Region
from relay.interp.specialization import Input, Nest
from relay.interp.values import flatten, map_nest
from relay.ir import dtypes
from relay.ir.support.memory import pause_collector
from relay.ir.types import TensorType


@pause_collector()
def lower_region(region: Region, inputs: tuple[Nest[Input], ...], schedule: Schedule) -> Plan:
    with scheduling(schedule):
        translation, plan = Translation(), Plan([])
        places: dict[LazyTensor, int] = {}

        def receive(given: Input) -> LazyTensor:
            plan.inputs.append(Buffer(given.type))
            if given.contents is not None:
                return translation.make_constant(given.contents, given.type.dtype)
            places[tensor := read_buffer(plan.inputs[-1], fixed=given.weight is not None)] = len(plan.inputs) - 1
            return tensor

        results = translation.evaluate_region(region, map_nest(receive, inputs))
        outputs = [tensor for tensor in dict.fromkeys(flatten(results)) if tensor not in places]
        places |= {tensor: position for position, tensor in enumerate(outputs, len(plan.inputs))}
        plan.layout, plan.output_types = map_nest(places.__getitem__, results), list(map(translation.get_type, outputs))
        outputs, buffers = [store_row_major(undo_reshape(tensor)) for tensor in outputs], Buffers()
        add_steps(plan, [*translation.effects, *outputs], buffers)
        plan.outputs = [buffers[tensor] for tensor in outputs]
        return plan


class Buffers(dict[LazyTensor, Buffer]):
    """That of each stored tensor, made when it is first asked for."""

    def __missing__(self, tensor: LazyTensor) -> Buffer:
        if tensor.home:
            return self[tensor.find_holder()]
        contents = np.empty(0, dtypes.to_numpy(tensor.dtype)) if 0 in tensor.shape else None
        if tensor.fixed and get_schedule().evaluates_weights:
            contents = np.ascontiguousarray(evaluate_tensor(tensor).transpose(tensor.order))
        elif isinstance(tensor, Given):
            return tensor.buffer
        return self.setdefault(tensor, Buffer(TensorType(tensor.shape, tensor.dtype), contents))


def add_steps(plan: Plan, roots: Sequence[LazyTensor], buffers: Buffers) -> None:
    """Gives `plan` the steps that compute these stored tensors."""
    schedule = get_schedule()
    for groups in schedule.arrange_kernels(roots):
        result = groups[0].result
        steps = plan.setup if result.fixed else plan.steps
        if result.fixed and schedule.evaluates_weights:
            if result.can_fault or isinstance(result, Host):
                evaluate_tensor(result)
        elif isinstance(result, Host):
            steps.append(HostCall(result.operation, tuple(map(buffers.__getitem__, result.inputs)), (*result.results,)))
        elif result.size and not isinstance(result, Given):
            steps.append(launch := schedule.generate_kernel(groups, buffers))
            if launch.kernel.can_fault and not plan.fault:
                plan.fault = Buffer(TensorType((), "int32"))
