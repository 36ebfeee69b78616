"""Runs a program one operator at a time, for `relay run --profile` and `--dump` to watch."""

import sys
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from time import perf_counter
from typing import Any

from relay.cli.tools.dumps import DumpWriter
from relay.cli.tools.timings import Profile, format_kernel_costs
from relay.interp.backend import Backend, KernelCosts
from relay.interp.values import Value
from relay.ir.module import IRModule
from relay.ir.nodes import Call
from relay.ir.op import op_name
from relay.ir.support.progress import show_status
from relay.ir.traversal import post_order
from relay.runtime.executor import Executor
from relay.runtime.probes import OneAtATime, prepare_run, run_watching

Observer = Callable[[Call, Value, float], None]


class ObservedBackend(OneAtATime):
    """Shows each operator's result, and the time that it took, to `observers`."""

    observers: Sequence[Observer] = ()

    def operation(self, call: Call) -> Callable[..., Value]:
        compute = super().operation(call)

        def observed(*args: Value) -> Value:
            start = perf_counter()
            result = compute(*args)
            seconds = perf_counter() - start
            for observer in self.observers:
                observer(call, result, seconds)
            return result

        return observed


def run_observed(
    module: IRModule, inputs: dict[str, Any], inner: Backend, *, profile: bool, dump: str | None, seed: int | None
) -> Value:
    if inner.generates_c:
        return _run_compiled(module, inputs, inner, profile, DumpWriter(Path(dump), module) if dump else None, seed)
    backend = ObservedBackend(inner)
    main = Executor(module, backend, seed=seed).evaluate()
    backend.observers = dumps = [DumpWriter(Path(dump), module)] if dump else []
    try:
        result = main(**inputs)
    finally:
        for each in dumps:
            each.write_index()
    if profile:
        # The first run has compiled the kernels and paged the weights in.
        backend.observers = [timings := Profile()]
        main(**inputs)
        show_status("")
        print(timings, file=sys.stderr)
    return result


def _run_compiled(
    module: IRModule, inputs: dict[str, Any], backend: Backend, profile: bool, dump: DumpWriter | None, seed: int | None
) -> Value:
    if dump:
        try:
            calls = filter(op_name, post_order(module["main"]))
            result = run_watching(module, inputs, backend, calls, partial(dump, seconds=0), seed)
        finally:
            dump.write_index()
    if profile:
        run = prepare_run(module, inputs, backend, seed)
        for _ in range(1 if backend.call_whole else 2):  # The first run pages the weights in.
            backend.costs = costs = KernelCosts()
            result = run()
        show_status("")
        print(format_kernel_costs(costs), file=sys.stderr)
    return result
