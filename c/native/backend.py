"""The `native` target. The machine keeps control flow, and each region is one call into C."""

from __future__ import annotations

from array import array
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple
from weakref import WeakValueDictionary

import numpy as np

from relay.c.native.compiler import count_threads, load_runner, probe_compiler
from relay.c.printer import CKernel
from relay.c.schedule import CSchedule
from relay.c.tools import ToolError, find_compiler
from relay.codegen.arena import Arena, plan_arena
from relay.codegen.evaluation import ALIGNMENT, allocate_aligned
from relay.codegen.lowering import lower_region
from relay.codegen.plan import Buffer, HostCall, Launch, Plan, bind_type, unflatten
from relay.interp.compilers import RUNNERS
from relay.interp.regions import Region
from relay.interp.runner import HostRegionBackend
from relay.interp.sizes import estimate, evaluate_size
from relay.interp.specialization import Input, Nest
from relay.interp.values import Value, flatten, map_nest
from relay.ir import dtypes
from relay.ir.errors import RelayRuntimeError
from relay.ir.module import IRModule
from relay.ir.rewrites.straight_calls import inline_straight_calls
from relay.ir.tensor import Array
from relay.ir.types import TensorType

_SMALL_OUTPUT_BYTES = 4096
"""Copying such an output from the arena takes less time than asking NumPy for an array's address."""


class NativeBackend(HostRegionBackend):
    generates_c = True
    own_faults = (ToolError,)

    def __init__(self) -> None:
        super().__init__()
        self.compiler, self.threads = probe_compiler(find_compiler()), count_threads()
        self.arenas: list[tuple[Array, int]] = []
        """Those that no call is using, with their addresses. Nothing in one outlasts a region."""
        self.constants = WeakValueDictionary[Hashable, Buffer]()
        """Packed weights, which plans share."""

    def take_arena(self, nbytes: int) -> tuple[Array, int]:
        with suppress(IndexError):
            if len((arena := self.arenas.pop())[0]) >= nbytes:
                return arena
        return (memory := allocate_aligned(nbytes)), memory.ctypes.data

    def prepare(self, module: IRModule) -> IRModule:
        return inline_straight_calls(module, keep_compilers=bool(RUNNERS))

    def plan_region(self, region: Region, inputs: tuple[Nest[Input], ...]) -> _NativePlan:
        return _NativePlan(self, lower_region(region, inputs, CSchedule(self.compiler.processor, self.constants)))


class _NativePlan:
    """Kernels find a buffer at an offset from a base: 0 for a constant, the arena, or an input or output of its own."""

    def __init__(self, backend: NativeBackend, plan: Plan) -> None:
        self.backend, self.plan = backend, plan
        used = {buffer for step in plan.steps for buffer in (*step.reads, *step.writes)}
        self.inputs = [position for position, buffer in enumerate(plan.inputs) if buffer in used]
        made = [each for each in dict.fromkeys(plan.outputs) if each.constant is None and each not in plan.inputs]
        self.outputs = [each for each in made if estimate(each.nbytes) > _SMALL_OUTPUT_BYTES]
        self.small_outputs = [each for each in made if each not in self.outputs]
        self.ends = [*(plan.inputs[position] for position in self.inputs), *self.outputs]
        self._last: tuple[Arena, list[_Table | HostCall]] | None = None

    @cached_property
    def _entries(self) -> dict[CKernel, int]:
        """Compiling waits until the plan is sure to serve."""
        return self.backend.compiler.load_kernels(step.kernel for step in self.plan.steps if isinstance(step, Launch))

    def _place_steps(self, sizes: Sequence[int]) -> tuple[Arena, list[_Table | HostCall]]:
        moments = [*((*step.reads, *step.writes) for step in self.plan.steps), tuple(self.small_outputs)]
        places = {each: (0, each.constant.ctypes.data) for m in moments for each in m if each.constant is not None}
        places |= {buffer: (number, 0) for number, buffer in enumerate(self.ends, 2)}
        arena, steps = plan_arena(moments, places, ALIGNMENT, sizes), list[_Table | HostCall]()
        places |= {buffer: (1, offset) for buffer, offset in arena.offsets.items()}
        for step in self.plan.steps:
            if isinstance(step, HostCall):
                steps.append(step)
                continue
            if not (steps and isinstance(table := steps[-1], _Table)):
                steps.append(table := _Table([], []))
            buffers = (*step.reads, *step.writes)
            table.launches.append(step)
            table.rows.extend(
                [self._entries[step.kernel], len(buffers), *(n for each in buffers for n in places[each])]
            )
        return arena, steps

    def bind(self, args: Sequence[Value], sizes: Sequence[int]) -> Callable[[Sequence[Value]], tuple[Value, ...]]:
        if not (self._last and self._last[0].holds(sizes)):
            self._last = self._place_steps(sizes)
        return _BoundPlan(self, *self._last, sizes).run


class _Table(NamedTuple):
    """An unbroken run of launches, and their rows as steps.c reads them."""

    launches: list[Launch[CKernel]]
    rows: list[int]

    def encode(self, threads: int, sizes: Sequence[int]) -> array[int]:
        tasks = (1 if each.kernel.tasks is None else evaluate_size(each.kernel.tasks, sizes) for each in self.launches)
        return array("q", [threads, len(self.launches), len(sizes), *sizes, *tasks, *self.rows])


class _BoundPlan:
    def __init__(self, source: _NativePlan, arena: Arena, steps: list[_Table | HostCall], sizes: Sequence[int]) -> None:
        self._source, self._arena, self._sizes = source, arena, sizes
        self._steps = [(s, s.encode(source.backend.threads, sizes) if isinstance(s, _Table) else None) for s in steps]
        self._run_steps = load_runner(source.backend.compiler) if steps else None
        self._outputs = [self._describe(buffer.type) for buffer in source.outputs]
        self._results = [
            (buffer, *self._describe(ty), arena.offsets.get(buffer))
            for buffer, ty in zip(source.plan.outputs, source.plan.output_types)
        ]

    def _describe(self, ty: TensorType) -> tuple[tuple[int, ...], np.dtype]:
        return bind_type(ty, self._sizes).concrete_shape, dtypes.to_numpy(ty.dtype)

    def run(self, args: Sequence[Value]) -> tuple[Value, ...]:
        source, plan, backend = self._source, self._source.plan, self._source.backend
        inputs = list(flatten(tuple(args)) if tuple in map(type, args) else args)
        ends = [np.ascontiguousarray(inputs[position]) for position in source.inputs]
        ends += [np.empty(*each) for each in self._outputs]
        arena, arrays = backend.take_arena(self._arena.nbytes), dict(zip(source.ends, ends))
        bases = array("q", [0, arena[1], *[each.ctypes.data for each in ends]])
        for step, table in self._steps:
            if isinstance(step, HostCall):
                self._call_host(step, arrays, arena[0])
                continue
            assert table and self._run_steps
            times = array("q", [0] * len(step.launches) if backend.costs else ())
            if self._run_steps(table.buffer_info()[0], bases.buffer_info()[0], times.buffer_info()[0] if times else 0):
                raise RelayRuntimeError("a kernel met an invalid index or divisor")
            if backend.costs:
                for launch, nanoseconds in zip(step.launches, times):
                    backend.costs.add(launch, nanoseconds / 1e9, launch.calls, launch.writes[0].type)
        for buffer, shape, dtype, offset in self._results:
            if offset is not None:
                inputs.append(np.ndarray(shape, dtype, arena[0], offset).copy())
                continue
            found = arrays.get(buffer, buffer.constant)
            inputs.append((inputs[plan.inputs.index(buffer)] if found is None else found).reshape(shape))
        backend.arenas.append(arena)
        return map_nest(inputs.__getitem__, plan.layout)

    def _call_host(self, step: HostCall, arrays: dict[Buffer, Array], memory: Array) -> None:
        def view(buffer: Buffer) -> Array:
            shape, dtype = self._describe(buffer.type)
            if buffer in self._arena.offsets:
                return np.ndarray(shape, dtype, memory, self._arena.offsets[buffer])
            return np.reshape(arrays[buffer] if buffer.constant is None else buffer.constant, shape)

        operands = map(view, step.reads)
        args = [unflatten(arg.checked_type, operands) for arg in step.call.args]
        for buffer, result in zip(step.writes, flatten(self._source.backend.fall_back(step.call, *args)), strict=True):
            view(buffer)[...] = result
