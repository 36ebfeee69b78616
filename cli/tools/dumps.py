"""The folders of `relay run --dump`: a `.npy` file for each tensor, and an index of them."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote

from relay.cli.outputs import RefusedOutput
from relay.interp.backend import Backend
from relay.interp.values import Value, flatten, is_tensor, type_of
from relay.ir.analysis.quantization import find_quantization
from relay.ir.analysis.value_names import collect_named_values
from relay.ir.module import IRModule
from relay.ir.nodes import Expr
from relay.ir.op import op_name
from relay.ir.source import TextSpan
from relay.ir.support.files import current_guard, replace_file, report_file_errors, write_text
from relay.ir.tensor import Array
from relay.ir.types import UNIT
from relay.runtime.probes import Inputs, list_calls, run_watching
from relay.runtime.tensor_files import write_npy

INDEX = "index.json"
_LONGEST_NAME, _LONGEST_OPERATOR = 200, 30


class IndexEntry(NamedTuple):
    """A line of the index. That of a quantized tensor also has its `scale` and `zero_point`."""

    file: str
    line: int | None
    operator: str
    layer: str | None
    type: str

    @property
    def stem(self) -> str:
        return self.file.removesuffix(".npy")


def read_index(folder: Path) -> list[IndexEntry] | None:
    """The files of the dump in `folder`, in the order in which they were computed. None if it holds no dump."""
    with suppress(OSError, ValueError, LookupError, TypeError, RecursionError):
        listed = json.loads((folder / INDEX).read_text(encoding="utf-8-sig"))
        entries = [IndexEntry(*(each[field] for field in IndexEntry._fields)) for each in listed]
        texts = (text for each in entries for text in (each.file, each.operator, each.layer or ""))
        is_valid = isinstance(listed, list) and all(isinstance(text, str) for text in texts)
        if is_valid and all(Path(each.file).name == each.file and each.file.endswith(".npy") for each in entries):
            return entries
    return None


def list_keyed_tensors(name: str, value: Value, time: int = 1) -> Iterator[tuple[str, Array]]:
    """A value's tensors, with their names: `12` for `%12`, `12.0` for its field, and `12#2` for its second time."""
    for field, tensor in enumerate(flatten(value)):
        if is_tensor(tensor):
            yield _nth(f"{name}.{field}" if isinstance(value, tuple) else name, time), tensor


def _nth(name: str, time: int) -> str:
    return name if time == 1 else f"{name}#{time}"


def strip_counts(stem: str) -> set[str]:
    """What a file's call may be named: its stem without the `#2` of a later time, and perhaps the `.0` of a field."""
    stem = re.sub(r"#\d+$", "", stem)
    return {stem, re.sub(r"\.\d+$", "", stem)}


def make_stem(name: str) -> str:
    """Quoting keeps a name such as `../x` inside the folder."""
    return quote(name, safe="", errors="backslashreplace")[:_LONGEST_NAME]


class DumpNames:
    """Names that are safe and distinct as files, even where case does not count."""

    def __init__(self, module: IRModule) -> None:
        self.layers = collect_named_values(module, in_text=False)
        self.used = Counter[str]()

    def __call__(self, call: Expr, result: Value) -> Iterator[tuple[str, Array]]:
        """The stem of a file for each tensor of the next result."""
        for stem, tensor in list_keyed_tensors(self.stem_of(call), result):
            self.used[stem.lower()] += 1
            yield _nth(stem, self.used[stem.lower()]), tensor

    def stem_of(self, call: Expr) -> str:
        span, operator = call.span, op_name(call) or "region"
        if isinstance(span, TextSpan):
            return make_stem(span.binding_name or f"line{span.line}.{operator}")
        if span is None or not span.layer:
            return make_stem(operator)
        # As in `relay compare`, the name of a tensor or a layer means the layer's last call.
        own = (name for name in (span.binding_name, span.layer) if name and self.layers.get(name) is call)
        name = next(own, None)
        return make_stem(name) if name else f"{make_stem(span.layer)}.{make_stem(operator)[:_LONGEST_OPERATOR]}"


class _DumpWriter:
    """Saves each result. It takes the place of an earlier dump, and replaces no other file."""

    def __init__(self, folder: Path, module: IRModule) -> None:
        self.folder, self.names = folder, DumpNames(module)
        self.index: list[dict[str, object]] = []
        self.quantization = dict(pair for each in module.functions.values() for pair in find_quantization(each).items())
        with report_file_errors(folder, "write"):
            folder.mkdir(parents=True, exist_ok=True)
            self._remove_earlier_dump(module)
        self.write_index()  # If this run is killed, the earlier index must not vouch for its files.

    def _remove_earlier_dump(self, module: IRModule) -> None:
        """Nothing is removed unless all is well: no file of it was read, and no other file is in the way."""
        earlier = read_index(self.folder)
        stale = {self.folder / entry.file for entry in earlier or ()}
        for path in stale:
            current_guard().check(path)
        stems = {self.names.stem_of(call).lower() for call in list_calls(module)}
        for path in sorted(set(self.folder.iterdir()) - stale):
            is_wanted = path.suffix.lower() == ".npy" and not stems.isdisjoint(strip_counts(path.stem.lower()))
            if is_wanted or (path.name.lower() == INDEX and earlier is None):
                raise RefusedOutput(f"{path} is not from the last dump, and would be lost; use another folder")
        for path in stale:
            path.unlink(missing_ok=True)

    def __call__(self, call: Expr, result: Value) -> None:
        line, layer = (call.span.line or None, call.span.layer) if call.span else (None, None)
        for stem, tensor in self.names(call, result):
            with replace_file(path := self.folder / f"{stem}.npy") as file:
                write_npy(file, tensor)
            entry = IndexEntry(path.name, line, op_name(call) or "region", layer, str(type_of(tensor, UNIT)))._asdict()
            self.index.append(entry | (self.quantization[call]._asdict() if call in self.quantization else {}))

    def write_index(self) -> None:
        write_text(self.folder / INDEX, "[\n" + ",\n".join(map(json.dumps, self.index)) + "\n]\n")


def dump_run(folder: Path, module: IRModule, inputs: Inputs, backend: Backend, seed: int | None) -> Value:
    """The result of @main. A run that fails leaves a dump of what came before."""
    writer = _DumpWriter(folder, module)
    try:
        return run_watching(module, inputs, backend, list_calls(module, keep_fused=backend.generates_c), writer, seed)
    finally:
        writer.write_index()
