"""Watches a run. A probe after each watched value shows it to a watcher, and the target runs what lies between them."""

from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from operator import attrgetter
from time import monotonic
from typing import Any, TypeAlias, cast

from relay.interp.backend import Backend, KernelCost, KernelCosts
from relay.interp.code import PendingStep
from relay.interp.compilers import GENERATORS, RUNNERS
from relay.interp.machine import Machine
from relay.interp.values import Value, map_tensors, to_host
from relay.ir.analysis.value_names import collect_named_values
from relay.ir.build import call
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, TupleGetItem
from relay.ir.op import op_name
from relay.ir.traversal import post_order, rewrite
from relay.runtime.executor import Executor
from relay.runtime.inputs import as_input

_REPEATING_SECONDS = 2
_DELEGATED = ("constant", "exporter", "external_action", "is_true", "keep_input", "prepare", "weight")
"""The methods of a backend that probes leave to the target."""

Watcher: TypeAlias = Callable[[Expr, Value], Value | None]
"""Gets a node's value each time that it has one. If it returns another, the run goes on with that."""


class Inputs(dict[str, Any]):
    """Those of @main, by name."""

    weights: Collection[str] = ()
    """The names of those that would be the same in every run."""


def prepare_run(module: IRModule, inputs: Mapping[str, Any], backend: Backend, seed: int | None) -> Callable[[], Value]:
    """What runs @main. A target that compiles takes weights for constants, as `relay compile` does."""
    weights = {name: inputs[name] for name in getattr(inputs, "weights", ()) if backend.compiles}
    main = Executor(module, backend, weights, seed=seed).evaluate()
    return partial(main, **{name: value for name, value in inputs.items() if name not in weights})


def _list_regions(module: IRModule) -> list[Expr]:
    """The functions that a runner or a generator takes, and the globals that name them."""
    functions = (node for node in post_order(*module.functions.values()) if isinstance(node, Function))
    regions = [each for each in functions if each.attrs.get("Compiler") in RUNNERS | GENERATORS]
    return [*regions, *(var for var, function in module.functions.items() if function in regions)]


def list_calls(module: IRModule, *, keep_fused: bool = False) -> list[Expr]:
    """The calls of operators and regions. To `keep_fused` a layer, those that do not give its result are left out."""
    regions, nodes = set(_list_regions(module)), post_order(*module.functions.values())
    calls = [node for node in nodes if op_name(node) or (isinstance(node, Call) and node.op in regions)]
    if not keep_fused:
        return calls
    named = collect_named_values(module, in_text=False).values()
    ends = {node.tuple_value if isinstance(node, TupleGetItem) else node for node in named}
    return [node for node in calls if node in ends or not (node.span and node.span.layer)]


class _Probed(Backend):
    """A target with probes. If it compiles, what lies between two probes is a region. Otherwise calls run apart."""

    def __init__(self, inner: Backend, nodes: Sequence[Expr], watcher: Watcher | None) -> None:
        self.inner, self.nodes, self.watcher, self.compiles = inner, nodes, watcher, inner.compiles
        self.has_replaced = False
        vars(self).update({name: getattr(inner, name) for name in _DELEGATED})

    def find_watched(self, probe: Expr) -> Expr | None:
        match isinstance(probe, Call) and op_name(probe) == "debug" and probe.attrs.get("debug_func"):
            case (home, int(number)) if home == __name__:
                return self.nodes[number]
        return None

    def show(self, node: Expr, value: Value) -> Value:
        other = self.watcher(node, map_tensors(value, to_host)) if self.watcher else None
        self.has_replaced |= other is not None
        return value if other is None else other

    def operation(self, call: Call) -> Callable[..., Value]:
        node = self.find_watched(call)
        return self.inner.operation(call) if node is None else partial(self.show, node)

    def revise(self, steps: list[PendingStep]) -> list[PendingStep]:
        # A step joins a region only if its node is its target.
        apart = [step if (node := self.find_watched(step.node)) is None else replace(step, node=node) for step in steps]
        return self.inner.revise(apart) if self.compiles else apart


def run_watching(
    module: IRModule,
    inputs: Mapping[str, Any],
    backend: Backend,
    nodes: Iterable[Expr],
    watcher: Watcher,
    seed: int | None = None,
) -> Value:
    """The result of @main. A compiled target's is that of the program without probes, unless a value was replaced."""
    # The probe is the identity `debug`, which works for calls of functions and for branches as for operators.
    hidden = set(post_order(*_list_regions(module)))  # A runner or a generator must get its region as it is.
    numbers = {node: number for number, node in enumerate(dict.fromkeys(n for n in nodes if n not in hidden))}

    def add_probe(old: Expr, node: Expr) -> Expr:
        return call("debug", node, debug_func=(__name__, numbers[old])) if old in numbers and old.children else node

    for param in module["main"].params:
        if param in numbers and param.name_hint in inputs:
            watcher(param, as_input(inputs[param.name_hint], param, Machine(module, Backend())))
    functions = {var: cast(Function, rewrite(function, add_probe)) for var, function in module.functions.items()}
    probed = _Probed(backend, list(numbers), watcher)
    result = prepare_run(IRModule(functions, module.type_definitions), inputs, probed, seed)()
    return prepare_run(module, inputs, backend, seed)() if backend.compiles and not probed.has_replaced else result


def measure_run(
    module: IRModule, inputs: Mapping[str, Any], backend: Backend, seed: int | None, repeats: int = 5
) -> tuple[Value, KernelCosts]:
    """The result of @main, and each kernel's least cost in the runs after the first, which compiles and pages in."""
    backend.costs = costs = KernelCosts()
    run = prepare_run(module, inputs, backend if backend.compiles else _Probed(backend, (), None), seed)
    result, least, deadline = run(), dict[Hashable, KernelCost](), monotonic() + _REPEATING_SECONDS
    for _ in range(repeats if costs.unit == "seconds" else 0):  # A count of instructions has no noise.
        costs.kernels = {}
        run()
        least = {key: min(cost, least.get(key, cost), key=attrgetter("total")) for key, cost in costs.kernels.items()}
        if monotonic() > deadline:
            break
    return result, replace(costs, kernels=least or costs.kernels)
