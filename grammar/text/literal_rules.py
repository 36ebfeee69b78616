"""The rules for constants."""

from math import isfinite, isnan
from typing import Any, NamedTuple

from relay.grammar.json.node_graph import AttrsNode
from relay.grammar.json.tensor_bytes import GREATEST_RANK
from relay.grammar.text.context import Parts
from relay.grammar.text.tokens import Token, parse_number
from relay.grammar.text.type_rules import TypeRules
from relay.ir import dtypes, scalars
from relay.ir.attrs import Attrs, MetaRef
from relay.ir.errors import RelayError, RelaySyntaxError
from relay.ir.limits import limits
from relay.ir.nodes import Constant, Expr, OmittedConstant
from relay.ir.source import Span
from relay.ir.types import TensorType

_OVERFLOWING = ("bfloat16", "e4m3_float8", "e5m2_float8")
"""The dtypes in which `scalars.pack` makes infinity or NaN of a number that is too large."""


class Brackets(NamedTuple):
    """A tensor literal, or a part of one."""

    shape: tuple[int, ...]
    elements: list[Token]
    first: Token
    last: Token


class AttributesArgument(Expr):
    """`meta[relay.attrs.Name][0]`, which may stand only as the last argument of an operator."""

    __slots__ = ("entry",)
    entry: AttrsNode | Attrs | MetaRef

    def __init__(self, entry: AttrsNode | Attrs | MetaRef, span: Span) -> None:
        self._initialize((), span)
        self._set_fields(entry=entry)


class LiteralRules(TypeRules):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.omitted: dict[MetaRef, OmittedConstant] = {}
        self.unclaimed: set[AttributesArgument] = set()

    def literal(self, parts: Parts) -> Constant:
        (token,) = parts
        value, dtype = self.element(token)
        if dtype in ("", "float32"):
            # TVM has printed `1` and `1f` for scalars of every width, with the dtype in the comment alone.
            comment = self.type_comment(token)
            stated = comment.dtype if isinstance(comment, TensorType) and not comment.shape else ""
            if stated in dtypes.RUNNABLE and (isinstance(value, int) or dtypes.is_float(stated)):
                dtype = stated
        dtype = dtype or _usual_dtype([value])
        return Constant.from_bytes(TensorType((), dtype), self.pack(value, dtype, token), self.span(token))

    def element(self, token: Token) -> tuple[float, str]:
        return self.read(parse_number, token) if token.type == "NUMBER" else (token.text == "True", "bool")

    def pack(self, value: float, dtype: str, token: Token) -> bytes:
        try:
            raw = scalars.pack(value, dtype)
        except RelayError as error:
            raise self.error(error.message, token) from None
        if dtype in _OVERFLOWING and not (
            isnan(value) or isfinite(held := scalars.unpack(raw, dtype)) or held == value
        ):
            raise self.error(f"{value} is too large for {dtype}", token)
        return raw

    def tensor(self, parts: Parts) -> Brackets:
        first, last = parts[0], parts[-1]
        if first.type == "INTEGERS":
            elements = [first._replace(type="NUMBER", text=text) for text in first.text[1:-1].split(", ")]
            return Brackets((len(elements),), elements, first, last)
        rows = [row if isinstance(row, Brackets) else Brackets((), [row], row, row) for row in parts[1:-1:2]]
        for row in rows:
            if row.shape != rows[0].shape:
                raise self.error("the rows of a tensor must all have the same shape", row.first)
        shape = (len(rows), *(rows[0].shape if rows else ()))
        limits.check("type_depth", len(shape), "the nesting of this tensor")
        return Brackets(shape, [element for row in rows for element in row.elements], first, last)

    def tensor_literal(self, parts: Parts) -> Constant:
        shape, tokens, first, last = parts[0]
        if len(shape) > GREATEST_RANK:
            raise self.error(f"this tensor has {len(shape)} axes, and the most is {GREATEST_RANK}", first)
        elements = [self.element(token) for token in tokens]
        stated = sorted({dtype for _, dtype in elements if dtype})
        if len(stated) > 1 or (stated == ["bool"] and not all(dtype for _, dtype in elements)):
            raise RelaySyntaxError(f"the elements differ in dtype: {', '.join(stated)}", self.span(first, last))
        dtype = stated[0] if stated else _usual_dtype([value for value, _ in elements])
        for (value, _), token in zip(elements, tokens):
            if isinstance(value, float) and not dtypes.is_float(dtype):
                raise self.error(f"{token.text} cannot be an element of a tensor of {dtype}", token)
        raw = b"".join(self.pack(value, dtype, token) for (value, _), token in zip(elements, tokens))
        return Constant.from_bytes(TensorType(shape, dtype), raw, self.span(first, last))

    def meta(self, parts: Parts) -> Expr:
        (token,) = parts
        entry = self.metadata_entry(token)
        if isinstance(entry, Constant):
            return entry if entry.span else entry.set_span(self.span(token))
        if isinstance(entry, AttrsNode | Attrs) or (isinstance(entry, MetaRef) and entry.key.endswith("Attrs")):
            argument = AttributesArgument(entry, self.span(token))
            self.unclaimed.add(argument)
            return argument
        if not isinstance(entry, MetaRef):
            raise self.error(f"{token.text} is not a constant", token)
        constant = self.omitted.setdefault(entry, OmittedConstant(entry, None, self.span(token)))
        ty = self.type_comment(token, to_end_of_line=True)
        if ty and constant.known_type and ty != constant.known_type:
            raise self.error(f"{entry} is said to be {ty} here, and {constant.known_type} before", token)
        return constant.set_type(ty or constant.known_type)


def _usual_dtype(values: list[float]) -> str:
    """The dtype of numbers that have no suffix."""
    if not values or any(isinstance(value, float) for value in values):
        return "float32"
    return "int32" if all(-(2**31) <= value < 2**31 for value in values) else "int64"
