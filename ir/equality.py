"""Structural equality and hash, both from one canonical form: a list of records, one for each node."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from hashlib import blake2b
from itertools import zip_longest
from typing import NamedTuple, TypeAlias

from relay.ir.attrs import Attrs, walk_mentions
from relay.ir.dims import DimExpr, SizeVar
from relay.ir.module import IRModule, TypeData
from relay.ir.nodes import (
    Call,
    Constant,
    Constructor,
    Expr,
    Function,
    GlobalVar,
    Let,
    Match,
    OmittedConstant,
    TupleGetItem,
    Var,
)
from relay.ir.op import Op, UnknownOp
from relay.ir.patterns import Pattern, PatternConstructor, PatternTuple
from relay.ir.support.memory import pause_collector
from relay.ir.traversal import post_order, reachable
from relay.ir.types import FuncType, GlobalTypeVar, TensorType, Type, TypeCall, TypeVar
from relay.ir.variables import bound_by, free_among

Comparable: TypeAlias = IRModule | Expr | Type | TypeData | Attrs
_NO_DEVICE = Attrs(device=None).key


class Difference(NamedTuple):
    """The first place where two programs differ. A side is None where that program has nothing."""

    definition: str | None
    """The name of the module's function (with its `@`) or data type."""
    left: Expr | Type | TypeData | Attrs | None
    right: Expr | Type | TypeData | Attrs | None


def structural_equal(lhs: Comparable, rhs: Comparable, map_free_vars: bool = False) -> bool:
    """Whether two programs are the same but for the names of bound variables, spans and inferred types.

    Sharing counts, except that of constants and projections. Unless `map_free_vars`, free variables must be the same
    objects, and so must the type variables and named dimensions that no function, `let` or pattern introduces.
    """
    return isinstance(lhs, IRModule) == isinstance(rhs, IRModule) and not find_first_difference(lhs, rhs, map_free_vars)


@pause_collector()
def structural_hash(node: Comparable, map_free_vars: bool = False) -> int:
    """A 64-bit number that is the same for structurally equal programs, in every process."""
    digest = blake2b(digest_size=8)
    for name, definition in sorted(_definitions(node).items()):
        digest.update(ascii((name, [record for record, _ in _Canonical(True).records(definition)])).encode())
    return int.from_bytes(digest.digest())


@pause_collector()
def find_first_difference(lhs: Comparable, rhs: Comparable, map_free_vars: bool = False) -> Difference | None:
    left, right = _definitions(lhs), _definitions(rhs)
    for name in sorted(left.keys() | right.keys()):
        if name not in left or name not in right:
            return Difference(name, left.get(name), right.get(name))
        sides = (_Canonical(map_free_vars, is_definition=bool(name)).records(side[name]) for side in (left, right))
        for (left_record, left_node), (right_record, right_node) in zip_longest(*sides, fillvalue=(None, None)):
            if left_record != right_record:
                return Difference(name or None, left_node, right_node)
    return None


def _definitions(program: Comparable) -> dict[str, Expr | Type | TypeData | Attrs]:
    if not isinstance(program, IRModule):
        return {"": program}
    functions = {f"@{var.name_hint}": function for var, function in program.functions.items()}
    return {**functions, **{header.name_hint: data for header, data in program.type_definitions.items()}}


class _Canonical:
    """Numbers the nodes, types and symbols of one definition in the order in which they are met."""

    def __init__(self, map_free_vars: bool, *, is_definition: bool = False) -> None:
        self.map_free_vars = map_free_vars
        self.maps_symbols = map_free_vars or is_definition
        """A module's definition owns all its symbols, as its text does."""
        self.order: list[Expr] = []
        self.symbols: dict[object, int] = {}
        self.types: dict[int, tuple[Type, object]] = {}

    def records(self, root: object) -> Iterator[tuple[object, Expr | Type | TypeData | Attrs]]:
        if isinstance(root, Expr):
            yield from self.expression(root)
        elif isinstance(root, TypeData):
            self.maps_symbols = True
            constructors = tuple((each.name_hint, *map(self.type, each.inputs)) for each in root.constructors)
            yield (root.header.name_hint, constructors, *map(self.type, root.type_vars)), root
        elif isinstance(root, list | tuple):
            yield len(root), root  # type: ignore[misc]
            for element in root:
                yield from self.records(element)
        elif isinstance(root, Type):
            yield self.type(root), root
        else:
            yield self.value(root.key if isinstance(root, Attrs) else root), root  # type: ignore[misc]

    def expression(self, root: Expr) -> Iterator[tuple[object, Expr]]:
        order = self.order = post_order(root)
        free = set() if self.map_free_vars else set(free_among(order))
        numbers: dict[Expr, object] = {}
        projections: dict[object, int] = {}
        count = 0
        for node in order:
            children = tuple([numbers[child] for child in node.children])
            record = (type(node).__name__, node if node in free else self.payload(node), children)
            if not children and not isinstance(node, Var):
                numbers[node] = record  # A leaf is compared as part of its user, which has a place in the source.
            elif isinstance(node, TupleGetItem) and record in projections:
                numbers[node] = projections[record]
            else:
                numbers[node] = count
                if isinstance(node, TupleGetItem):
                    projections[record] = count
                count += 1
                yield record, node
        yield numbers[root], root

    @cached_property
    def bound_symbols(self) -> set[object]:
        """The type parameters of functions, and what the annotations of bound variables mention."""
        binders = [var.type_annotation for node in self.order for var in bound_by(node)]
        parameters = [each for node in self.order if isinstance(node, Function) for each in node.type_params]
        roots: list[object] = [*binders, *parameters]
        return set(reachable(roots, walk_mentions))

    def payload(self, node: Expr) -> object:
        """All that counts of a node, apart from its class and its children."""
        match node:
            case Call():
                return self.value(node.attrs.key)
            case Let():
                return None
            case Var():
                device = node.virtual_device
                key = _NO_DEVICE if device is None else self.value(Attrs(device=device).key)
                return self.type(node.type_annotation), key
            case Constant():
                data = bytes(node.raw) if len(node.raw) <= 64 else blake2b(node.raw).digest()
                return self.type(node.known_type), data
            case UnknownOp():
                return node.name, self.type(node.result_type), node.missing_attrs
            case Op():
                return node.name
            case TupleGetItem():
                return node.index
            case Function():
                return self.type(node.ret_type), self.value(node.attrs.key), *map(self.type, node.type_params)
            case Match():
                return node.complete, *(_pattern(clause.lhs) for clause in node.clauses)
            case GlobalVar():
                return node.name_hint
            case Constructor():
                return node.belong_to.name_hint, node.name_hint
            case OmittedConstant():
                return node.reference, self.type(node.known_type)
        return None

    def type(self, ty: Type | None) -> object:
        if ty is None:
            return None
        if id(ty) not in self.types:
            form = self._type_form(ty)
            # A digest keeps the form of a type with much sharing as small as the type is.
            self.types[id(ty)] = ty, form if ty.size < 16 else blake2b(ascii(form).encode()).digest()
        return self.types[id(ty)][1]

    def _type_form(self, ty: Type) -> object:
        match ty:
            case TensorType(shape, dtype):
                return self.value(shape), dtype
            case TypeVar():
                return self.value(ty)
            case GlobalTypeVar():
                return (ty.name_hint,)
            case TypeCall(func, args):
                return func.name_hint, *map(self.type, args)
            case FuncType():
                # The parameters are bound here, whatever else the same objects may be the parameters of.
                bound = ty.instantiate(GlobalTypeVar(f"{ty.depth}.{n}") for n in range(len(ty.type_params)))
                return "->", len(ty.type_params), *map(self.type, bound.parts)
        return f"<{type(ty).__name__}>", *map(self.type, ty.parts)

    def value(self, value: object) -> object:
        if isinstance(value, tuple):
            return tuple([part if type(part) in (int, str) else self.value(part) for part in value])
        if isinstance(value, SizeVar | TypeVar):
            if not self.maps_symbols and value not in self.bound_symbols:
                return "<free>", id(value)
            return "<symbol>", self.symbols.setdefault(value, len(self.symbols))
        if isinstance(value, DimExpr):
            return value.type_key, self.value(value.operands)
        return self.payload(value) if isinstance(value, Constant) else value


def _pattern(pattern: Pattern) -> object:
    if isinstance(pattern, PatternConstructor):
        return pattern.constructor.name_hint, *map(_pattern, pattern.patterns)
    return ("()", *map(_pattern, pattern.patterns)) if isinstance(pattern, PatternTuple) else type(pattern).__name__
