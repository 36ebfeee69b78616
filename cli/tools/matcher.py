"""Compares a program's values, as they are computed, with the reference tensors that are matched to them."""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Container, Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from relay.cli.terminal import format_table
from relay.cli.tools.dumps import DumpNames, list_keyed_tensors, make_stem, strip_counts
from relay.cli.tools.references import FileKey, LayerKey, ReferenceTensor, find_layer, name_results
from relay.interp.comparison import TensorDifference, compare_tensors
from relay.interp.tolerance import Tolerance, measure_relative_error
from relay.interp.values import Value, flatten, map_tensors
from relay.ir.analysis.value_names import find_layer_results
from relay.ir.errors import RelayError, format_count, require
from relay.ir.module import IRModule
from relay.ir.nodes import Expr
from relay.ir.op import op_name
from relay.ir.support.files import read_bytes
from relay.ir.tensor import Array
from relay.runtime.probes import list_calls
from relay.runtime.tensor_files import load_array, restore_dtype

_WORST = 10


class Row(NamedTuple):
    name: str
    node: Expr
    difference: TensorDifference
    relative_error: float
    is_exact: bool
    """Whether it holds integers, whose error is told in steps."""


class ReferenceMatcher:
    """Is shown values in the order in which they are computed, and has a row for each that `reference` has too.

    To `isolate` the layers, it answers each value with the reference's.
    """

    def __init__(
        self,
        module: IRModule,
        calls: Sequence[Expr],
        names: Mapping[str, Expr],
        reference: Sequence[ReferenceTensor],
        *,
        tolerance: Tolerance,
        isolate: bool,
    ) -> None:
        self.module, self.tolerance, self.isolate = module, tolerance, isolate
        self.dump_names, self.last_calls = DumpNames(module), find_layer_results(module) if names else {}
        self.calls = set(calls)
        hidden = set(list_calls(module)) - self.calls
        self.watched = [node for node in (*calls, *names.values(), *self.last_calls.values()) if node not in hidden]
        self.names = _list_spellings(names)
        self.adopted: Container[str | None] = ()
        """The layers whose results are always taken from the reference, and not compared."""
        # What a dump would have listed, and did not, is left from an earlier one.
        dumped = {unquote(self.dump_names.stem_of(call)) for call in calls}
        self.unmatched = {
            number: tensor
            for number, tensor in enumerate(reference)
            if not tensor.is_unlisted or dumped.isdisjoint(strip_counts(tensor.name))
        }
        self.wanted: dict[Hashable, list[int]] = defaultdict(list)
        for number, tensor in self.unmatched.items():
            for key in tensor.keys:
                self.wanted[key.removeprefix("%") if isinstance(key, str) and key not in names else key].append(number)
        self.counts = Counter[Hashable]()
        self.sizes: dict[Expr, set[int]] = defaultdict(set)
        self.rows: list[Row] = []

    def __call__(self, node: Expr, value: Value) -> Value | None:
        if node.children:  # An input is no layer.
            self.sizes[node].update(tensor.size for _, tensor in list_keyed_tensors("", value))
        found = {
            id(ours): theirs for key, ours in self._list_keys(node, value) for theirs in self._match(key, node, ours)
        }
        is_replaced = found and (self.isolate or find_layer(node) in self.adopted)
        return map_tensors(value, lambda ours: found.get(id(ours), ours)) if is_replaced else None

    def _list_keys(self, node: Expr, value: Value) -> Iterator[tuple[Hashable, Array]]:
        operator, layer = op_name(node), find_layer(node)
        if operator or node in self.calls:
            yield from ((FileKey(stem), tensor) for stem, tensor in self.dump_names(node, value))
        if layer:
            for role in [*([operator] if operator else []), *([None] if self.last_calls.get(layer) is node else [])]:
                for _, tensor in list_keyed_tensors("", value):
                    self.counts[layer, role] += 1
                    yield LayerKey(layer, role, self.counts[layer, role]), tensor
        self.counts[node] += 1
        for name in self.names.get(node, ()):
            yield from list_keyed_tensors(name, value, self.counts[node])

    def compare_results(self, result: Value, time: int) -> None:
        for name, tensor, keys, _ in name_results(flatten(result), time):
            for key in name, *keys:
                self._match(key, self.module["main"].body, np.asarray(tensor))

    def _match(self, key: Hashable, node: Expr, ours: Array) -> list[Array]:
        """Compares the tensors that have `key`, and gives those that could take the place of ours."""
        fitting = []
        for tensor in filter(None, (self.unmatched.pop(number, None) for number in self.wanted.pop(key, ()))):
            try:
                theirs = _shape_like(_load(tensor, ours.dtype), ours)
            except RelayError as error:
                raise RelayError(f"cannot compare with {tensor.name}: {error.message}") from None
            fits = theirs.shape == ours.shape
            judged = theirs if fits and find_layer(node) in self.adopted else ours
            difference = compare_tensors(judged, theirs, self.tolerance)
            relative = measure_relative_error(judged, theirs) if fits else math.inf
            self.rows.append(Row(tensor.name, node, difference, relative, ours.dtype.kind in "biu"))
            fitting += [theirs.astype(ours.dtype)] if fits else []
        return fitting

    def list_unmatched(self) -> list[ReferenceTensor]:
        return [tensor for tensor in self.unmatched.values() if not tensor.is_unlisted]

    def list_differing(self) -> list[Row]:
        return [row for row in self.rows if row.difference.problem]

    def find_doubtful(self, *, has_results: bool) -> list[ReferenceTensor]:
        """The unmatched tensors. If the results were compared, only those that have an unchecked layer's size."""
        checked = {find_layer(row.node) or row.node for row in self.rows}
        sizes = {size for node in self.sizes if (find_layer(node) or node) not in checked for size in self.sizes[node]}

        def may_fit(tensor: ReferenceTensor) -> bool:
            size = _load(tensor, np.dtype("uint8")).size
            return any(size / width in sizes for width in ((1, 2, 4, 8) if _is_raw(tensor) else (1,)))

        return [tensor for tensor in self.list_unmatched() if not has_results or may_fit(tensor)]

    def format_report(self, *, lists_all: bool) -> Iterator[str]:
        """Its paragraphs: the first value that differs, and a table of the worst or of all."""
        differing = self.list_differing()
        for row in differing[:1]:
            message = f"{show_name(row.name)} ({_operator(row)}) is the first to differ: {row.difference.problem}"
            yield str(RelayError(message, row.node.span))
        listed = self.rows if lists_all else sorted(differing, key=lambda row: -row.relative_error)[:_WORST]
        if listed:
            # Names come last, as a TFLite model's may be longer than a screen is wide.
            heading = "line", "operator", "off", "of", "largest error", "relative", "value"
            yield format_table([heading, *map(_list_cells, listed)], right=(0, 2, 3, 4, 5))
            if len(differing) > _WORST and not self.isolate:
                yield "later layers inherit an error; --isolate shows where each arises"
        elif (worst := max(self.rows, key=lambda row: row.relative_error, default=None)) and worst.relative_error:
            yield f"the largest relative error is {worst.relative_error:.2g}, in {show_name(worst.name)}"


def _list_cells(row: Row) -> tuple[str, ...]:
    line, (wrong, size, error, _) = row.node.span.line if row.node.span else 0, row.difference
    if error is None:
        errors = "shape", ""
    elif row.is_exact and error.is_integer():
        errors = format_count(int(error), "step"), ""
    else:
        errors = f"{error:.3g}", f"{row.relative_error:.2g}"
    return str(line or ""), _operator(row), str(wrong), str(size), *errors, show_name(row.name)


def _list_spellings(names: Mapping[str, Expr]) -> dict[Expr, list[str]]:
    """A file's name has `_` for a layer's `/`, or is cut short. Either is taken only where it leaves no doubt."""
    variants = {
        name: {name, name.replace("/", "_"), re.sub(r"[/:;\\]", "_", name), unquote(make_stem(name))} for name in names
    }
    uses = Counter(variant for each in variants.values() for variant in each)
    spellings = defaultdict[Expr, list[str]](list)
    for name, node in names.items():
        spellings[node] += [name, *sorted(each for each in variants[name] - {name} if uses[each] == 1)]
    return spellings


def _is_raw(tensor: ReferenceTensor) -> bool:
    return isinstance(tensor.data, Path) and tensor.data.suffix.lower() == ".bin"


def _load(tensor: ReferenceTensor, dtype: np.dtype) -> Array:
    """A raw file is taken to hold `dtype`, as `relay run -o` writes one."""
    if not isinstance(tensor.data, Path):
        return np.asarray(tensor.data)
    if not _is_raw(tensor):
        return load_array(tensor.data)
    raw = read_bytes(tensor.data)
    require(len(raw) % dtype.itemsize == 0, f"its {len(raw)} bytes are not a whole number of {dtype} elements")
    return np.frombuffer(raw, np.uint8) != 0 if dtype.kind == "b" else np.frombuffer(raw, dtype)


def _shape_like(theirs: Array, ours: Array) -> Array:
    """A device's dump is often flat, or has no batch axis."""
    theirs = restore_dtype(theirs, ours.dtype)
    fits = ours.size == theirs.size and (theirs.ndim == 1 or np.squeeze(ours).shape == theirs.squeeze().shape)
    return theirs.reshape(ours.shape) if fits else theirs


def show_name(name: str) -> str:
    return f"%{name}" if name[:1].isdigit() else name if name.isprintable() else repr(name)


def _operator(row: Row) -> str:
    return op_name(row.node) or type(row.node).__name__
