"""Prints expressions as C++. Loads and stores of aligned neighbours become one access of up to 128 bits."""

from __future__ import annotations

from collections import ChainMap, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

from relay.cuda.lowering.indices import Index
from relay.cuda.lowering.scalars import C_TYPES, TRUE, Value
from relay.cuda.lowering.tensors import Check, Load, Tensor
from relay.cuda.plan import Kernel
from relay.ir import dtypes
from relay.ir.traversal import reachable

Item = TypeVar("Item")

WARP = 32
VECTOR_BYTES = 16


def power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def vector_width(dtype: str) -> int:
    return VECTOR_BYTES // dtypes.itemsize(dtype)


def _vectors(items: Mapping[Index, Item], dtype: str) -> Iterator[tuple[Index, list[Item]]]:
    """Cuts `items`, by their offsets, into the longest runs that are sure to be aligned."""
    remaining = dict(items)
    for offset in sorted(items, key=lambda offset: offset.constant):
        if offset in remaining:
            width = vector_width(dtype)
            while (
                offset.step % width or offset.constant % width or any(offset + i not in remaining for i in range(width))
            ):
                width //= 2
            yield offset, [remaining.pop(offset + lane) for lane in range(width)]


def whole_vector(values: Sequence[Value]) -> Load | None:
    """The first of `values`, if they are just what one access of memory gives."""
    first = values[0]
    if not isinstance(first, Load) or first.offset.step % len(values) or first.offset.constant % len(values):
        return None
    lanes = (Load("", (first.offset + lane, first.args[1]), first.dtype, first.detail) for lane in range(len(values)))
    return first if list(lanes) == list(values) else None


class Code:
    """The body of a kernel that writes `results`, and the tensors that it has read so far."""

    def __init__(self, results: Sequence[Tensor]) -> None:
        self.writes = {result: f"out{number or ''}" for number, result in enumerate(results)}
        self.reads: dict[Tensor, str] = {}
        self._lines: list[str] = []
        self._names: ChainMap[Value, str] = ChainMap()
        self._count = 0
        self._can_fault = False

    def line(self, text: str) -> None:
        self._lines.append("  " * len(self._names.maps) + text)

    @contextmanager
    def block(self, opening: str, closing: str = "}") -> Iterator[None]:
        self.line(f"{opening} {{")
        self._names = self._names.new_child()
        yield
        self._names = self._names.parents
        self.line(closing)

    def fresh_name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def declare(self, c_type: str, initial: str) -> str:
        name = self.fresh_name()
        self.line(f"{c_type} {name} = {initial};")
        return name

    def emit(self, *values: Value) -> list[str]:
        """Computes `values` as far as this scope has not, and gives their C++ names."""
        pending = [value for value in reachable(values, self._parts) if value not in self._names]
        neighbours: dict[tuple[Tensor, Value], dict[Index, Load]] = defaultdict(dict)
        for value in pending:
            if isinstance(value, Load):
                neighbours[value.detail, value.args[1]][value.offset] = value
        vectors = {
            load: vector
            for (tensor, _), loads in neighbours.items()
            for _, vector in _vectors(loads, tensor.dtype)
            for load in vector
        }
        for value in pending:
            if value in self._names:
                continue
            if isinstance(value, Load):
                self._load(vectors[value])
            else:
                self._can_fault |= isinstance(value, Check)
                text = self._text(value)
                inline = not value.args or isinstance(value, Index)
                self._names[value] = text if inline else self.declare(f"const {C_TYPES[value.dtype]}", text)
        return [self._names[value] for value in values]

    def _parts(self, value: Value) -> Sequence[Value]:
        return () if value in self._names else value.args

    def _text(self, value: Value) -> str:
        return value.template.format(*(self._names[arg] for arg in value.args))

    def _load(self, vector: Sequence[Load]) -> None:
        name = self.declare("const auto", f"load<{len(vector)}>({self._whereabouts(vector[0])})")
        self._names.update({load: f"{name}[{lane}]" for lane, load in enumerate(vector)})

    def _whereabouts(self, load: Load) -> str:
        pointer = self.reads.setdefault(load.detail, f"in{len(self.reads)}")
        guard = "" if load.args[1] is TRUE else f", {self._names[load.args[1]]}"
        return f"{pointer}, {self._text(load.offset)}{guard}"

    def source(self, load: Load) -> str:
        """Where `load` would read, as a `Source` of tiles.cuh."""
        self.emit(*load.args)
        return f"source({self._whereabouts(load)})"

    def store(self, result: Tensor, elements: Iterable[tuple[Index, Value]], guard: Value = TRUE) -> None:
        """Writes elements of a result, given with their offsets."""
        values = dict(elements)
        self.emit(guard, *values, *values.values())
        condition = "" if guard is TRUE else f"if ({self._names[guard]}) "
        for offset, vector in _vectors(values, result.dtype):
            self.line(f"{condition}store({self.writes[result]}, {self._names[offset]}, {self.pack(vector)});")

    def pack(self, values: Sequence[Value]) -> str:
        return f"Pack<{C_TYPES[values[0].dtype]}, {len(values)}>{{{{{', '.join(self.emit(*values))}}}}}"

    def kernel(self, name: str, header: str, blocks: int, threads: int, resident: int = 1) -> Kernel:
        """The assembler is asked to leave registers for `resident` blocks on a multiprocessor."""
        parameters = [(f"const {C_TYPES[tensor.dtype]}", pointer) for tensor, pointer in self.reads.items()]
        parameters += [(C_TYPES[tensor.dtype], pointer) for tensor, pointer in self.writes.items()]
        parameters += [("int", "fault")] * self._can_fault
        source = "\n".join(
            [
                f'#include "{header}"',
                "",
                f'extern "C" __global__ void __launch_bounds__({threads}, {resident}) {name}(',
                ",\n".join(f"    {c_type}* __restrict__ {pointer}" for c_type, pointer in parameters) + ") {",
                *self._lines,
                "}\n",
            ]
        )
        return Kernel(name, source, (blocks, 1, 1), (threads, 1, 1), self._can_fault)
