"""Compares a program's values with tensors from elsewhere, which are matched to them by name."""

import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple
from urllib.parse import unquote

import numpy as np

from relay.cli.dumps import DumpNames, keyed_tensors
from relay.cli.terminal import table
from relay.interp.display import show
from relay.interp.tolerance import Tolerance, distance
from relay.interp.values import Value, type_of
from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.naming import named_values
from relay.ir.nodes import Expr
from relay.ir.op import op_name
from relay.ir.tensor import Array
from relay.ir.traversal import post_order
from relay.ir.types import UNIT
from relay.runtime.tensor_files import load_array, mapped_tensors, with_meaning


def reference_tensors(path: Path) -> Mapping[str, Array | Path]:
    """The tensors of a file, or the `.npy` files of a folder, by name. One `.npy` file is the program's result."""
    if path.is_dir():
        return {unquote(file.relative_to(path).as_posix()[:-4]): file for file in sorted(path.rglob("*.npy"))}
    return {"out0": path} if path.suffix.lower() == ".npy" else mapped_tensors(path)


class Row(NamedTuple):
    name: str
    node: Expr
    wrong: int
    size: int
    error: str
    """The size of the largest."""
    problem: str | None


def compared(name: str, node: Expr, ours: Array, theirs: Array, tolerance: Tolerance) -> Row:
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    theirs = with_meaning(theirs, ours.dtype)
    # A device's dump is often flat, or has no batch axis.
    if ours.size == theirs.size and (theirs.ndim == 1 or ours.squeeze().shape == theirs.squeeze().shape):
        theirs = theirs.reshape(ours.shape)
    if ours.shape != theirs.shape:
        return Row(
            name, node, ours.size, ours.size, "shape", f"it is {type_of(ours, UNIT)}, not {type_of(theirs, UNIT)}"
        )
    wrong, errors = ~tolerance.allows(ours, theirs), distance(ours, theirs)
    problem = None
    if wrong.any():
        at = np.unravel_index(np.where(wrong, errors, 0).argmax(), wrong.shape)
        values = f"{list(map(int, at))} is {show(np.asarray(ours[at]))}, not {show(np.asarray(theirs[at]))}"
        problem = f"{wrong.sum()} of {wrong.size} elements are off, by up to {errors[at]:.3g}: {values}"
    return Row(name, node, int(wrong.sum()), wrong.size, f"{errors.max(initial=0):.3g}", problem)


class Matcher:
    """Is shown values in the order in which they are computed, and has a row for each that `reference` has too."""

    def __init__(self, names: Mapping[str, Expr], reference: Mapping[str, Array | Path], tolerance: Tolerance) -> None:
        self.reference, self.tolerance = reference, tolerance
        self.keys = {key if key in names else key.removeprefix("%"): key for key in reference}
        self.names: dict[Expr, list[str]] = defaultdict(list)
        safe_names = Counter(map(_safe, names))
        for name, node in names.items():
            # A file's name has `_` for a layer's `/`, which is taken only where it leaves no doubt.
            self.names[node] += [name, _safe(name)] if safe_names[_safe(name)] == 1 else [name]
        self.times = Counter[Expr]()
        self.rows: list[Row] = []

    def __call__(self, node: Expr, value: Value) -> None:
        self.times[node] += 1
        for name in self.names[node]:
            for key, tensor in keyed_tensors(name, value, self.times[node]):
                self.compare(key, node, tensor)

    def compare(self, key: str, node: Expr, tensor: Array) -> None:
        if key in self.keys:
            theirs = self.reference[self.keys.pop(key)]
            try:
                row = compared(
                    key, node, tensor, load_array(theirs) if isinstance(theirs, Path) else theirs, self.tolerance
                )
            except RelayError as error:
                raise RelayError(f"cannot compare with {key}: {error.message}") from None
            self.rows.append(row)

    def first_difference(self) -> RelayError | None:
        differing = ((row, f"{_shown(row.name)} ({_operator(row)})") for row in self.rows if row.problem)
        return next(
            (RelayError(f"{name} is the first to differ: {row.problem}", row.node.span) for row, name in differing),
            None,
        )

    def table(self) -> str:
        # Names come last, as a TFLite model's may be longer than a screen is wide.
        rows = [("line", "operator", "off", "of", "largest error", "value")]
        for row in self.rows:
            line = row.node.span.line if row.node.span else 0
            rows.append((str(line or ""), _operator(row), str(row.wrong), str(row.size), row.error, _shown(row.name)))
        return table(rows, right=(0, 2, 3, 4))


class DumpMatcher(Matcher):
    """For a folder of `--dump`, in which values that share a name, or have none, are told apart by their order."""

    def __init__(self, module: IRModule, reference: Mapping[str, Array | Path], tolerance: Tolerance) -> None:
        self.dump_names = DumpNames(module)
        calls = {node: self.dump_names.of(node) for node in post_order(*module.functions.values()) if op_name(node)}
        taken = set(calls.values())
        super().__init__(
            {name: node for name, node in named_values(module).items() if name not in taken}, reference, tolerance
        )
        self.names |= {call: self.names[call] for call in calls}

    def __call__(self, node: Expr, value: Value) -> None:
        for stem, tensor in self.dump_names(node, value) if op_name(node) else ():
            self.compare(unquote(stem), node, tensor)
        super().__call__(node, value)


def _safe(name: str) -> str:
    return re.sub(r"[/:;\\]", "_", name)


def _shown(name: str) -> str:
    return f"%{name}" if name[:1].isdigit() else name if name.isprintable() else repr(name)


def _operator(row: Row) -> str:
    return op_name(row.node) or type(row.node).__name__
