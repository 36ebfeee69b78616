"""What the machine asks of a target. This one applies one kernel at a time, and targets override what differs."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import finalize

import numpy as np

from relay.interp.code import PendingStep
from relay.interp.kernel import KERNELS
from relay.interp.operation import Operation
from relay.interp.row_buffers import append_row, is_appending
from relay.interp.values import Value, flatten, make_immutable
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function
from relay.ir.op import op_name
from relay.ir.ops.random import DRAWS
from relay.ir.tensor import Tensor


def is_volatile(node: Expr) -> bool:
    """Whether the same inputs may give another result each time: `node` draws random numbers, or runs a user's kernel.

    No target gets such a call in a region. It is the host's, and runs once each time that the program comes to it.
    """
    name = op_name(node) or ""
    return name in DRAWS or (name in KERNELS and not KERNELS.is_built_in(name))


@dataclass
class KernelCosts:
    """What the kernels of a compiled program have cost."""

    unit: str = "seconds"
    totals: dict[Any, float] = field(default_factory=dict)
    """By launch."""
    names: dict[Any, str] = field(default_factory=dict)
    """Each launch's name in the source."""
    memory: dict[str, int] = field(default_factory=dict)
    """Bytes, by what they are."""

    def add(self, names: Mapping[Any, str], costs: Iterable[float]) -> None:
        self.names |= names
        self.totals |= {launch: self.totals.get(launch, 0) + cost for launch, cost in zip(names, costs)}


class Backend:
    generates_c = False
    """If so, it is worth telling which inputs are weights, and values are watched as further results of the program."""
    costs: KernelCosts | None = None
    """Once this is set, a target that generates C adds to it in each run."""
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
        return partial(append_row, Operation(call).run) if is_appending(call) else Operation(call).run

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
