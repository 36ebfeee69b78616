"""Prints a loop's body for a vector of its iterations at once.

What does not depend on the loop's counter stays scalar. What has no vector form, such as a gather, an int64 or a
function of <math.h>, is computed lane by lane. So any kernel can be printed this way, and gives the same integers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from relay.c.helpers import C_TYPES, find_helper
from relay.c.opcodes import INFIX, enclose
from relay.c.printer import KernelPrinter
from relay.codegen.bounds import Bounds, get_range
from relay.codegen.indices import Index, Point
from relay.codegen.scalars import COMPARISONS, TRUE, Scalar, is_narrow
from relay.codegen.tensors import LazyTensor, Load
from relay.interp.sizes import find_common_factor
from relay.ir import dtypes
from relay.ir.traversal import reachable

_SHORT, _SHIFTS = get_range("int16"), Bounds(0, 31)
_MOVED_AS = {"bool": "uint8", "bfloat16": "float16"}


def find_stride(root: Scalar, counter: Scalar, lanes: int, strides: dict[Scalar, int | None]) -> int | None:
    """By how much a value grows from lane to lane. None if that is not one amount, as for anything but an index."""

    def is_aligned(index: Any, bound: int) -> bool:
        """Whether no vector of this index straddles a multiple of `bound`."""
        others = (factor for term, factor in index.terms.items() if not strides[term])
        return strides[index] == 1 and not find_common_factor(bound, index.constant, *others) % lanes

    for value in reachable([root], lambda value: () if value in strides else value.args):
        if value in strides:
            continue
        parts = [strides[arg] for arg in value.args]
        if all(part == 0 for part in parts):
            strides[value] = int(value is counter)
        elif isinstance(value, Index) and None not in parts:
            strides[value] = (
                1 if [(p, str(n)) for p, n in zip(parts, value.terms.values()) if p] == [(1, "1")] else None
            )
        elif value.opcode in ("quotient", "remainder", "below"):
            bound = value.detail if value.opcode == "below" else value.detail.divisor
            strides[value] = int(value.opcode == "remainder") if is_aligned(value.args[0], bound) else None
        else:
            strides[value] = None
    return strides[root]


def _get_lane_dtype(value: Scalar) -> str:
    """A 16-bit float's lane has its bits."""
    return "float32" if value.dtype == "float32" else "int32"


class VectorPrinter(KernelPrinter):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self._counter: Scalar | None = None
        """That of the loop whose iterations are the lanes."""
        self._count, self._strides, self._partial = "", dict[Scalar, int | None](), set[Scalar]()

    @contextmanager
    def spread_lanes(self, index: Index) -> Iterator[None]:
        (counter,), lanes, size = index.args, self.processor.lanes, index.high + 1
        self._counter, self._strides, self._count = counter, {}, str(lanes)
        if find_common_factor(size) % lanes:
            self._count, left = "count", f"{size} - {counter.detail.name}"
            self.line(f"const int count = {left} < {lanes} ? (int)({left}) : {lanes};")
        yield
        self._counter = None

    def varies(self, value: Scalar) -> bool:
        return bool(self._counter) and find_stride(value, self._counter, self.processor.lanes, self._strides) != 0  # type: ignore[arg-type]

    def mark_varying(self, *variables: Scalar) -> None:
        """They are vectors, if this is a vector loop."""
        if self._counter:
            self._strides.update(dict.fromkeys(variables))

    def holds(self, value: Scalar) -> bool:
        """Whether a vector can hold it."""
        if dtypes.is_float(value.dtype):
            return self.processor.is_host and value.dtype in ("float32", "float16", "bfloat16")
        return self.opcodes.get_held_dtype(value) == "int32"

    def _is_vector(self, value: Scalar) -> bool:
        return self.varies(value) and self._strides[value] is None and not isinstance(value, Index)

    def print_type(self, value: Scalar) -> str:
        if not self._is_vector(value):
            return super().print_type(value)
        return "vfloat" if value.dtype == "float32" else "vint"

    def can_name(self, value: Scalar) -> bool:
        return super().can_name(value) and (self._is_vector(value) or not self.varies(value))

    def name(self, *values: Scalar) -> None:
        """Passes over those that no vector can hold: they are computed in the lane that uses them."""
        super().name(*(value for value in values if self.holds(value) or not self._is_vector(value)))

    def print_vector(self, value: Scalar, text: str | None = None) -> str:
        """`value` in every lane, if it does not vary."""
        text = self.emit(value)[0] if text is None else text
        if self.varies(value):
            return text
        lane = f"-{enclose(text)}" if value.dtype == "bool" else text
        return f"vsplat_{_get_lane_dtype(value)}({lane})"

    def _find_access(self, verb: str, tensor: LazyTensor, offset: Index) -> str | None:
        """The helper that moves a whole vector, if there is one."""
        dtype = self.find_buffer(tensor).type.dtype
        name = f"v{verb}_{_MOVED_AS.get(dtype, dtype)}"
        return (
            name if self.varies(offset) and self._strides[offset] == 1 and find_helper(name, self.processor) else None
        )

    def _find_form(self, value: Scalar) -> Callable[..., str] | None:
        """How to print a varying value from vectors of its operands."""
        if not all(map(self.holds, (value, *value.args))):
            return None
        opcode, is_real, bounds = value.opcode, value.args[-1].dtype == "float32", self.opcodes.bounds
        held, source = _get_lane_dtype(value), value.args[0].dtype
        if opcode != "select" and (is_narrow(source) or is_narrow(value.dtype)):
            name = f"vfrom_{source}" if is_narrow(source) else f"vto_{value.dtype}"
            return f"{name}({{}})".format if opcode == "cast" and "float32" in (source, value.dtype) else None
        if value.dtype == "bool" or any(arg.dtype == "bool" for arg in value.args):
            return self._find_logical_form(value, held)
        if opcode == "cast":
            name = "vto_float32" if held == "float32" else "vto_int32" * is_real
        elif opcode == "reinterpret":
            name = "(vfloat)" if held == "float32" else "(vint)"
        elif (opcode in INFIX or opcode == "divide") and is_real:
            return f"{{}} {INFIX.get(opcode, '/')} {{}}".format
        elif opcode.startswith("bitwise") or (opcode == "negative" and is_real):
            return (
                (f"{{}} {INFIX[opcode]} {{}}" if opcode in INFIX else "-{}" if is_real else "~{}").format
                if value.dtype == "int32" or is_real or opcode in INFIX
                else None
            )
        elif opcode.endswith("_shift"):
            name = (
                f"vshift_{opcode.removesuffix('_shift')}" if bounds.find(value.args[1]).is_within(_SHIFTS) else "none"
            )
        elif opcode == "requantize":
            name = f"v{self.opcodes.choose_requantization(value)}" if bounds.find(value.args[1]).low >= 0 else "none"
        elif (
            opcode == "multiply_add"
            and not is_real
            and all(bounds.find(arg).is_within(_SHORT) for arg in value.args[:2])
        ):
            name = "vmultiply_add_short"
        else:
            name = f"v{opcode}_{held}"
        if name[:1].isalpha() and not find_helper(name, self.processor):
            return None
        bits = dtypes.bits(value.dtype)
        wraps = held == "int32" and bits < 32 and bounds.can_wrap(value)
        form = (
            "{}"
            if not wraps
            else f"{{}} & {2**bits - 1}"
            if dtypes.is_unsigned(value.dtype)
            else f"(vint)((vunsigned){{}} << {32 - bits}) >> {32 - bits}"
        )
        return lambda *args: form.format(f"{name}({', '.join(args)})")

    def _find_logical_form(self, value: Scalar, held: str) -> Callable[..., str] | None:
        opcode, source = value.opcode, value.args[0].dtype
        if not self.processor.is_host:
            return None  # GCC compares Helium's vectors through memory.
        if opcode in ("&&", "||") and source == "bool":
            return lambda *args: f" {opcode[0]} ".join(args)
        if opcode in COMPARISONS and (source != "bool" or opcode in ("==", "!=")):
            return f"{{}} {opcode} {{}}".format
        if opcode == "cast":
            return ("{} != 0" if source != "bool" else "vto_float32(-{})" if held == "float32" else "-{}").format
        return {"!": "~{}".format, "select": f"vselect_{held}({{}}, {{}}, {{}})".format}.get(opcode)

    def _find_simpler(self, value: Scalar) -> Scalar | None:
        simpler = self.opcodes.simplify(value)
        is_alike = simpler and not isinstance(simpler, Index) and (simpler.dtype == "bool") == (value.dtype == "bool")
        return simpler if is_alike else None

    def _is_whole_load(self, load: Load) -> bool:
        return bool(self._find_access("load", load.detail, load.offset)) and not self.varies(self.find_open_guard(load))

    def list_parts(self, value: Scalar) -> Sequence[Scalar]:
        if not self._is_vector(value) or (isinstance(value, Load) and self._is_whole_load(value)):
            return super().list_parts(value)
        if simpler := self._find_simpler(value):
            return (simpler,)
        return value.args if value.args and self._has_form(value) else ()

    def _has_form(self, value: Scalar) -> bool:
        return not isinstance(value, Load) and not isinstance(value.args[0], Index) and bool(self._find_form(value))

    def print_value(self, value: Scalar, args: list[str]) -> str:
        if not self._is_vector(value) or not value.args:
            is_base = (
                value.opcode == "remainder"
                and self.varies(value)
                and str(value.detail.divisor) == str(self.processor.lanes)
            )
            return "0" if is_base else super().print_value(value, args)
        if isinstance(value, Load) and args:
            self.loads.append(value)
            helper, pointer = self._find_access("load", value.detail, value.offset), self.point_to(value.detail)
            text = f"{helper}({pointer} + {enclose(args[0])}, {self._count})" + " != 0" * (value.dtype == "bool")
            return (
                text
                if self.find_open_guard(value) is TRUE
                else f"{enclose(args[1])} ? {enclose(text)} : ({self.print_type(value)}){{0}}"
            )
        if simpler := self._find_simpler(value):
            return self.print_vector(simpler, args[0])
        if args and (form := self._find_form(value)):
            return form(*(enclose(self.print_vector(arg, text)) for arg, text in zip(value.args, args)))
        assert self.holds(value)
        name = self.make_name("v")
        self.line(f"{self.print_type(value)} {name} = {{0}};")
        with self._visit_lanes(value):
            text = self.emit(value)[0]
            self.line(f"{name}[lane] = {f'-{enclose(text)}' if value.dtype == 'bool' else text};")
        self._names[value] = name
        return name

    @contextmanager
    def _visit_lanes(self, *roots: Scalar) -> Iterator[None]:
        """A scalar loop over the lanes. What `roots` need is computed in vectors beforehand, as far as it can be."""

        def is_ready(value: Scalar) -> bool:
            if not (self._is_vector(value) and self.holds(value)) or value in roots:
                return value in self._names
            return value in self._names or not value.args or (not isinstance(value, Load) and self._has_form(value))

        below = reachable(roots, lambda value: () if is_ready(value) or not self.varies(value) else value.args)
        self.name(*(value for value in below if is_ready(value) and self._is_vector(value)))
        vectors = [value for value in {*self._names, *below} if is_ready(value) and self._is_vector(value)]
        lanes = {
            each: f"({text}[lane] != 0)" if each.dtype == "bool" else f"{enclose(text)}[lane]"
            for each, text in zip(vectors, self.emit(*vectors))
        }
        counter, self._counter = self._counter, None
        assert counter
        with self.block(f"for (int lane = 0; lane < {self._count}; lane++)"):
            self._names.update(lanes | {counter: f"({counter.detail.name} + lane)"})
            yield
        self._counter = counter

    def store(self, tensor: LazyTensor, point: Point, value: Scalar) -> None:
        offset = tensor.offset(point)
        if not self._counter:
            super().store(tensor, point, value)
        elif self.holds(value) and (helper := self._find_access("store", tensor, offset)):
            text = self.print_vector(value)
            text = f"{enclose(text)} & 1" if value.dtype == "bool" else text
            self.line(f"{helper}({self.print_address(tensor, offset)}, {text}, {self._count});")
        else:
            with self._visit_lanes(Scalar("pair", (offset, value), "bool")):
                super().store(tensor, point, value)

    def declare(self, variable: Scalar, first: Scalar) -> None:
        if not self._counter:
            return super().declare(variable, first)
        self.mark_varying(variable)
        self.line(f"{self.print_type(variable)} {variable.detail} = {self.print_vector(first)};")

    def declare_partial(self, variable: Scalar, first: Scalar) -> None:
        """A vector of partial results, for a vector loop that is yet to begin."""
        self.line(
            f"{'vfloat' if variable.dtype == 'float32' else 'vint'} {variable.detail} = {self.print_vector(first)};"
        )
        self._partial.add(variable)

    def accumulate(self, variable: Scalar, value: Scalar) -> None:
        """Sets a variable. The lanes of partial results that are past the end of the loop stay as they are."""
        text = self.emit(value)[0]
        if variable in self._partial and self._count == "count":
            text = f"vselect_{_get_lane_dtype(variable)}(vfirst(count), {text}, {variable.detail})"
        self.line(f"{variable.detail} = {text};")

    def reduce_lanes(self, operator: str, partial: str, variable: Scalar) -> None:
        """Declares `variable` as the lanes of the vector `partial`, combined as a tree."""
        held = self.opcodes.get_held_dtype(variable)
        form = f"v{operator}_{held}({{}}, {{}})"
        form = f"{{}} {INFIX[operator]} {{}}" if held == "float32" and operator in INFIX else form
        for bit in reversed(range(self.processor.lanes.bit_length() - 1)):
            self.line(f"{partial} = {form.format(partial, f'vswap_{held}({partial}, {1 << bit})')};")
        self.line(f"const {C_TYPES[held]} {variable.detail} = ({C_TYPES[variable.dtype]}){partial}[0];")
