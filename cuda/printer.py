"""Prints expressions as C++. Loads and stores of aligned neighbours become one access of up to 128 bits."""

from __future__ import annotations

import math
from collections import ChainMap, defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import TypeVar

import numpy as np

from relay.codegen.indices import Index, get_index_dtype
from relay.codegen.scalars import COMPARISONS, TRUE, Literal, Scalar, is_narrow
from relay.codegen.tensors import LazyTensor, Load
from relay.cuda.device import Kernel
from relay.interp.sizes import VARIABLES, estimate, is_fixed
from relay.ir import dtypes
from relay.ir.traversal import reachable

Item = TypeVar("Item")

WARP = 32
VECTOR_BYTES = 16

C_TYPES = {dtype: dtype for dtype in dtypes.RUNNABLE} | {
    "int32": "int",
    "e4m3_float8": "float8_e4m3",
    "e5m2_float8": "float8_e5m2",
    "float32": "float",
    "float64": "double",
}


def _print_literal(value: Literal) -> str:
    number, dtype, name = value.value, value.dtype, C_TYPES[value.dtype]
    if dtype == "bool":
        return str(number).lower()
    if dtypes.is_integer(dtype) and abs(number) < 2**31:
        return str(number) if dtype == "int32" else f"{name}({number})"
    if dtypes.is_float(dtype) and not is_narrow(dtype) and math.isfinite(number):
        return f"{np.float32(number)!s}f" if dtype == "float32" else repr(number)
    return f"bit_cast<{name}>(uint{dtypes.bits(dtype)}({int.from_bytes(value.detail, 'little'):#x}ull))"


def _print_sum(index: Index, *names: str) -> str:
    wide = (name if index.dtype == "int32" else f"int64({name})" for name in names)
    parts = [{1: name, -1: f"-{name}"}.get(n, f"{n} * {name}") for name, n in zip(wide, index.terms.values())]
    return " + ".join(parts + [str(index.constant)] * (str(index.constant) != "0" or not parts)).replace("+ -", "- ")


def _print_division(symbol: str) -> Callable[[Scalar, str], str]:
    def print_division(term: Scalar, dividend: str) -> str:
        kind, divisor = f"u{term.args[0].dtype}", term.detail.divisor
        return f"{kind}({dividend}) {symbol} {f'{divisor}u' if is_fixed(divisor) else f'{kind}({divisor})'}"

    return print_division


_OPCODES: dict[str, str | Callable[..., str]] = {
    **{symbol: f"{{0}} {symbol} {{1}}" for symbol in (*COMPARISONS, "||")},
    "&&": lambda value, *names: " && ".join(names),
    "!": "!{0}",
    "select": "{0} ? {1} : {2}",
    "literal": _print_literal,
    "variable": "{detail}",
    "cast": "cast<{type}>({0})",
    "reinterpret": "bit_cast<{type}>({0})",
    "requantize": "op::requantize_{detail}({0}, {1}, {2})",
    "check": "checked(fault, {0}, {1})",
    "sum": _print_sum,
    "counter": "{detail.name}",
    "quotient": _print_division("/"),
    "remainder": _print_division("%"),
    "position": "{0}",
    "below": "{0} < {detail}",
    "element": "{type}({0})",
}
"""Any other opcode is a function in the namespace `op` of scalars.cuh."""


def get_index_type(size: int) -> str:
    """That of a counter which stays below `size`."""
    return C_TYPES[get_index_dtype(size)]


def round_to_power_of_two(least: int) -> int:
    return 1 << max(least - 1, 0).bit_length()


def get_vector_width(dtype: str) -> int:
    return VECTOR_BYTES // dtypes.itemsize(dtype)


def _cut_vectors(items: Mapping[Index, Item], dtype: str) -> Iterator[tuple[Index, list[Item]]]:
    """Cuts `items`, by their offsets, into the longest runs that are sure to be aligned."""
    remaining = dict(items)
    for offset in sorted(items, key=lambda offset: estimate(offset.constant)):
        if offset in remaining:
            width = get_vector_width(dtype)
            while not offset.is_multiple(width) or any(offset + i not in remaining for i in range(width)):
                width //= 2
            yield offset, [remaining.pop(offset + lane) for lane in range(width)]


def find_whole_vector(values: Sequence[Scalar]) -> Load | None:
    """The first of `values`, if they are just what one access of memory gives."""
    first = values[0]
    if not isinstance(first, Load) or not first.offset.is_multiple(len(values)):
        return None
    lanes = (
        Load("load", (first.offset + lane, first.args[1]), first.dtype, first.detail) for lane in range(len(values))
    )
    return first if list(lanes) == list(values) else None


class CudaPrinter:
    """The body of a kernel that writes `results`, and the tensors that it has read so far."""

    def __init__(self, results: Sequence[LazyTensor]) -> None:
        self.writes = {result: f"out{number or ''}" for number, result in enumerate(results)}
        self.reads: dict[LazyTensor, str] = {}
        self._lines: list[str] = []
        self._names: ChainMap[Scalar, str] = ChainMap()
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

    def make_name(self) -> str:
        self._count += 1
        return f"v{self._count}"

    def declare(self, c_type: str, initial: str) -> str:
        name = self.make_name()
        self.line(f"{c_type} {name} = {initial};")
        return name

    def emit(self, *values: Scalar) -> list[str]:
        """Computes `values` as far as this scope has not, and gives their C++ names."""
        pending = [value for value in reachable(values, self._list_pending) if value not in self._names]
        neighbours: dict[tuple[LazyTensor, Scalar], dict[Index, Load]] = defaultdict(dict)
        for value in pending:
            if isinstance(value, Load):
                neighbours[value.detail, value.args[1]][value.offset] = value
        vectors = {
            load: vector
            for (tensor, _), loads in neighbours.items()
            for _, vector in _cut_vectors(loads, tensor.dtype)
            for load in vector
        }
        for value in pending:
            if value in self._names:
                continue
            if isinstance(value, Load):
                self._load(vectors[value])
            else:
                self._can_fault |= value.opcode == "check"
                text = self._print_value(value)
                inline = not value.args or isinstance(value, Index)
                self._names[value] = text if inline else self.declare(f"const {C_TYPES[value.dtype]}", text)
        return [self._names[value] for value in values]

    def _list_pending(self, value: Scalar) -> Sequence[Scalar]:
        return () if value in self._names else value.args

    def _print_value(self, value: Scalar) -> str:
        names = [self._names[arg] for arg in value.args]
        form = _OPCODES.get(value.opcode)
        if form is None:
            return f"op::{value.opcode}({', '.join(names)})"
        if callable(form):
            return form(value, *names)
        return form.format(*names, type=C_TYPES[value.dtype], detail=value.detail)

    def _load(self, vector: Sequence[Load]) -> None:
        name = self.declare("const auto", f"load<{len(vector)}>({self._print_address(vector[0])})")
        self._names.update({load: f"{name}[{lane}]" for lane, load in enumerate(vector)})

    def _print_address(self, load: Load) -> str:
        pointer = self.reads.setdefault(load.detail, f"in{len(self.reads)}")
        guard = "" if load.args[1] is TRUE else f", {self._names[load.args[1]]}"
        return f"{pointer}, {self._print_value(load.offset)}{guard}"

    def source(self, load: Load) -> str:
        """Where `load` would read, as a `Source` of tiles.cuh."""
        self.emit(*load.args)
        return f"source({self._print_address(load)})"

    def store(self, result: LazyTensor, elements: Iterable[tuple[Index, Scalar]], guard: Scalar = TRUE) -> None:
        """Writes elements of a result, given with their offsets."""
        values = dict(elements)
        self.emit(guard, *values, *values.values())
        condition = "" if guard is TRUE else f"if ({self._names[guard]}) "
        for offset, vector in _cut_vectors(values, result.dtype):
            self.line(f"{condition}store({self.writes[result]}, {self._names[offset]}, {self.pack(vector)});")

    def pack(self, values: Sequence[Scalar]) -> str:
        return f"Pack<{C_TYPES[values[0].dtype]}, {len(values)}>{{{{{', '.join(self.emit(*values))}}}}}"

    def finish_kernel(self, name: str, header: str, blocks: int, threads: int, resident: int = 1) -> Kernel:
        """The assembler is asked to leave registers for `resident` blocks on a multiprocessor."""
        parameters = [(f"const {C_TYPES[tensor.dtype]}", pointer) for tensor, pointer in self.reads.items()]
        variables = sorted(set(VARIABLES.findall("".join(self._lines))))
        sizes = [f"  const {'int64' if is_long else 'int'} {size} = sizes[{n}];" for size, is_long, n in variables]
        parameters += [("const int64", "sizes")] * bool(sizes)
        parameters += [(C_TYPES[tensor.dtype], pointer) for tensor, pointer in self.writes.items()]
        parameters += [("int", "fault")] * self._can_fault
        source = "\n".join(
            [
                f'#include "{header}"',
                "",
                f'extern "C" __global__ void __launch_bounds__({threads}, {resident}) {name}(',
                ",\n".join(f"    {c_type}* __restrict__ {pointer}" for c_type, pointer in parameters) + ") {",
                *sizes,
                *self._lines,
                "}\n",
            ]
        )
        return Kernel(name, source, (blocks, 1, 1), (threads, 1, 1), self._can_fault, bool(sizes))
