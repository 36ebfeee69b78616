"""The files of `relay run --dump`, and the names by which `relay compare` finds them again."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

from relay.interp.values import Value, flatten, is_tensor, type_of
from relay.ir.files import file_errors, replacing, write_text
from relay.ir.module import IRModule
from relay.ir.naming import named_values
from relay.ir.nodes import Call, Expr
from relay.ir.op import op_name
from relay.ir.source import TextSpan
from relay.ir.tensor import Array
from relay.ir.types import UNIT
from relay.runtime.tensor_files import write_npy

INDEX = "index.json"
_LONGEST_NAME = 200


def keyed_tensors(name: str, value: Value, time: int = 1) -> Iterator[tuple[str, Array]]:
    """A value's tensors, with their names: `12` for `%12`, `12.0` for its field, and `12#2` for its second time."""
    for field, tensor in enumerate(flatten(value)):
        if is_tensor(tensor):
            yield _nth(f"{name}.{field}" if isinstance(value, tuple) else name, time), tensor


def _nth(name: str, time: int) -> str:
    return name if time == 1 else f"{name}#{time}"


class DumpNames:
    """Names that are safe and distinct as files, even where case does not count."""

    def __init__(self, module: IRModule) -> None:
        self.layers = named_values(module, in_text=False)
        self.used = Counter[str]()

    def __call__(self, call: Expr, result: Value) -> Iterator[tuple[str, Array]]:
        """The stem of a file for each tensor of the next result."""
        # Quoting keeps a name such as `../x` inside the folder.
        name = quote(self.of(call), safe="")[:_LONGEST_NAME]
        for stem, tensor in keyed_tensors(name, result):
            self.used[stem.lower()] += 1
            yield _nth(stem, self.used[stem.lower()]), tensor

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
