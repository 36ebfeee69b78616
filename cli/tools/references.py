"""The tensors that `relay compare` takes as right, each with the keys by which a program's value finds it."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from relay.cli.tools.dumps import DumpNames, IndexEntry, list_keyed_tensors, read_index, strip_counts
from relay.interp.backend import Backend
from relay.interp.machine import Machine
from relay.interp.values import Value
from relay.ir.errors import require
from relay.ir.module import IRModule
from relay.ir.nodes import Expr
from relay.ir.op import op_name
from relay.ir.state import find_state
from relay.ir.tensor import Array
from relay.runtime.formats import Model
from relay.runtime.inputs import as_input
from relay.runtime.peers import Job, run_peer
from relay.runtime.probes import Inputs, list_calls
from relay.runtime.tensor_files import map_tensor_file

ARRAY_SUFFIXES = (".npy", ".bin")


class FileKey(NamedTuple):
    """The tensor that a dump of this very program saves under `stem`."""

    stem: str


class LayerKey(NamedTuple):
    """The nth tensor that a layer's calls of an operator give. With no operator, that of the layer's result."""

    layer: str
    operator: str | None
    nth: int


class ResultKey(NamedTuple):
    """The program's result `out0`, `out1` ..., even where a layer has that name too."""

    name: str
    time: int


class ReferenceTensor(NamedTuple):
    name: str
    data: Array | Path
    keys: Sequence[Hashable]
    """A string among them is a value's name."""
    is_unlisted: bool = False
    """Whether it lies in the folder of a dump that did not write it."""


def find_layer(node: Expr) -> str | None:
    return node.span.layer if node.span else None


def name_tensors(tensors: Mapping[str, Array]) -> list[ReferenceTensor]:
    return [ReferenceTensor(name, tensor, [name]) for name, tensor in tensors.items()]


def name_results(results: Iterable[Value], time: int = 1) -> list[ReferenceTensor]:
    return [
        ReferenceTensor(name, tensor, [ResultKey(name, time)])
        for index, result in enumerate(results)
        for name, tensor in list_keyed_tensors(f"out{index}", result, time)
    ]


def ask_runtime(
    name: str, path: Path, model: Model, module: IRModule, inputs: Inputs, signature: str | None, runs: int
) -> list[ReferenceTensor]:
    """What another runtime computes. `module` is that of `model`, checked."""
    machine, state, given = Machine(module, Backend()), find_state(module["main"]), {}
    for param in module["main"].params:
        if (key := param.name_hint) in inputs and inputs[key] is not model.params.get(key):
            is_stored = param in state or (key in model.params and path.suffix.lower() != ".onnx")
            require(not is_stored, f"{name} takes %{key} from the model's file, so it cannot be given as an input")
            given[key] = np.array(as_input(inputs[key], param, machine), order="C")
    reference = []
    for time, run in enumerate(run_peer(name, Job(path, given, signature, runs)), 1):
        named = (pair for key, tensor in run.tensors.items() for pair in list_keyed_tensors(key, tensor, time))
        reference += name_tensors(dict(named)) + name_results(run.outputs, time)
    return reference


def read_reference(path: Path, module: IRModule, calls: Sequence[Expr]) -> list[ReferenceTensor]:
    """The tensors of a file, or the `.npy` and `.bin` files of a folder. One such file is the program's result."""
    if path.suffix.lower() in ARRAY_SUFFIXES and not path.is_dir():
        return [ReferenceTensor("out0", path, ["out0"])]
    if not path.is_dir():
        return name_tensors(map_tensor_file(path))
    found = sorted(file for file in path.rglob("*") if file.suffix.lower() in ARRAY_SUFFIXES and not file.is_dir())
    files, index = {file.relative_to(path).as_posix(): file for file in found}, read_index(path)
    listed = [
        ReferenceTensor(unquote(entry.stem), file, keys)
        for entry, keys in _find_keys(index or [], module, calls)
        if (file := files.pop(entry.file, None)) and keys is not None
    ]
    stems = ((name[:-4], file) for name, file in files.items())
    return listed + [
        ReferenceTensor(stem if stem[:1] == "%" else unquote(stem), file, [stem, unquote(stem)], index is not None)
        for stem, file in stems
    ]


def _find_keys(
    index: Sequence[IndexEntry], module: IRModule, watched: Sequence[Expr]
) -> Iterator[tuple[IndexEntry, list[Hashable] | None]]:
    """A file's name is cut short, and changes when a model is converted. The layer in the index does neither.

    There are no keys at all for the inner values of a layer that stays fused.
    """
    names, calls = DumpNames(module), list_calls(module)
    stems = {(names.stem_of(call), find_layer(call), op_name(call)) for call in calls}
    is_own_dump = all(
        any((stem, entry.layer, entry.operator) in stems for stem in strip_counts(entry.stem)) for entry in index
    )
    hidden = set(calls).difference(watched)
    hidden_stems, fused = set(map(names.stem_of, hidden)), set(map(find_layer, hidden))
    operators, dumped = defaultdict[str | None, list[str | None]](list), defaultdict[str | None, list[str | None]](list)
    for call in calls:
        operators[find_layer(call)].append(op_name(call))
    for entry in index:
        dumped[entry.layer].append(entry.operator)
    last = {entry.layer: entry for entry in index}
    counts = Counter[tuple[str, str | None]]()
    for entry in index:
        stem, layer = entry.stem, entry.layer
        is_result = entry.operator == last[layer].operator and strip_counts(stem) & strip_counts(last[layer].stem)
        is_alike = {*dumped[layer]} == {*operators[layer]} and len(dumped[layer]) >= len(operators[layer])
        if is_own_dump:
            yield entry, [FileKey(stem)] if is_result or hidden_stems.isdisjoint(strip_counts(stem)) else None
        elif layer is None or not operators[layer]:
            yield entry, [FileKey(stem), unquote(stem)]
        elif (is_alike and layer not in fused) or is_result:
            # Where a layer is made of other operators, only its result means the same.
            series = layer, entry.operator if is_alike and layer not in fused else None
            counts[series] += 1
            yield entry, [LayerKey(*series, counts[series])]
        else:
            yield entry, None if layer in fused else []
