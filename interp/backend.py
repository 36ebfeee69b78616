"""What the machine asks of a target. This one applies one kernel at a time, and targets override what differs."""

from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from time import perf_counter
from typing import Any, cast
from weakref import finalize

import numpy as np

from relay.interp.code import PendingStep
from relay.interp.compilers import find_external_action
from relay.interp.kernel import KERNELS
from relay.interp.operation import Operation
from relay.interp.row_buffers import append_row, is_appending
from relay.interp.values import Value, flatten, make_immutable, type_of
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function
from relay.ir.op import declaration_of, op_name
from relay.ir.ops.random import DRAWS
from relay.ir.tensor import Tensor
from relay.ir.types import UNIT, Type


def is_volatile(node: Expr) -> bool:
    """Whether the same inputs may give another result each time: `node` draws random numbers, or runs a user's kernel.

    No target gets such a call in a region. It is the host's, and runs once each time that the program comes to it.
    """
    name = op_name(node) or ""
    return name in DRAWS or (name in KERNELS and not KERNELS.is_built_in(name))


@dataclass
class KernelCost:
    """What one kernel has cost in all its runs."""

    calls: Sequence[Call]
    """Those that it computes."""
    result: Type
    name: str = ""
    """That of its function in stand-alone C."""
    total: float = 0
    runs: int = 0
    macs: int = 0
    """Its multiply-accumulates, if it is NumPy's."""


@dataclass
class KernelCosts:
    unit: str = "seconds"
    kernels: dict[Hashable, KernelCost] = field(default_factory=dict)
    """By launch or by call, in the order of their first runs."""
    memory: dict[str, int] = field(default_factory=dict)
    """Bytes, by what they are."""

    def add(self, key: Hashable, amount: float, calls: Sequence[Call], result: Type, name: str = "") -> KernelCost:
        cost = self.kernels.setdefault(key, KernelCost(calls, result, name))
        cost.total, cost.runs = cost.total + amount, cost.runs + 1
        return cost

    def time_call(self, call: Call, compute: Callable[..., Value], *args: Value) -> Value:
        start = perf_counter()
        result = compute(*args)
        cost = self.add(call, perf_counter() - start, [call], ty := type_of(result, UNIT))
        if (declaration := declaration_of(call)) and declaration.macs:
            cost.macs += cast(int, declaration.macs(ty, *(type_of(arg, UNIT) for arg in args), **call.attrs))
        return result


class Backend:
    compiles = False
    """If so, it fuses calls into kernels of its own, and it is worth telling which inputs are weights."""
    generates_c = False
    """If so, a model's layer stays fused while it is watched."""
    costs: KernelCosts | None = None
    """If this is set before the first run, each kernel adds to it."""
    call_whole: Callable[[IRModule, Function, Sequence[Value], Mapping[str, Value]], Value] | None = None
    """If a target runs whole programs, what takes the machine's place. It also gets the omitted constants."""

    def prepare(self, module: IRModule) -> IRModule:
        """The checked module that the machine will run in place of `module`."""
        return module

    def revise(self, steps: list[PendingStep]) -> list[PendingStep]:
        """Steps with the effect of `steps`, which are one function's. A target may merge operators here."""
        return steps

    def operation(self, call: Call) -> Callable[..., Value]:
        """What computes a call of an operator from the values of its arguments."""
        compute = partial(append_row, Operation(call).run) if is_appending(call) else Operation(call).run
        return partial(self.costs.time_call, call, compute) if self.costs else compute

    def external_action(self, function: Function) -> Callable[..., Value] | None:
        """What takes the place of a function's body, if it is an external compiler's."""
        return find_external_action(function)

    def constant(self, constant: Constant) -> Value:
        return constant.array

    def is_true(self, condition: Value) -> bool:
        return bool(condition)

    def weight(self, value: Value) -> Value:
        """A tensor that will be the same in every call, in memory that no caller can change."""
        return make_immutable(value)

    def keep_input(self, value: Value) -> Value:
        """An input of one call, in memory that no caller can change, since a closure may hold on to it."""
        return self.weight(value)

    def copy(self, tensor: Value) -> Value:
        """A caller's tensor, in memory of its own on the same device."""
        return tensor.copy()

    def borrow(self, given: object) -> Value | None:
        """A caller's tensor as a value, if it is already on the target's device."""
        return None

    def exporter(self, inputs: Sequence[Value]) -> Callable[[Value], Value]:
        """What makes a tensor that a call with `inputs` gave into one for the caller, sharing memory with nothing."""
        return lambda tensor: np.array(tensor, order="C").view(Tensor)


class HostBackend(Backend):
    """A target whose values are NumPy's arrays, and that makes use of knowing which of them are weights."""

    def __init__(self) -> None:
        super().__init__()
        self._weights: set[int] = set()
        """Their ids. Whatever is made for a weight must hold it, so that its id stays its own."""

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts afresh, since the ids would not be those of its arrays."""
        return type(self), ()

    def constant(self, constant: Constant) -> Value:
        return self._adopt(constant.array)

    def weight(self, value: Value) -> Value:
        return self._adopt(make_immutable(value))

    def keep_input(self, value: Value) -> Value:
        return make_immutable(value)

    def is_weight(self, tensor: Value) -> bool:
        return id(tensor) in self._weights

    def _adopt(self, value: Value) -> Value:
        for array in flatten(value):
            if id(array) not in self._weights:
                self._weights.add(id(array))
                finalize(array, self._weights.discard, id(array))
        return value
