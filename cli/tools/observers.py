"""Runs a program one operator at a time, for `relay run --profile` and `--dump` to watch."""

import sys
from collections.abc import Callable, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any

from relay.cli.terminal import show_status
from relay.cli.tools.dumps import Dump
from relay.cli.tools.timings import Profile
from relay.interp.backend import Backend
from relay.interp.values import Value
from relay.ir.module import IRModule
from relay.ir.nodes import Call
from relay.runtime.executor import Executor
from relay.runtime.probes import OneAtATime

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
    backend = ObservedBackend(inner)
    main = Executor(module, backend, seed=seed).evaluate()
    backend.observers = dumps = [Dump(Path(dump), module)] if dump else []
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
