"""The rules for types."""

import re
from contextlib import suppress
from functools import lru_cache
from typing import Any

from relay.grammar.text.context import Context, Names, Parts, values_of
from relay.grammar.text.tokens import Token, parse_number
from relay.ir import dtypes
from relay.ir.attrs import MetaRef
from relay.ir.dims import ANY, Dim, SizeVar, UnknownDim
from relay.ir.errors import RelayError
from relay.ir.source import TextSpan
from relay.ir.types import FuncType, GlobalTypeVar, IncompleteType, RefType, TensorType, TupleType, Type, TypeVar

_TYPE_COMMENT = re.compile(r"[ \t]*(?:/\*\s*(ty=)?((?:[^*]|\*(?!/))*)\*/|;?[ \t]*(?://|#)[ \t]*(ty=)([^\n]*))")
PLAIN_TENSOR_TYPE = re.compile(r"Tensor\[\([0-9]{1,18}(?:, [0-9]{1,18})*\), \w+\]")


class TypeRules(Context):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.type_variables = Names[TypeVar]()
        self.named_dimensions: dict[str, SizeVar] = {}
        self.type_names: set[GlobalTypeVar] = set()
        """The data types that the text mentions."""

    def plain_tensor_type(self, parts: Parts) -> Type:
        return self.read(read_plain_type, parts[0])

    def tensor_type(self, parts: Parts) -> Type:
        return TensorType(parts[2], self.read(dtypes.canonical, parts[4]))

    def shape(self, parts: Parts) -> list[Dim]:
        return [self.dimension(token) for token in parts[1:-1:2]]

    def dimension(self, token: Token) -> Dim:
        if token.type == "NAME":
            return self.named_dimensions.setdefault(token.text, SizeVar(token.text))
        if token.text == "?":
            return ANY
        size = self.metadata_entry(token) if token.type == "META" else self.read(parse_number, token)[0]
        if not (isinstance(size, UnknownDim) or (type(size) is int and -1 <= size < 2**63)):
            raise self.error(f"{token.text} cannot be the size of a dimension", token)
        return size

    def named_type(self, parts: Parts) -> Type:
        name = parts[0].text
        if name in self.type_variables:
            return self.type_variables[name]
        return TensorType((), name) if dtypes.lookup(name) else self.applied_type(parts)

    def applied_type(self, parts: Parts) -> Type:
        header = GlobalTypeVar(parts[0].text)
        self.type_names.add(header)
        return header(*values_of(parts))

    def tuple_type(self, parts: Parts) -> Type:
        return parts[1] if len(parts) == 3 else TupleType(values_of(parts))

    def function_type(self, parts: Parts) -> Type:
        _, *types, result = values_of(parts)
        type_params = types.pop(0) if types and isinstance(types[0], list) else []
        self.type_variables.unwind(len(type_params))
        return FuncType(types, result, type_params)

    def reference_type(self, parts: Parts) -> Type:
        return RefType(parts[2])

    def incomplete_type(self, parts: Parts) -> Type:
        (token,) = parts
        entry = self.metadata_entry(token) if token.type == "META" else IncompleteType()
        if not isinstance(entry, Type | MetaRef):
            raise self.error(f"{token.text} is not a type", token)
        return entry if isinstance(entry, Type) else IncompleteType()

    def type_parameters(self, parts: Parts) -> list[TypeVar]:
        """Brings the parameters into scope. The rule that has them takes them out again."""
        names = [token.text for token in parts[1:-1:2]]
        if len(set(names)) < len(names):
            raise self.error("two type parameters have the same name", parts[0])
        for name in names:
            self.type_variables.bind(name, TypeVar(name))
        return [self.type_variables[name] for name in names]

    def type_comment(self, place: Token | TextSpan, *, to_end_of_line: bool = False) -> Type | None:
        """The type in a comment that directly follows `place`, if it has one."""
        comment = _TYPE_COMMENT.match(self.source.text, place.end)
        if comment is None or (comment[3] and not to_end_of_line):
            return None
        stated = (comment[2] or comment[4] or "").partition("span=")[0]
        if not stated:
            return None
        type_names, depth = set(self.type_names), len(self.type_variables.shadowed)
        with suppress(RelayError):
            is_plain = PLAIN_TENSOR_TYPE.fullmatch(stated := stated.strip())
            ty = read_plain_type(stated) if is_plain else self.parse_type(stated, self)
            # Any single word would pass for the name of a data type, so only `ty=` says that it is one.
            if comment[1] or comment[3] or isinstance(ty, TensorType | TupleType):
                return ty
        # It is an ordinary comment, so what it mentioned or began to bind does not count.
        self.type_names = type_names
        self.type_variables.unwind(len(self.type_variables.shadowed) - depth)
        return None


@lru_cache(maxsize=1024)
def read_plain_type(text: str) -> TensorType:
    shape, dtype = text[len("Tensor[(") : -1].split("), ")
    return TensorType(map(int, shape.split(",")), dtype)
