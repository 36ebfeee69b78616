"""Runs a program, and shows its named values to a watcher as they are computed."""

from collections.abc import Callable, Iterable, Mapping
from functools import partial
from typing import Any, cast

from relay.interp.backend import Backend
from relay.interp.values import Value, map_tensors, on_host
from relay.ir.build import call
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function
from relay.ir.op import op_name
from relay.ir.traversal import rewrite
from relay.runtime.executor import Executor
from relay.runtime.inputs import as_input


class OneAtATime(Backend):
    """Has `inner` compute each operator apart, and brings each result to the host."""

    def __init__(self, inner: Backend) -> None:
        self.inner = inner

    def operation(self, call: Call) -> Callable[..., Value]:
        compute = self.inner.operation(call)
        return lambda *args: map_tensors(compute(*args), on_host)


def run_watching(
    module: IRModule,
    inputs: Mapping[str, Any],
    backend: Backend,
    nodes: Iterable[Expr],
    watcher: Callable[[Expr, Value], None],
    seed: int | None = None,
) -> Value:
    """The result of @main. `watcher` gets the value of each of `nodes`, whenever it has one."""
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
