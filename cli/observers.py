"""`relay run --profile` and `--dump`, which watch a program run one operator at a time."""

import json
import sys
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from pathlib import Path
from time import perf_counter
from typing import Any
from urllib.parse import quote

from relay.cli.terminal import table
from relay.interp.backend import Backend
from relay.interp.values import Value, flatten, is_tensor, type_of
from relay.ir.files import file_errors, replacing, write_text
from relay.ir.module import IRModule
from relay.ir.naming import named_values
from relay.ir.nodes import Call, Expr
from relay.ir.op import op_name
from relay.ir.source import TextSpan
from relay.ir.tensor import Array
from relay.ir.types import UNIT
from relay.runtime.executor import Executor
from relay.runtime.probes import OneAtATime
from relay.runtime.tensor_files import write_npy

Observer = Callable[[Call, Value, float], None]
INDEX = "index.json"
_SLOWEST_LINES = 15
_LONGEST_NAME = 200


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


class DumpNames:
    """Calls `%12` `12`, the fields of a tuple `12.0` ..., and a later value of that name `12#2`."""

    def __init__(self, module: IRModule) -> None:
        self.layers = named_values(module, in_text=False)
        self.used = Counter[str]()

    def __call__(self, call: Expr, result: Value) -> Iterator[tuple[str, Array]]:
        """The stem of a file for each tensor of the next result."""
        # Quoting keeps a name such as `../x` inside the folder.
        name = quote(self.of(call), safe="")[:_LONGEST_NAME]
        for field, tensor in enumerate(flatten(result)):
            if is_tensor(tensor):
                stem = f"{name}.{field}" if isinstance(result, tuple) else name
                self.used[stem.lower()] += 1
                count = self.used[stem.lower()]
                yield stem if count == 1 else f"{stem}#{count}", tensor

    def of(self, call: Expr) -> str:
        span, operator = call.span, str(op_name(call))
        if isinstance(span, TextSpan):
            return span.binding_name or f"line{span.line}.{operator}"
        if span is None or not span.layer:
            return operator
        # As in `relay compare`, the name of a tensor or a layer means the layer's last call.
        own = (name for name in (span.binding_name, span.layer) if name and self.layers.get(name) is call)
        return next(own, f"{span.layer}.{operator}")


class Dump:
    """Saves each result as a `.npy` file, and lists them in an index."""

    def __init__(self, folder: Path, module: IRModule) -> None:
        self.folder, self.names = folder, DumpNames(module)
        self.index: list[dict[str, object]] = []
        with file_errors(folder, "write"):
            folder.mkdir(parents=True, exist_ok=True)

    def __call__(self, call: Call, result: Value, seconds: float) -> None:
        line, layer = (call.span.line or None, call.span.layer) if call.span else (None, None)
        for stem, tensor in self.names(call, result):
            with replacing(self.folder / f"{stem}.npy") as file:
                write_npy(file, tensor)
            facts = {"line": line, "operator": op_name(call), "layer": layer, "type": str(type_of(tensor, UNIT))}
            self.index.append({"file": f"{stem}.npy", **facts})

    def write_index(self) -> None:
        write_text(self.folder / INDEX, "[\n" + ",\n".join(map(json.dumps, self.index)) + "\n]\n")


def run_observed(module: IRModule, inputs: dict[str, Any], inner: Backend, *, profile: bool, dump: str | None) -> Value:
    backend = ObservedBackend(inner)
    main = Executor(module, backend).evaluate()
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
        print(f"\r\x1b[K{timings}" if sys.stderr.isatty() else timings, file=sys.stderr)
    return result
