"""The types of a taped program, and the conversions at its boundary.

Each float tensor becomes a dual: a pair of its value and a reference in which its gradient is summed. Each function
takes the tape as a last parameter. A data type whose definition mentions either gets a twin with such fields.
"""

from collections.abc import Callable
from dataclasses import replace
from itertools import count
from typing import NamedTuple

from relay.ir.build import project
from relay.ir.errors import RelayError
from relay.ir.gradient.backward import holds_floats
from relay.ir.gradient.like import ones_like, zeros_like
from relay.ir.module import IRModule, TypeData
from relay.ir.nodes import Constructor, Expr, Function, GlobalVar, Let, Match, RefCreate, RefRead, RefWrite, Tuple, Var
from relay.ir.patterns import Clause, Pattern, PatternConstructor, PatternTuple, PatternVar
from relay.ir.traversal import reachable
from relay.ir.types import UNIT, FuncType, GlobalTypeVar, RefType, TensorType, TupleType, Type, TypeCall, substitute

TAPE = RefType(FuncType([], UNIT))
"""It holds the function that carries the gradients back through all that has run so far."""


def read(reference: Expr) -> Expr:
    return RefRead(reference).set_type(reference.checked_type.value)


def accumulate_gradient(reference: Expr, gradient: Expr) -> Expr:
    return RefWrite(reference, read(reference) + gradient)


def make_dual(value: Expr) -> Expr:
    return Tuple([value, RefCreate(zeros_like(value))])


class DualConversion(NamedTuple):
    """A way to rebuild a value, tensor by tensor."""

    name: str
    makes_duals: bool
    """Whether it goes to the taped program's types, or comes from them."""
    of_floats: Callable[[Expr], Expr]
    of_others: Callable[[Expr], Expr] = lambda tensor: tensor


def _seed(dual: Expr) -> Expr:
    value = project(dual, 0)
    return Let(Var("_"), accumulate_gradient(project(dual, 1), ones_like(value)), value)


TO_DUAL = DualConversion("to_dual", True, make_dual)
VALUE = DualConversion("value", False, lambda dual: project(dual, 0))
SEED = DualConversion("seed", False, _seed)
"""Gives the value, and adds ones to its gradient."""
GRADIENT = DualConversion("gradient", False, lambda dual: read(project(dual, 1)), zeros_like)


class Duals:
    """Collects in `added` the definitions that a taped program needs beside those of `module`."""

    def __init__(self, module: IRModule) -> None:
        self.module, self.added = module, IRModule()
        self._names = {each.name_hint for each in (*module, *module.type_definitions)}
        self._names |= {each.name_hint for data in module.type_definitions.values() for each in data.constructors}
        self._headers: dict[GlobalTypeVar, GlobalTypeVar] = {}
        self._undefined: list[GlobalTypeVar] = []
        self._converters: dict[tuple[DualConversion, TypeCall], GlobalVar] = {}
        self._unwritten: list[tuple[DualConversion, TypeCall]] = []
        self._taped: dict[str, GlobalVar] = {}
        self.untaped: list[str] = []
        """The globals that taped code calls, and that have yet to be taped themselves."""

    def fresh_name(self, hint: str) -> str:
        name = next(name for n in count() if (name := f"{hint}_{n}" if n else hint) not in self._names)
        self._names.add(name)
        return name

    def name_taped(self, name: str) -> GlobalVar:
        if name not in self._taped:
            self._taped[name] = GlobalVar(self.fresh_name(f"{name}_taped"))
            self.untaped.append(name)
        return self._taped[name]

    def type(self, ty: Type) -> Type:
        match ty:
            case TensorType():
                return TupleType([ty, RefType(ty)]) if holds_floats(ty) else ty
            case FuncType(params, result, type_params):
                return FuncType([*map(self.type, params), TAPE], self.type(result), type_params)
            case TypeCall(header, args):
                return TypeCall(self._header(header), map(self.type, args))
            case GlobalTypeVar():
                return self._header(ty)
        return ty.map(self.type)

    def annotation(self, ty: Type) -> Type | None:
        return None if ty.has_holes else self.type(ty)

    def constructor(self, original: Constructor) -> Constructor:
        twin = self._header(original.belong_to)
        if twin is original.belong_to:
            return original
        self._define_twins()
        names = [each.name_hint for each in self.module[original.belong_to].constructors]
        return self.added[twin].constructors[names.index(original.name_hint)]

    def pattern(self, pattern: Pattern, variable: Callable[[Var], Var]) -> Pattern:
        if isinstance(pattern, PatternConstructor):
            pattern = replace(pattern, constructor=self.constructor(pattern.constructor))
        if isinstance(pattern, PatternConstructor | PatternTuple):
            return replace(pattern, patterns=tuple(self.pattern(part, variable) for part in pattern.patterns))
        return replace(pattern, var=variable(pattern.var)) if isinstance(pattern, PatternVar) else pattern

    def _parts(self, ty: Type) -> list[Type]:
        if isinstance(ty, GlobalTypeVar):
            return [field for each in self.module[ty].constructors for field in each.inputs]
        return [ty.func, *ty.args] if isinstance(ty, TypeCall) else list(ty.parts)

    def _header(self, header: GlobalTypeVar) -> GlobalTypeVar:
        if header not in self._headers:
            self._headers[header] = header
            parts: list[Type] = reachable([header], self._parts)
            if any(isinstance(part, FuncType) or (not part.parts and holds_floats(part)) for part in parts):
                self._headers[header] = GlobalTypeVar(self.fresh_name(f"{header.name_hint}_dual"))
                self._undefined.append(header)
        return self._headers[header]

    def _define_twins(self) -> None:
        while self._undefined:
            data = self.module[self._undefined.pop()]
            twin = self._headers[data.header]
            constructors = [
                Constructor(self.fresh_name(f"{each.name_hint}_dual"), map(self.type, each.inputs), twin)
                for each in data.constructors
            ]
            self.added[twin] = TypeData(twin, data.type_vars, constructors)

    def convert_value(self, value: Expr, ty: Type, how: DualConversion) -> Expr:
        """`value` rebuilt by `how`. `ty` is its type in the original program."""
        if isinstance(ty, TensorType):
            return how.of_floats(value) if holds_floats(ty) else how.of_others(value)
        if isinstance(ty, TupleType):
            return Tuple([self.convert_value(project(value, n), field, how) for n, field in enumerate(ty.fields)])
        if isinstance(ty, GlobalTypeVar):
            ty = ty()
        if not isinstance(ty, TypeCall):
            raise RelayError(f"a data type that it takes or returns holds {ty}")
        if not self.module[ty.func].constructors:
            return value
        if (how, ty) not in self._converters:
            self._converters[how, ty] = GlobalVar(self.fresh_name(f"{ty.func.name_hint}_{how.name}"))
            self._unwritten.append((how, ty))
        return self._converters[how, ty](value)

    def _converter(self, how: DualConversion, ty: TypeCall) -> Function:
        def given(original: Type) -> Type:
            return original if how.makes_duals else self.type(original)

        data, clauses = self.module[ty.func], []
        for original in data.constructors:
            twin = self.constructor(original)
            matched, built = (original, twin) if how.makes_duals else (twin, original)
            types = [substitute(field, dict(zip(data.type_vars, ty.args))) for field in original.inputs]
            fields = [Var("field", given(field)) for field in types]
            rebuilt = built(*(self.convert_value(*pair, how) for pair in zip(fields, types)))
            clauses.append(Clause(PatternConstructor(matched, tuple(map(PatternVar, fields))), rebuilt))
        value = Var("value", given(ty))
        return Function([value], Match(value, clauses), self.type(ty) if how.makes_duals else ty)

    def finish(self) -> None:
        """Writes the definitions that have only been named."""
        while self._unwritten:
            key = self._unwritten.pop()
            self.added[self._converters[key]] = self._converter(*key)
        self._define_twins()
