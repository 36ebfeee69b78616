"""Prints the body of a kernel: its loops, its variables, and its accesses of memory."""

from __future__ import annotations

import math
import re
from collections import ChainMap, Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from typing import Any

from relay.c.helpers import C_TYPES
from relay.c.opcodes import OpcodePrinter, enclose
from relay.c.processors import Processor
from relay.codegen.bounds import Bounds
from relay.codegen.indices import Index, Point
from relay.codegen.plan import Buffer
from relay.codegen.scalars import TRUE, Scalar, every, refer_to
from relay.codegen.tensors import LazyTensor, Load
from relay.interp.sizes import VARIABLES, estimate
from relay.ir.traversal import reachable
from relay.ir.types import TensorType

FAULTS = {"index": 1, "divisor": 2}
"""What a kernel returns for each kind of fault."""
INDENT = "    "
_LONGEST_INLINE = 56
_WORTH_THREADS = 1 << 13
"""Steps of an innermost loop. Fewer take less time than handing a share to another thread does."""
_ENOUGH_TASKS = 24


@dataclass(frozen=True)
class CKernel:
    """A C function, but for its name. It takes a pointer to each buffer that its launch reads and writes, in order."""

    parameters: tuple[str, ...]
    body: str
    can_fault: bool
    """If so it returns 0 or one of `FAULTS`."""
    tasks: int | None = field(compare=False)
    """If threads may share it, it also takes the `first` and the `last` of so many tasks."""
    leads: dict[Buffer, int | None] = field(compare=False)
    """For an input that its result may overlap, by how many bytes the result must start earlier. None is exactly 0."""

    @property
    def variables(self) -> list[tuple[str, int]]:
        """The name and the number of each size that varies. It takes these after the pointers."""
        return sorted({(name, int(number)) for name, _, number in VARIABLES.findall(self.body)})


class KernelPrinter:
    def __init__(self, processor: Processor, result: LazyTensor, find_buffer: Callable[[LazyTensor], Buffer]) -> None:
        self.processor, self.opcodes, self._find_buffer = processor, OpcodePrinter(processor), find_buffer
        self.counter_type = "int64_t" if processor.is_host else "int32_t"
        self.leads: dict[Buffer, int | None] = {}
        self.loads: list[Load] = []
        self._reads: dict[Buffer, str] = {}
        self._writes = {find_buffer(result): "out"}
        self._scratch: dict[LazyTensor, Buffer] = {}
        self._lines: list[str] = []
        self._names: ChainMap[Scalar, str] = ChainMap()
        self._counts = Counter[str]()
        self._tasks: int | None = None

    def line(self, text: str) -> None:
        self._lines.append(INDENT * len(self._names.maps) + text)

    @contextmanager
    def block(self, opening: str = "", holding: Scalar = TRUE) -> Iterator[None]:
        """Within it, the condition `holding` is known to be true."""
        self.line(f"{opening} {{".lstrip())
        self._names = self._names.new_child()
        self.assume(holding)
        yield
        self._names = self._names.parents
        self.line("}")

    def assume(self, condition: Scalar) -> None:
        """Takes `condition` to be true in the rest of this block."""
        self._names.update(dict.fromkeys((condition, *list_conditions(condition)), "1"))

    @contextmanager
    def when(self, condition: Scalar) -> Iterator[None]:
        with ExitStack() as stack:
            if condition is not TRUE:
                stack.enter_context(self.block(f"if ({self.emit_scalar(condition)})", condition))
            yield

    @contextmanager
    def loop(self, index: Index, *, is_vector: bool = False, unroll: int = 1) -> Iterator[None]:
        """Runs through all the values of a counter."""
        with ExitStack() as stack:
            for counter in index.args:
                name, step = counter.detail.name, self.processor.lanes if is_vector else 1
                if unroll > 1:
                    self.line(f"#pragma GCC unroll {unroll}")
                advance = f"{name} += {step}" if step > 1 else f"{name}++"
                stack.enter_context(
                    self.block(f"for ({self.counter_type} {name} = 0; {name} < {index.high + 1}; {advance})")
                )
                if step > 1:
                    stack.enter_context(self.spread_lanes(index))
            yield

    @contextmanager
    def spread_lanes(self, index: Index) -> Iterator[None]:
        """Within it, a counter that is a multiple of the lanes stands for a vector of its next values."""
        yield

    @contextmanager
    def loops(
        self, point: Sequence[Index], vector: Index | None = None, work: int = 0, unroll: int = 1
    ) -> Iterator[None]:
        """Nested loops. If they do enough `work` at each point, the outer ones become tasks for threads."""
        counters = [index for index in point if index.args]
        trips = [-(-(index.high + 1) // (self.processor.lanes if index is vector else 1)) for index in counters]
        count = 0
        if self.processor.is_host and work * estimate(math.prod(trips)) >= _WORTH_THREADS:
            count = next(
                (n for n in range(1, len(trips)) if estimate(math.prod(trips[:n])) >= _ENOUGH_TASKS), len(trips)
            )
        with ExitStack() as stack:
            if count:
                self._tasks = math.prod(trips[:count])
                stack.enter_context(self.block("for (int64_t task = first; task < last; task++)"))
            for number, index in enumerate(counters[:count]):
                steps = [f" / {math.prod(trips[number + 1 : count])}"] * (number + 1 < count) + [
                    f" % {trips[number]}"
                ] * bool(number)
                self.define(index, "".join(["task", *steps, f" * {self.processor.lanes}" * (index is vector)]))
                if index is vector:
                    stack.enter_context(self.spread_lanes(index))
            for index in counters[count:]:
                stack.enter_context(self.loop(index, is_vector=index is vector, unroll=unroll))
            yield

    def define(self, index: Index, text: str) -> None:
        """Gives a counter its value."""
        for counter in index.args:
            self.line(f"const {self.counter_type} {counter.detail.name} = {text};")

    def make_name(self, stem: str) -> str:
        self._counts[stem] += 1
        return f"{stem}{self._counts[stem] - 1}"

    def make_variable(self, name: str, dtype: str, bounds: Bounds | None = None) -> Scalar:
        self.opcodes.bounds.assume(variable := refer_to(name, dtype), bounds)
        return variable

    def declare(self, variable: Scalar, first: Scalar) -> None:
        self.line(f"{self.print_type(variable)} {variable.detail} = {self.emit(first)[0]};")

    def assign(self, variable: Scalar, value: Scalar) -> None:
        self.line(f"{variable.detail} = {self.emit(value)[0]};")

    def alias(self, value: Scalar, other: Scalar) -> None:
        """From here on, `other` stands for `value`."""
        self.name(other)
        self._names[value] = self.emit(other)[0]

    def print_stored_type(self, tensor: LazyTensor) -> str:
        return C_TYPES[self.find_buffer(tensor).type.dtype]

    def add_scratch(self, name: str, tensor: LazyTensor, shape: Sequence[int]) -> None:
        """Gives `tensor` memory of this shape, which lasts as long as the kernel runs."""
        self._scratch[tensor] = Buffer(TensorType(shape, tensor.dtype))
        self._writes[self._scratch[tensor]] = name

    def find_buffer(self, tensor: LazyTensor) -> Buffer:
        return self._scratch.get(tensor) or self._find_buffer(tensor)

    def point_to(self, tensor: LazyTensor) -> str:
        buffer = self.find_buffer(tensor)
        if buffer not in self._writes and buffer not in self._reads:
            self._reads[buffer] = self.make_name("in" if buffer.constant is None else "table")
        return self._writes.get(buffer) or self._reads[buffer]

    def print_address(self, tensor: LazyTensor, offset: Index) -> str:
        return f"{self.point_to(tensor)} + {enclose(self.emit_scalar(offset))}".removesuffix(" + 0")

    def store(self, tensor: LazyTensor, point: Point, value: Scalar) -> None:
        offset, text = self.emit(tensor.offset(point), value)
        cast = "" if C_TYPES[tensor.dtype] == self.print_type(value) else f"({C_TYPES[tensor.dtype]})"
        self.line(f"{self.point_to(tensor)}[{offset}] = {cast + enclose(text) if cast else text};")

    def name(self, *values: Scalar) -> None:
        """Computes these here, for all that follows in this block."""
        self.emit(*values, *values)

    def emit_scalar(self, value: Scalar) -> str:
        return self.emit(value)[0]

    def emit(self, *values: Scalar) -> list[str]:
        """C expressions for `values`. What several of them share, or what is long, gets a variable first."""
        parts: dict[Scalar, Sequence[Scalar]] = {}
        pending = reachable(
            values, lambda value: parts.setdefault(value, () if value in self._names else self.list_parts(value))
        )
        uses, texts = Counter([*values, *(part for value in pending for part in parts[value])]), {}
        for value in pending:
            if value in self._names:
                texts[value] = self._names[value]
                continue
            texts[value] = text = self.print_value(value, [texts[part] for part in parts[value]])
            is_worth_a_name = (
                value.args and not text.isidentifier() and (uses[value] > 1 or len(text) > _LONGEST_INLINE)
            )
            if is_worth_a_name and self.can_name(value):
                self._names[value] = texts[value] = self.make_name("v")
                self.line(f"const {self.print_type(value)} {texts[value]} = {text};")
        return [texts[value] for value in values]

    def can_name(self, value: Scalar) -> bool:
        return not isinstance(value, Index)

    def print_type(self, value: Scalar) -> str:
        return C_TYPES[self.opcodes.get_held_dtype(value)]

    def find_open_guard(self, load: Load) -> Scalar:
        """What of its guard is not known to hold."""
        return every(*(each for each in list_conditions(load.args[1]) if self._names.get(each) != "1"))

    def list_parts(self, value: Scalar) -> Sequence[Scalar]:
        if isinstance(value, Load):
            return value.offset, self.find_open_guard(value)
        if value.opcode == "select" and isinstance(load := value.args[1], Load) and load.args[1] is value.args[0]:
            return value.args[0], load.offset, value.args[2]
        simpler = self.opcodes.simplify(value) or self.opcodes.shorten(value)
        return (simpler,) if simpler else value.args

    def print_value(self, value: Scalar, args: list[str]) -> str:
        if isinstance(value, Load):
            text = self._print_element(value, args[0])
            return text if self.find_open_guard(value) is TRUE else f"{enclose(args[1])} ? {text} : 0"
        if value.opcode == "select" and isinstance(load := value.args[1], Load) and load.args[1] is value.args[0]:
            args[1] = self._print_element(load, args[1])
        if value.opcode == "check":
            self.line(f"if ({args[0]}) return {FAULTS[value.detail]}; /* a bad {value.detail} */")
            return args[1]
        is_replaced = self.opcodes.simplify(value) or self.opcodes.shorten(value)
        return args[0] if is_replaced else self.opcodes.print_operation(value, args)

    def _print_element(self, load: Load, offset: str) -> str:
        self.loads.append(load)
        if load.opcode == "load_pair":
            return f"read_word({self.point_to(load.detail)} + {enclose(offset)})"
        text, held = f"{self.point_to(load.detail)}[{offset}]", self.opcodes.get_held_dtype(load)
        stored = self.find_buffer(load.detail).type.dtype
        is_widened = held in ("uint32", "int64", "uint64") and stored != held
        return f"({text} != 0)" if stored == "bool" else f"({C_TYPES[held]})" * is_widened + text

    def finish(self) -> tuple[CKernel, tuple[Buffer, ...], tuple[Buffer, ...]]:
        """The kernel, and the buffers that it reads and writes. A compiler would warn of what is not used."""
        lines, words = [], set[str]()
        for line in reversed(self._lines):
            declared = re.match(r"\s*const \w+ \*?(\w+) = ", line)
            if not declared or declared[1] in words or line.count(" = ") > 1:
                lines.append(line)
                words.update(re.findall(r"\w+", line))
        reads = {buffer: name for buffer, name in self._reads.items() if name in words}
        can_fault = "return" in words

        def declare(buffer: Buffer, name: str) -> str:
            is_apart = self.processor.is_host or not name.startswith(("in", "out"))
            return f"{'const ' * (buffer in reads)}{C_TYPES[buffer.type.dtype]} *{'RESTRICT ' * is_apart}{name}"

        parameters = tuple(declare(*pair) for pair in (reads | self._writes).items())
        body = "\n".join(
            [*reversed(lines), *[f"{INDENT}return 0;"] * can_fault, *[f"{INDENT}(void)out;"] * ("out" not in words)]
        )
        return CKernel(parameters, body, can_fault, self._tasks, self.leads), tuple(reads), tuple(self._writes)


def list_conditions(condition: Scalar) -> list[Any]:
    return [
        part
        for part in reachable([condition], lambda each: each.args if each.opcode == "&&" else ())
        if part.opcode != "&&"
    ]
