"""`relay run --profile` and `--dump`, which watch a program run one operator at a time."""

import sys
from collections import Counter
from collections.abc import Callable, Hashable
from pathlib import Path
from time import perf_counter
from typing import Any
from urllib.parse import quote

from relay.cli.terminal import table
from relay.interp.backend import Backend
from relay.interp.values import Value, flatten, is_tensor
from relay.ir.module import IRModule
from relay.ir.nodes import Call
from relay.ir.op import op_name
from relay.ir.source import TextSpan
from relay.runtime.executor import Executor
from relay.runtime.files import file_errors, replacing
from relay.runtime.tensor_files import write_npy

Observer = Callable[[Call, Value, float], None]
_SLOWEST_LINES = 15
_LONGEST_NAME = 200


class ObservedBackend(Backend):
    """Has `inner` compute each operator apart, and shows the result and the time taken to `observers`."""

    def __init__(self, inner: Backend) -> None:
        self.inner = inner
        self.observers: list[Observer] = []

    def operation(self, call: Call) -> Callable[..., Value]:
        compute = self.inner.operation(call)

        def observed(*args: Value) -> Value:
            start = perf_counter()
            result = _on_host(compute(*args))
            seconds = perf_counter() - start
            for observer in self.observers:
                observer(call, result, seconds)
            return result

        return observed


def _on_host(value: Value) -> Value:
    return (
        tuple(map(_on_host, value)) if isinstance(value, tuple) else value.numpy() if hasattr(value, "numpy") else value
    )


class Profile:
    def __init__(self) -> None:
        self.seconds: dict[Call, float] = {}
        self.runs = Counter[Call]()

    def __call__(self, call: Call, result: Value, seconds: float) -> None:
        self.seconds[call] = self.seconds.get(call, 0) + seconds
        self.runs[call] += 1

    def __str__(self) -> str:
        by_operator = self._table("operator", op_name, None)
        by_line = self._table("line", _place, _SLOWEST_LINES)
        return f"{by_operator}\n\n{by_line}\n\n{sum(self.seconds.values()) * 1e3:.3f} ms in {self.runs.total()} calls"

    def _table(self, heading: str, group: Callable[[Call], Hashable], most: int | None) -> str:
        seconds: dict[Hashable, float] = {}
        runs = Counter[Hashable]()
        for call, taken in self.seconds.items():
            seconds[group(call)] = seconds.get(group(call), 0) + taken
            runs[group(call)] += self.runs[call]
        total = sum(seconds.values()) or 1
        slowest = sorted(seconds.items(), key=lambda item: -item[1])[:most]
        rows = [(f"{taken * 1e3:.3f}", f"{taken / total:.1%}", str(runs[key]), str(key)) for key, taken in slowest]
        return table([("ms", "share", "calls", heading), *rows], right=(0, 1, 2))


def _place(call: Call) -> str:
    span = call.span
    place = f"{span.source.name}:{span.line}" if isinstance(span, TextSpan) else span
    return f"{place} {op_name(call)}" if span else str(op_name(call))


class Dump:
    """Saves `%12` as `12.npy`, the fields of a tuple as `12.0.npy` ..., and a later value of `%12` as `12#2.npy`."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.saved = Counter[str]()
        with file_errors(folder, "write"):
            folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, call: Call, result: Value, seconds: float) -> None:
        span = call.span
        name = span and (span.binding_name or (span.layer if not span.line else f"line{span.line}.{op_name(call)}"))
        # Quoting keeps a name such as `../x` inside the folder.
        name = quote(name or str(op_name(call)), safe="")[:_LONGEST_NAME]
        for field, tensor in enumerate(flatten(result)):
            if is_tensor(tensor):
                stem = f"{name}.{field}" if isinstance(result, tuple) else name
                self.saved[stem.lower()] += 1
                count = self.saved[stem.lower()]
                with replacing(self.folder / (f"{stem}.npy" if count == 1 else f"{stem}#{count}.npy")) as file:
                    write_npy(file, tensor)


def run_observed(module: IRModule, inputs: dict[str, Any], inner: Backend, *, profile: bool, dump: str | None) -> Value:
    backend = ObservedBackend(inner)
    main = Executor(module, backend).evaluate()
    backend.observers = [Dump(Path(dump))] if dump else []
    result = main(**inputs)
    if profile:
        # The first run has compiled the kernels and paged the weights in.
        backend.observers = [timings := Profile()]
        main(**inputs)
        print(f"\r\x1b[K{timings}" if sys.stderr.isatty() else timings, file=sys.stderr)
    return result
