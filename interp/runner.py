"""Runs a region, with a plan for each set of shapes that it meets, or one for all values of the sizes that change."""

from __future__ import annotations

import logging
import threading
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any, Protocol

import numpy as np
from cachetools import LRUCache

from relay.interp.backend import Backend, HostBackend, is_volatile
from relay.interp.code import APPLY, PendingStep
from relay.interp.operation import Operation
from relay.interp.regions import Region, computes_tensors, merge_regions
from relay.interp.row_buffers import is_appending
from relay.interp.sizes import LEAST_VARYING, SizeEnvironment, build_symbolically
from relay.interp.specialization import Input, Nest, NotStatic
from relay.interp.values import Value, flatten, is_tensor, map_nest, to_host
from relay.ir import dtypes
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Constant, Expr, Var
from relay.ir.op import op_name
from relay.ir.types import TensorType

_PLANS = 32
_MOST_SIZES = 8
"""In an input that a plan needs by value, for its integers to be taken as sizes."""


class RegionPlan(Protocol):
    def bind(self, args: Sequence[Value], sizes: Sequence[int]) -> Callable[[Sequence[Value]], tuple[Value, ...]]:
        """What computes the region for arguments with the signature of `args`, and these values of its variables."""


class RegionBackend(Backend, ABC):
    """A target that plans whole regions. The machine keeps control flow and data types."""

    compiles = True
    """If so, a size that has changed becomes a variable, so that it is not compiled for again."""
    fallback_notice = "has no lowering rule here, so it runs in NumPy"
    own_faults: tuple[type[RelayError], ...] = ()
    """The errors that are surely not the program's."""

    def __init__(self) -> None:
        self._announced: set[str | None] = set()

    @abstractmethod
    def get_signature(self, tensor: Value) -> Hashable:
        """Its shape and dtype, or else what tells this very weight."""

    @abstractmethod
    def describe_input(self, tensor: Value) -> Input: ...

    @abstractmethod
    def plan_region(self, region: Region, inputs: tuple[Nest[Input], ...]) -> RegionPlan: ...

    def admits(self, step: PendingStep) -> bool:
        return computes_tensors(step)

    def embeds(self, node: Expr) -> bool:
        return isinstance(node, Constant)

    def revise(self, steps: list[PendingStep]) -> list[PendingStep]:
        return merge_regions(steps, self.admits, self.embeds, self.make_action)

    def make_action(self, region: Region) -> Callable[..., tuple[Value, ...]] | None:
        return Runner(self, region).run

    def operation(self, call: Call) -> Callable[..., Value]:
        """A call that runs apart from any region, such as one in a generic function, is a region of its own."""

        @cache
        def isolate(arity: int) -> Any:
            step = PendingStep(APPLY, call, None, [Var("operand") for _ in range(arity)], call)
            return self.make_action(Region([step], [call], self.embeds))

        def run(*args: Value) -> Value:
            is_plain = not is_volatile(call) and all(map(is_tensor, flatten(args)))
            return isolate(len(args))(*args)[0] if is_plain else self.fall_back(call, *args)

        return run

    def fall_back(self, call: Call, *args: Value) -> Value:
        """Computes a call that no plan can hold with NumPy. A target that compiles says so the first time."""
        result = Operation(call).run(*map_nest(to_host, args))
        if self.compiles and (name := op_name(call)) not in self._announced:
            self._announced.add(name)
            logging.getLogger("relay").warning("%s: %s %s", call.span or "relay", name, self.fallback_notice)
        return result


class HostRegionBackend(HostBackend, RegionBackend, ABC):
    def admits(self, step: PendingStep) -> bool:
        return super().admits(step) and not is_appending(step.node)

    def operation(self, call: Call) -> Callable[..., Value]:
        return super().operation(call) if self.compiles and not is_appending(call) else Backend.operation(self, call)

    def get_signature(self, tensor: Value) -> Hashable:
        return id(tensor) if id(tensor) in self._weights else (tensor.shape, tensor.dtype)

    def describe_input(self, tensor: Value) -> Input:
        ty = TensorType(tensor.shape, dtypes.from_numpy(tensor.dtype))
        return Input(ty, tensor, id(tensor)) if self.is_weight(tensor) else Input(ty)


class Runner:
    def __init__(self, backend: RegionBackend, region: Region) -> None:
        self.backend, self._region = backend, region
        self._by_value = [position for position, node in enumerate(region.inputs) if node in region.by_value]
        self._lock = threading.RLock()
        self._bound = LRUCache[Hashable, Callable[[Sequence[Value]], tuple[Value, ...]]](_PLANS)
        self._families = LRUCache[Hashable, _Family](_PLANS)

    def run(self, *args: Value) -> tuple[Value, ...]:
        try:
            return self.run_plan(list(args))
        except NotStatic:
            pass
        except RelayError as error:
            if not isinstance(error, self.backend.own_faults):
                interpret_region(self._region, args)  # If the program or its inputs are at fault, this says where.
            raise
        region, alone = self._region, partial(self.backend.fall_back, *self._region.calls)
        values = evaluate_steps(region, args, lambda step: step.action if len(region.steps) > 1 else alone)
        return tuple(values[output] for output in region.outputs)

    def run_plan(self, args: list[Value]) -> tuple[Value, ...]:
        sign = self.backend.get_signature
        key = [sign(arg) if type(arg) is not tuple else map_nest(sign, arg) for arg in args]
        for position in self._by_value:
            args[position] = map_nest(to_host, args[position])
            key.append(map_nest(np.ndarray.tobytes, args[position]))
        with self._lock:
            run = self._bound.get(signature := tuple(key))
            if run is None:
                run = self._bound[signature] = self._bind(args)
        return run(args)

    def unbind_plans(self) -> None:
        """Drops what is held for particular arguments, such as memory on a device."""
        self._bound = LRUCache(_PLANS)

    def _bind(self, args: list[Value]) -> Callable[[Sequence[Value]], tuple[Value, ...]]:
        def describe(tensor: Value, is_needed: bool) -> Input:
            given = self.backend.describe_input(tensor)
            return given._replace(contents=np.array(tensor)) if is_needed and given.contents is None else given

        parts = (map_nest(partial(describe, is_needed=at in self._by_value), arg) for at, arg in enumerate(args))
        inputs = tuple(parts)
        if (key := map_nest(_describe_family, inputs)) not in self._families:
            self._families[key] = _Family()
        plan_region = partial(self.backend.plan_region, self._region)
        plan, sizes = self._families[key].find_plan(inputs, plan_region, self.backend.compiles)
        return plan.bind(args, sizes)


class _Family:
    """The plans for inputs that differ only in sizes."""

    def __init__(self) -> None:
        self._plans: deque[tuple[RegionPlan, list[int], list[int | None], SizeEnvironment]] = deque(maxlen=_PLANS)
        """Each with the sizes that it was made for, and for each of them the variable that took its place."""
        self._changed: set[int] = set()

    def find_plan(
        self, inputs: tuple[Nest[Input], ...], plan_region: Callable[..., RegionPlan], generalizes: bool
    ) -> tuple[RegionPlan, Sequence[int]]:
        sizes = [size for given in flatten_inputs(inputs) for size in _list_sizes(given)]
        for plan, first, variables, environment in self._plans:
            values = {variable: size for variable, size in zip(variables, sizes) if variable is not None}
            expected = [old if variable is None else values[variable] for variable, old in zip(variables, first)]
            if sizes == expected and (bound := environment.bind([values[n] for n in sorted(values)])) is not None:
                return plan, bound
        earlier = self._plans[0][1] if self._plans and generalizes else sizes
        self._changed.update(at for at, (old, new) in enumerate(zip(earlier, sizes)) if old != new)
        # Sizes that have changed alike are taken for one, as those of a cache's layers are.
        changes = [
            pair if at in self._changed and pair[1] >= LEAST_VARYING else None
            for at, pair in enumerate(zip(earlier, sizes))
        ]
        numbers = {pair: number for number, pair in enumerate(dict.fromkeys(filter(None, changes)))}
        variables, hints = [numbers.get(pair) for pair in changes], [new for _, new in numbers]  # type: ignore[arg-type]

        def build(symbols: list[int]) -> RegionPlan:
            chosen = (size if number is None else symbols[number] for number, size in zip(variables, sizes))
            return plan_region(map_nest(partial(_replace_sizes, chosen), inputs))

        with suppress(RelayError):  # The plan for the numbers themselves says what is wrong.
            if hints:
                plan, environment = build_symbolically(hints, build)
                if (bound := environment.bind(hints)) is not None:
                    self._plans.appendleft((plan, sizes, variables, environment))
                    return plan, bound
        self._plans.appendleft((plan := plan_region(inputs), sizes, [None] * len(sizes), SizeEnvironment((), {})))
        return plan, ()


def flatten_inputs(inputs: Nest[Input]) -> Iterator[Input]:
    return iter([inputs]) if isinstance(inputs, Input) else (leaf for part in inputs for leaf in flatten_inputs(part))


def _holds_sizes(given: Input) -> bool:
    is_short = given.contents is not None and given.contents.size <= _MOST_SIZES
    return is_short and given.weight is None and dtypes.is_integer(given.type.dtype)


def _describe_family(given: Input) -> Hashable:
    if given.weight is not None:
        return given.type, None if given.contents is None else given.weight
    if given.contents is None:
        return given.type.rank, given.type.dtype
    return given.type, b"" if _holds_sizes(given) else given.contents.tobytes()


def _list_sizes(given: Input) -> list[int]:
    if given.contents is not None:
        return given.contents.ravel().tolist() if _holds_sizes(given) else []
    return list(given.type.concrete_shape) if given.weight is None else []


def _replace_sizes(sizes: Iterator[int], given: Input) -> Input:
    old = _list_sizes(given)
    new = [next(sizes) for _ in old]
    if all(type(size) is int for size in new):
        return given
    if given.contents is None:
        return Input(TensorType(new, given.type.dtype))
    return Input(given.type, np.array(new, object).reshape(given.contents.shape))


def evaluate_steps(
    region: Region, args: Sequence[Value], action_for: Callable[[PendingStep], Callable[..., Value]]
) -> dict[Expr, Value]:
    """The value of each of the region's nodes, computed one operator at a time."""
    constants = (node for step in region.steps for node in step.operands if isinstance(node, Constant))
    values = {constant: constant.array for constant in constants} | dict(zip(region.inputs, args))
    for step in region.steps:
        try:
            values[step.node] = action_for(step)(*[values[operand] for operand in step.operands])
        except RelayError as error:
            raise error.at(step.node.span) from error.__cause__
        except MemoryError:
            raise RelayError("out of memory", step.node.span) from None
    return values


def interpret_region(region: Region, args: Sequence[Value]) -> dict[Expr, Value]:
    """What the reference makes of a region."""

    def find_action(step: PendingStep) -> Callable[..., Value]:
        return Operation(step.node).run if isinstance(step.node, Call) else step.action

    return evaluate_steps(region, map_nest(to_host, tuple(args)), find_action)
