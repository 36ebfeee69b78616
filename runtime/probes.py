"""Runs a program, and shows its named values to a watcher as they are computed."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from functools import partial
from typing import Any, cast

from relay.interp.backend import Backend
from relay.interp.machine import Machine
from relay.interp.values import Value, map_tensors, to_host
from relay.ir.analysis.value_names import collect_named_values
from relay.ir.build import call
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, If, Let, Match, Tuple, Var
from relay.ir.op import op_name
from relay.ir.traversal import reachable, rewrite
from relay.ir.types import holds_tensors, tensors_in
from relay.runtime.executor import Executor
from relay.runtime.inputs import as_input

_BOARD_BYTES, _HOST_BYTES = 1 << 21, 1 << 29
"""Of the values that one run exposes."""


class OneAtATime(Backend):
    """Has `inner` compute each operator apart, and brings each result to the host."""

    def __init__(self, inner: Backend) -> None:
        self.inner = inner

    def operation(self, call: Call) -> Callable[..., Value]:
        compute = self.inner.operation(call)
        return lambda *args: map_tensors(compute(*args), to_host)


class Inputs(dict[str, Any]):
    """Those of @main, by name."""

    weights: Collection[str] = ()
    """The names of those that would be the same in every run."""


def prepare_run(module: IRModule, inputs: Mapping[str, Any], backend: Backend, seed: int | None) -> Callable[[], Value]:
    """What runs @main. A target that generates C takes weights for constants, as `relay compile` does."""
    weights = {name: inputs[name] for name in getattr(inputs, "weights", ()) if backend.generates_c}
    main = Executor(module, backend, weights, seed=seed).evaluate()
    return partial(main, **{name: value for name, value in inputs.items() if name not in weights})


def run_watching(
    module: IRModule,
    inputs: Mapping[str, Any],
    backend: Backend,
    nodes: Iterable[Expr],
    watcher: Callable[[Expr, Value], None],
    seed: int | None = None,
) -> Value:
    """The result of @main. `watcher` gets the value of each of `nodes`, whenever it has one."""
    if backend.generates_c:
        return _run_exposing(module, inputs, backend, set(nodes), watcher, seed)
    # Each goes through the identity `debug`, which works for calls of functions and for branches as for operators.
    watched = list(dict.fromkeys(nodes))
    numbers = {node: number for number, node in enumerate(watched)}

    def probed(old: Expr, node: Expr) -> Expr:
        return call("debug", node, debug_func=(__name__, numbers[old])) if old in numbers and old.children else node

    def show(node: Expr, value: Value) -> Value:
        watcher(node, value)
        return value

    class Watching(OneAtATime):
        def operation(self, call: Call) -> Callable[..., Value]:
            match op_name(call), call.attrs.get("debug_func"):
                case "debug", (home, number) if home == __name__:
                    return partial(show, watched[number])
            return super().operation(call)

    functions = {var: cast(Function, rewrite(function, probed)) for var, function in module.functions.items()}
    main = Executor(IRModule(functions, module.type_definitions), Watching(backend), seed=seed).evaluate()
    for param in module["main"].params:
        if param in numbers and param.name_hint in inputs:
            watcher(param, as_input(inputs[param.name_hint], param, main.machine))
    return main(**inputs)


def _run_exposing(
    module: IRModule,
    inputs: Mapping[str, Any],
    backend: Backend,
    nodes: set[Expr],
    watcher: Callable[[Expr, Value], None],
    seed: int | None,
) -> Value:
    """Makes further results of the values that @main always computes. A layer stays fused, and shows only its last."""
    main, lets, ends = module["main"], list[Let](), set(collect_named_values(module, in_text=False).values())
    body = main.body
    while isinstance(body, Let):
        lets.append(body)
        body = body.body

    def list_parts(node: Expr) -> Sequence[Expr]:
        return (
            node.children[:1]
            if isinstance(node, If | Match)
            else ()
            if isinstance(node, Let | Function)
            else node.children
        )

    batches, room = list[list[Expr]](), 0
    for node in reachable([*main.params, *(let.value for let in lets), body], list_parts):
        if isinstance(node, Var) and node in nodes and node in main.params and node.name_hint in inputs:
            watcher(node, as_input(inputs[node.name_hint], node, Machine(module, Backend())))
        is_inner = node.span and node.span.layer and node not in ends
        if node in nodes and node.children and holds_tensors(node.checked_type) and not is_inner:
            nbytes = sum(ty.nbytes for ty in tensors_in(node.checked_type) if ty.is_static)
            if not batches or (room := room - nbytes) < 0:
                batches, room = [*batches, []], (_BOARD_BYTES if backend.call_whole else _HOST_BYTES) - nbytes
            batches[-1].append(node)
    for batch in batches:
        exposing: Expr = Tuple([Tuple(batch), body])
        for let in reversed(lets):
            exposing = Let(let.var, let.value, exposing)
        other = module.copy()
        other["main"] = Function(main.params, exposing, attrs=main.attrs)
        for node, value in zip(batch, prepare_run(other, inputs, backend, seed)()[0]):
            watcher(node, value)
    return prepare_run(module, inputs, backend, seed)()
