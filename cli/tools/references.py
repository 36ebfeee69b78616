"""The tensors that `relay compare` takes as right, each with the keys by which a program's value finds it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

from relay.cli.tools.dumps import DumpNames, IndexEntry, read_index, strip_counts
from relay.ir.module import IRModule
from relay.ir.op import op_name
from relay.ir.tensor import Array
from relay.ir.traversal import post_order
from relay.runtime.tensor_files import map_tensor_file


class FileKey(NamedTuple):
    """The tensor that a dump of this very program saves under `stem`."""

    stem: str


class LayerKey(NamedTuple):
    """The nth tensor that a layer's calls of an operator give. With no operator, that of the layer's result."""

    layer: str
    operator: str | None
    nth: int


class ReferenceTensor(NamedTuple):
    name: str
    data: Array | Path
    keys: Sequence[Hashable]
    """A string among them is a value's name."""
    is_unlisted: bool = False
    """Whether it lies in the folder of a dump that did not write it."""


def name_tensors(tensors: Mapping[str, Array]) -> list[ReferenceTensor]:
    return [ReferenceTensor(name, tensor, [name]) for name, tensor in tensors.items()]


def read_reference(path: Path, module: IRModule) -> list[ReferenceTensor]:
    """The tensors of a file, or the `.npy` files of a folder. One `.npy` file is the program's result."""
    if path.suffix.lower() == ".npy" and not path.is_dir():
        return [ReferenceTensor("out0", path, ["out0"])]
    if not path.is_dir():
        return name_tensors(map_tensor_file(path))
    found = sorted(file for file in path.rglob("*") if file.suffix.lower() == ".npy" and not file.is_dir())
    files, index = {file.relative_to(path).as_posix(): file for file in found}, read_index(path)
    listed = [
        ReferenceTensor(unquote(entry.stem), files.pop(entry.file), keys)
        for entry, keys in _find_keys(index or [], module)
        if entry.file in files
    ]
    stems = ((name[:-4], file) for name, file in files.items())
    return listed + [
        ReferenceTensor(stem if stem[:1] == "%" else unquote(stem), file, [stem, unquote(stem)], index is not None)
        for stem, file in stems
    ]


def _find_keys(index: Sequence[IndexEntry], module: IRModule) -> Iterator[tuple[IndexEntry, list[Hashable]]]:
    """A file's name is cut short, and changes when a model is converted. The layer in the index does neither."""
    names = DumpNames(module)
    stems, operators = set[tuple[str, str | None, str]](), defaultdict[str | None, set[str]](set)
    for node in post_order(*module.functions.values()):
        if operator := op_name(node):
            layer = node.span.layer if node.span else None
            stems.add((names.stem_of(node), layer, operator))
            operators[layer].add(operator)
    is_own_dump = all(
        any((stem, entry.layer, entry.operator) in stems for stem in strip_counts(entry.stem)) for entry in index
    )
    dumped, last = defaultdict[str | None, set[str]](set), {entry.layer: entry for entry in index}
    for entry in index:
        dumped[entry.layer].add(entry.operator)
    counts = Counter[tuple[str, str | None]]()
    for entry in index:
        stem, layer = entry.stem, entry.layer
        is_result = entry.operator == last[layer].operator and strip_counts(stem) & strip_counts(last[layer].stem)
        if is_own_dump:
            yield entry, [FileKey(stem)]
        elif layer is None or layer not in operators:
            yield entry, [FileKey(stem), unquote(stem)]
        elif dumped[layer] == operators[layer] or is_result:
            # Where a layer is made of other operators, only its result means the same.
            series = layer, entry.operator if dumped[layer] == operators[layer] else None
            counts[series] += 1
            yield entry, [LayerKey(*series, counts[series])]
        else:
            yield entry, []
