"""Compares a program's values, as they are computed, with the reference tensors that are matched to them."""

import re
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from relay.cli.terminal import format_table
from relay.cli.tools.dumps import DumpNames, list_keyed_tensors, make_stem, strip_counts
from relay.cli.tools.references import FileKey, LayerKey, ReferenceTensor
from relay.interp.comparison import TensorDifference, compare_tensors
from relay.interp.tolerance import Tolerance
from relay.interp.values import Value
from relay.ir.analysis.value_names import find_layer_results
from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.nodes import Expr
from relay.ir.op import op_name
from relay.ir.tensor import Array
from relay.ir.traversal import post_order
from relay.runtime.tensor_files import load_array, with_meaning


class Row(NamedTuple):
    name: str
    node: Expr
    difference: TensorDifference


class ReferenceMatcher:
    """Is shown values in the order in which they are computed, and has a row for each that `reference` has too."""

    def __init__(
        self, module: IRModule, names: Mapping[str, Expr], reference: Sequence[ReferenceTensor], tolerance: Tolerance
    ) -> None:
        self.tolerance, self.dump_names, self.last_calls = tolerance, DumpNames(module), find_layer_results(module)
        calls = [node for node in post_order(*module.functions.values()) if op_name(node)]
        self.watched = [*calls, *names.values(), *self.last_calls.values()]
        self.names = _list_spellings(names)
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

    def __call__(self, node: Expr, value: Value) -> None:
        for key, tensor in self._list_keys(node, value):
            self.compare(key, node, tensor)
        if node.children:  # An input is no layer.
            self.sizes[node].update(tensor.size for _, tensor in list_keyed_tensors("", value))

    def _list_keys(self, node: Expr, value: Value) -> Iterator[tuple[Hashable, Array]]:
        operator, layer = op_name(node), _find_layer(node)
        if operator:
            yield from ((FileKey(stem), tensor) for stem, tensor in self.dump_names(node, value))
        if layer:
            for role in [*([operator] if operator else []), *([None] if self.last_calls.get(layer) is node else [])]:
                for _, tensor in list_keyed_tensors("", value):
                    self.counts[layer, role] += 1
                    yield LayerKey(layer, role, self.counts[layer, role]), tensor
        self.counts[node] += 1
        for name in self.names.get(node, ()):
            yield from list_keyed_tensors(name, value, self.counts[node])

    def compare(self, key: Hashable, node: Expr, ours: Array) -> None:
        for number in self.wanted.pop(key, ()):
            if tensor := self.unmatched.pop(number, None):
                try:
                    difference = compare_tensors(ours, _shape_like(_load(tensor), ours), self.tolerance)
                except RelayError as error:
                    raise RelayError(f"cannot compare with {tensor.name}: {error.message}") from None
                self.rows.append(Row(tensor.name, node, difference))

    def find_doubtful(self, *, has_results: bool) -> list[ReferenceTensor]:
        """The unmatched tensors. If the results were compared, only those that have an unchecked layer's size."""
        checked = {_find_layer(row.node) or row.node for row in self.rows}
        sizes = {size for node in self.sizes if (_find_layer(node) or node) not in checked for size in self.sizes[node]}
        left = (tensor for tensor in self.unmatched.values() if not tensor.is_unlisted)
        return [tensor for tensor in left if not has_results or _load(tensor).size in sizes]

    def first_difference(self) -> RelayError | None:
        for row in self.rows:
            if problem := row.difference.problem:
                message = f"{show_name(row.name)} ({_operator(row)}) is the first to differ: {problem}"
                return RelayError(message, row.node.span)
        return None

    def table(self) -> str:
        # Names come last, as a TFLite model's may be longer than a screen is wide.
        rows = [("line", "operator", "off", "of", "largest error", "value")]
        for row in self.rows:
            line, (wrong, size, error, _) = row.node.span.line if row.node.span else 0, row.difference
            figures = str(wrong), str(size), "shape" if error is None else f"{error:.3g}"
            rows.append((str(line or ""), _operator(row), *figures, show_name(row.name)))
        return format_table(rows, right=(0, 2, 3, 4))


def _list_spellings(names: Mapping[str, Expr]) -> dict[Expr, list[str]]:
    """A file's name has `_` for a layer's `/`, or is cut short. Either is taken only where it leaves no doubt."""
    variants = {name: {re.sub(r"[/:;\\]", "_", name), unquote(make_stem(name)), name} for name in names}
    uses = Counter(variant for each in variants.values() for variant in each)
    spellings = defaultdict[Expr, list[str]](list)
    for name, node in names.items():
        spellings[node] += [name, *sorted(each for each in variants[name] - {name} if uses[each] == 1)]
    return spellings


def _find_layer(node: Expr) -> str | None:
    return node.span.layer if node.span else None


def _load(tensor: ReferenceTensor) -> Array:
    return load_array(tensor.data) if isinstance(tensor.data, Path) else np.asarray(tensor.data)


def _shape_like(theirs: Array, ours: Array) -> Array:
    """A device's dump is often flat, or has no batch axis."""
    theirs = with_meaning(theirs, ours.dtype)
    fits = ours.size == theirs.size and (theirs.ndim == 1 or np.squeeze(ours).shape == theirs.squeeze().shape)
    return theirs.reshape(ours.shape) if fits else theirs


def show_name(name: str) -> str:
    return f"%{name}" if name[:1].isdigit() else name if name.isprintable() else repr(name)


def _operator(row: Row) -> str:
    return op_name(row.node) or type(row.node).__name__
