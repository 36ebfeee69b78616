"""The table that prints each scalar opcode as C. Bounds say where plain C is exact, and a helper serves elsewhere."""

from __future__ import annotations

import math
import re
from collections.abc import Callable

import numpy as np

from relay.c.helpers import C_TYPES, SUFFIXES, find_helper
from relay.c.processors import Processor
from relay.codegen.bounds import Bounds, BoundsAnalysis, get_range
from relay.codegen.indices import Index
from relay.codegen.scalars import COMPARISONS, Literal, Scalar, is_narrow, literal, operate
from relay.ir import dtypes

INFIX = {"add": "+", "subtract": "-", "multiply": "*", "bitwise_and": "&", "bitwise_or": "|", "bitwise_xor": "^"}
_INT32 = get_range("int32")
_BRACKETS = re.compile(r"\([^()]*\)|\[[^\[\]]*\]")


def enclose(text: str) -> str:
    """`text` as an operand."""
    bare, count = text, 1
    while count:
        bare, count = _BRACKETS.subn("", bare)
    return f"({text})" if " " in bare or bare.startswith("-") else text


def print_number(number: float, dtype: str) -> str:
    if not dtypes.is_float(dtype):
        least = {-(2**31): "INT32_MIN", -(2**63): "INT64_MIN"}
        return least.get(int(number)) or f"{int(number)}{'u' * (dtypes.is_unsigned(dtype) and number >= 2**31)}"
    if not math.isfinite(number):
        return "NAN" if math.isnan(number) else "-INFINITY" if number < 0 else "INFINITY"
    return f"{np.float32(number)!s}f" if dtype == "float32" else repr(number)


class OpcodePrinter:
    def __init__(self, processor: Processor) -> None:
        self.processor, self.bounds = processor, BoundsAnalysis()

    def get_held_dtype(self, value: Scalar) -> str:
        """That of the C expression for `value`. Any integer that fits an int32 is held in one."""
        return value.dtype if dtypes.is_float(value.dtype) or not self.bounds.find(value).is_within(_INT32) else "int32"

    def get_working_dtype(self, value: Scalar) -> str:
        """That in which an operation is done."""
        held = [self.get_held_dtype(each) for each in (value, *value.args)]
        return next((dtype for dtype in held if dtype != "int32"), "int32")

    def simplify(self, value: Scalar) -> Scalar | None:
        """The operand that an operation gives as it is, if bounds show that."""
        if dtypes.is_float(value.dtype) or not value.args or dtypes.is_float(value.args[0].dtype):
            return None
        if value.opcode in ("maximum", "minimum"):
            for lesser, greater in value.args, value.args[::-1]:
                if self.bounds.find(lesser).high <= self.bounds.find(greater).low:
                    return greater if value.opcode == "maximum" else lesser
        keeps = value.opcode in ("cast", "position", "element") and not self.bounds.can_wrap(value)
        is_whole = value.opcode in ("floor", "ceil", "round", "trunc")
        return value.args[0] if keeps or is_whole else None

    def choose_requantization(self, value: Scalar) -> str:
        """The name of the helper. The short forms are exact within bounds that most layers keep."""
        data, multiplier, shift = map(self.bounds.find, value.args)
        is_short = multiplier.low >= 2**30 and shift.high < 0 and data.magnitude >> ~shift.high <= 2**30
        return f"{'shrink' if is_short and value.detail != 'tonearest' else 'requantize'}_{value.detail}"

    def shorten(self, value: Scalar) -> Scalar | None:
        """The same scalar by helpers, where bounds allow: a requantization with its zero point, and a saturation."""
        if value.dtype != "int32" or value.opcode not in ("requantize", "add", "maximum"):
            return None
        if value.opcode != "maximum":
            return self._shorten_requantization(value)
        (upper, least), exact = value.args, self.bounds.find(value)
        if upper.opcode != "minimum" or not isinstance(least, Literal):
            return None
        inner = self._shorten_requantization(upper.args[0], least.value) or upper.args[0]
        limits = (least.value, upper.args[1].value if isinstance(upper.args[1], Literal) else None)
        name = next((f"saturate_{dtype}" for dtype in C_TYPES if "int" in dtype and get_range(dtype) == limits), "")
        if find_helper(name, self.processor):
            return self.call_helper(name, (inner,), exact)
        return None if inner is upper.args[0] else operate("maximum", operate("minimum", inner, upper.args[1]), least)

    def _shorten_requantization(self, value: Scalar, least: int = _INT32.low) -> Scalar | None:
        """What is below `least` need not be exact."""
        has_zero = value.opcode == "add" and isinstance(value.args[1], Literal) and abs(value.args[1].value) < 2**28
        scaled, zero = value.args if has_zero else (value, literal(0, "int32"))
        if scaled.opcode != "requantize" or not (name := self.choose_requantization(scaled)).startswith("shrink"):
            return None
        name = "shrink_positive" if name == "shrink_tflite" and least >= self.bounds.find(zero).low else name
        return self.call_helper(name, (*scaled.args, zero), self.bounds.find(value))

    def call_helper(self, name: str, args: tuple[Scalar, ...], bounds: Bounds | None = None) -> Scalar:
        self.bounds.assume(value := Scalar("helper", args, "int32", name), bounds)
        return value

    def print_operation(self, value: Scalar, args: list[str]) -> str:
        if value.opcode in _PRINTERS:
            return _PRINTERS[value.opcode](self, value, *args)
        dtype = self.get_working_dtype(value)
        if dtypes.is_float(dtype):
            return self._print_on_floats(value.opcode, dtype, args)
        text = self._print_on_integers(value, dtype, args)
        if self.bounds.can_wrap(value) and dtypes.bits(value.dtype) < 32:
            return f"{enclose(text)} != 0" if value.dtype == "bool" else f"({C_TYPES[value.dtype]}){enclose(text)}"
        return text if dtype == self.get_held_dtype(value) else f"(int32_t){enclose(text)}"

    def _print_on_floats(self, opcode: str, dtype: str, args: list[str]) -> str:
        forms = {"divide": "{0} / {1}", "negative": "-{0}", "multiply_add": "{0} * {1} + {2}"}
        if form := f"{{0}} {INFIX[opcode]} {{1}}" if opcode in INFIX else forms.get(opcode):
            return form.format(*map(enclose, args))
        helper = f"{opcode}_{SUFFIXES[dtype]}"
        function = helper if find_helper(helper, self.processor) else opcode + "f" * (dtype == "float32")
        return f"{function}({', '.join(args)})"

    def _print_on_integers(self, value: Scalar, dtype: str, args: list[str]) -> str:
        opcode, operands = value.opcode, [self.convert(arg, text, dtype) for arg, text in zip(value.args, args)]
        first, last, is_exact = (
            self.bounds.find(value.args[0]),
            self.bounds.find(value.args[-1]),
            not self.bounds.can_wrap(value),
        )
        is_short = last.is_within(Bounds(0, dtypes.bits(dtype) - 1))
        if opcode in INFIX and (is_exact or opcode.startswith("bitwise")):
            return f" {INFIX[opcode]} ".join(operands)
        if (
            opcode == "multiply_add"
            and is_exact
            and first.magnitude * self.bounds.find(value.args[1]).magnitude < 2**31
        ):
            return "{} * {} + {}".format(*operands)
        if opcode == "bitwise_not" or (opcode == "negative" and is_exact):
            return ("-" if opcode == "negative" else "!" if value.dtype == "bool" else "~") + operands[0]
        if (opcode == "right_shift" or (opcode == "left_shift" and is_exact and first.low >= 0)) and is_short:
            return f"{operands[0]} {'>>' if opcode == 'right_shift' else '<<'} {enclose(args[1])}"
        if opcode in ("divide", "trunc_divide", "mod") and last.low > 0:
            return f" {'%' if opcode == 'mod' else '/'} ".join(operands)
        return f"{opcode}_{SUFFIXES[dtype]}({', '.join(args)})"

    def convert(self, value: Scalar, text: str, dtype: str) -> str:
        """`value` as an operand of an operation in `dtype`."""
        return ("" if self.get_held_dtype(value) == dtype else f"({C_TYPES[dtype]})") + enclose(text)

    def _print_literal(self, value: Scalar) -> str:
        assert isinstance(value, Literal)
        if is_narrow(value.dtype):
            return hex(int.from_bytes(value.detail, "little"))
        return print_number(value.value, value.dtype)

    def _print_cast(self, value: Scalar, text: str) -> str:
        source, target = value.args[0].dtype, value.dtype
        if is_narrow(source):
            source, text = "float32", f"from_{source}({text})"
        if is_narrow(target):
            return f"to_{target}_{'f64' if source in ('float64', 'int64', 'uint64') else 'f32'}({text})"
        if target == "bool":
            return f"{enclose(text)} != 0"
        if dtypes.is_float(source) and not dtypes.is_float(target):
            through = {"uint32": "int64", "int64": "int64", "uint64": "uint64"}.get(target, "int32")
            source, text = through, f"to_{through}_{SUFFIXES[source]}({text})"
        return text if source == target else f"({C_TYPES[target]}){enclose(text)}"

    def _print_reinterpret(self, value: Scalar, text: str) -> str:
        source, target = value.args[0].dtype, value.dtype
        bits = f"bits_of_{SUFFIXES[source]}({text})" if source in ("float32", "float64") else enclose(text)
        if target in ("float32", "float64"):
            return f"from_bits_{SUFFIXES[target]}({bits})"
        return f"{bits} != 0" if target == "bool" else f"({C_TYPES[target]}){bits}"

    def _print_comparison(self, value: Scalar, *args: str) -> str:
        if not dtypes.is_float(value.args[0].dtype):
            # A compiler warns of a comparison that always comes out one way.
            (low, high), (least, most) = map(self.bounds.find, value.args)
            signs = {0} if args[0] == args[1] else {-1} if high < least else {1} if low > most else {0}
            signs |= (
                set() if args[0] == args[1] else {sign for sign, can in ((-1, low < most), (1, high > least)) if can}
            )
            answers = {sign in _SIGNS[value.opcode] for sign in signs}
            if len(answers) == 1:
                return str(int(answers.pop()))
        dtype = self.get_working_dtype(value)
        return f" {value.opcode} ".join(self.convert(arg, text, dtype) for arg, text in zip(value.args, args))

    def _print_select(self, value: Scalar, condition: str, *choices: str) -> str:
        chosen, otherwise = (self.convert(*pair, self.get_held_dtype(value)) for pair in zip(value.args[1:], choices))
        return f"{enclose(condition)} ? {chosen} : {otherwise}"

    def _print_sum(self, index: Scalar, *args: str) -> str:
        assert isinstance(index, Index)
        cast = "(int64_t)" * (index.dtype == "int64" and not self.processor.is_host)
        terms = (
            cast + (enclose(text) if len(args) > 1 or str(n) != "1" or str(index.constant) != "0" else text)
            for text, n in zip(args, index.terms.values())
        )
        parts = [f"{n} * {term}".removeprefix("1 * ") for term, n in zip(terms, index.terms.values())]
        text = " + ".join(parts + [str(index.constant)] * (str(index.constant) != "0" or not parts))
        return text.replace("+ -1 * ", "- ").replace("+ -", "- ")


_SIGNS = dict(zip(COMPARISONS, ({-1}, {-1, 0}, {0}, {-1, 1}, {1}, {0, 1})))
"""The signs of a difference for which each comparison holds."""

_PRINTERS: dict[str, Callable[..., str]] = {
    **dict.fromkeys(COMPARISONS, OpcodePrinter._print_comparison),
    **dict.fromkeys(("&&", "||"), lambda _, value, *args: f" {value.opcode} ".join(map(enclose, args))),
    "!": lambda _, value, condition: f"!{enclose(condition)}",
    "select": OpcodePrinter._print_select,
    "literal": OpcodePrinter._print_literal,
    "variable": lambda _, value: value.detail,
    "cast": OpcodePrinter._print_cast,
    "element": OpcodePrinter._print_cast,
    "reinterpret": OpcodePrinter._print_reinterpret,
    "requantize": lambda _, value, *args: f"requantize_{value.detail}({', '.join(args)})",
    "helper": lambda _, value, *args: f"{value.detail}({', '.join(args)})",
    "sum": OpcodePrinter._print_sum,
    "counter": lambda _, value: value.detail.name,
    "quotient": lambda _, value, index: f"{enclose(index)} / {value.detail.divisor}",
    "remainder": lambda _, value, index: f"{enclose(index)} % {value.detail.divisor}",
    "position": lambda _, value, nearest: nearest,
    "below": lambda _, value, index: f"{index} < {value.detail}",
}
"""Any other opcode is an operator of C, a helper of its name, or a function of <math.h>."""
