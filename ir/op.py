"""The operator table.

An operator is declared by one function. Its positional parameters are the inputs, its keyword-only parameters are the
attributes with their defaults, its body is the type rule and its docstring is its entry in the reference:

    @operator("nn.bias_add", Fusion.BROADCAST, decides=_bias_for)
    def bias_add(data: TensorType, bias: TensorType, *, axis: int = 1) -> Type:
        "Adds a vector along `axis`."

An input is annotated `TensorType`, `Tensors` (a tuple of tensors) or `Type` (anything). An attribute's annotation says
which values it takes (`relay.ir.attrs.kind_of`). Given concrete shapes, the same rule is the run-time check.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from enum import IntEnum
from functools import cache, cached_property, lru_cache
from importlib import import_module
from typing import Any, NamedTuple, TypeAlias, TypeVar, get_type_hints

from relay.ir.attrs import Attrs, Kind, MetaRef, freeze, kind_of
from relay.ir.errors import RelayError, RelayTypeError, counted, suggestion
from relay.ir.nodes import Call, Callee, Constant, Expr
from relay.ir.types import TensorType, TupleType, Type

Tensors: TypeAlias = tuple[TensorType, ...]
Rule = TypeVar("Rule", bound=Callable[..., Type])
Decision: TypeAlias = Callable[..., Sequence[Type | None]]

REQUIRED = object()
ARITHMETIC_FAULTS = (ArithmeticError, IndexError, ValueError)
"""What Python and NumPy raise for sizes and indices that make no sense. Reported like a broken constraint."""


class Fusion(IntEnum):
    """How an operator's result depends on its inputs, from the easiest to fuse to the hardest."""

    ELEMENTWISE = 0
    BROADCAST = 1
    INJECTIVE = 2
    REDUCTION = 3
    ANCHOR = 4
    OPAQUE = 8


class Attribute(NamedTuple):
    annotation: object
    kind: Kind
    default: Any


class Op(Callee):
    """An operator. One that is not in the table is an `UnknownOp`."""

    __slots__ = ("declaration", "name")
    name: str
    declaration: Declaration | None

    def __init__(self, name: str, declaration: Declaration | None) -> None:
        self._initialize((), None)
        object.__setattr__(self, "name", name)
        object.__setattr__(self, "declaration", declaration)

    @staticmethod
    def get(name: str) -> Op:
        if name not in operators():
            raise RelayTypeError(f"unknown operator {name}{suggestion(name, operators())}")
        return operators()[name]

    def complete(self, attrs: Mapping[str, Any]) -> Attrs:
        given = attrs if isinstance(attrs, Attrs) else freeze(dict(attrs))
        return _complete(self.declaration, given) if self.declaration else given

    def __reduce__(self) -> tuple[Any, ...]:
        return Op.get, (self.name,)


class UnknownOp(Op):
    """A vendor's operator, or one whose attributes were in a metadata section that is left out.

    It stands for one call, and holds what the text says about it: the type in its comment, the missing attributes.
    """

    __slots__ = ("missing_attrs", "result_type")
    result_type: Type | None
    missing_attrs: MetaRef | None

    def __init__(self, name: str, result_type: Type | None = None, missing_attrs: MetaRef | None = None) -> None:
        super().__init__(name, None)
        object.__setattr__(self, "result_type", result_type)
        object.__setattr__(self, "missing_attrs", missing_attrs)

    @property
    def problem(self) -> str:
        if self.missing_attrs:
            return f"the attributes of {self.name} are {self.missing_attrs}, and the metadata section is left out"
        return f"unknown operator {self.name}{suggestion(self.name, operators())}"

    def __reduce__(self) -> tuple[Any, ...]:
        return UnknownOp, (self.name, self.result_type, self.missing_attrs)


class Declaration:
    """What `@operator` records. The signature is read on first use, which keeps start-up short."""

    def __init__(
        self,
        name: str,
        rule: Callable[..., Type],
        fusion: Fusion,
        doc: str,
        decides: Decision | None,
        has_effect: bool,
        reads_literals: bool,
        cannot_run: str,
    ) -> None:
        self.name, self.rule, self.fusion, self.doc = name, rule, fusion, doc
        self.decides, self.has_effect = decides, has_effect
        self.reads_literals, self.cannot_run = reads_literals, cannot_run

    @cached_property
    def inputs(self) -> dict[str, object]:
        """The annotation of each input, by name."""
        code, hints = self.rule.__code__, get_type_hints(self.rule)
        return {name: hints.get(name, TensorType) for name in code.co_varnames[: code.co_argcount]}

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        code, defaults = self.rule.__code__, self.rule.__kwdefaults__ or {}
        hints = get_type_hints(self.rule, include_extras=True)
        names = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        annotations = {name: hints.get(name, object) for name in names}
        return {
            name: Attribute(hint, kind_of(hint), defaults.get(name, REQUIRED)) for name, hint in annotations.items()
        }

    def result_type(self, inputs: Sequence[Type | float], attrs: Attrs) -> Type:
        """Applies the rule. Its errors name the operator, but have no place yet."""
        try:
            return _result_type(self, tuple(inputs), attrs)
        except (RelayError, *ARITHMETIC_FAULTS) as error:
            raise RelayTypeError(f"{self.name}: {error}") from error

    def call_type(self, args: Sequence[Expr], types: Sequence[Type], attrs: Attrs) -> Type:
        """The type of a call whose arguments `args` have `types`."""
        if not self.reads_literals:
            return self.result_type(types, attrs)
        return self.result_type([_literal(arg, ty) for arg, ty in zip(args, types)], attrs)

    def decided_inputs(self, first: Type, attrs: Attrs) -> Sequence[Type | None]:
        """The types that the inputs after the first must have, as far as the first and the attributes tell."""
        if self.decides is None or not isinstance(first, TensorType):
            return ()
        try:
            self.check_attributes(attrs)
            return self.decides(first, **attrs)
        except (RelayError, *ARITHMETIC_FAULTS) as error:
            raise RelayTypeError(f"{self.name}: {error}") from error

    def check_attributes(self, attrs: Attrs) -> None:
        for name, value in attrs.items():
            if name not in self.attributes:
                raise RelayError(f"there is no attribute {name}{suggestion(name, self.attributes)}")
            kind = self.attributes[name].kind
            try:
                kind.convert(value)
            except ValueError:
                from relay.ir.text.values import ValuePrinter

                raise RelayError(f"{name} must be {kind.description}, not {ValuePrinter().show(value)}") from None
        for name in self.attributes:
            if name not in attrs:
                raise RelayError(f"the attribute {name} must be given")


def _literal(arg: Expr, ty: Type) -> Type | float:
    return arg.item() if isinstance(arg, Constant) and not arg.known_type.shape else ty


@lru_cache(maxsize=4096)
def _complete(declaration: Declaration, given: Attrs) -> Attrs:
    """Adds defaults and puts values in their usual form. What is wrong stays as it is, for the checker to report."""
    attrs = {}
    for name, attribute in declaration.attributes.items():
        value = given.get(name, attribute.default)
        if value is not REQUIRED:
            try:
                attrs[name] = attribute.kind.convert(value)
            except ValueError:
                attrs[name] = value
    return Attrs(attrs | {name: value for name, value in given.items() if name not in attrs})


@lru_cache(maxsize=8192)
def _result_type(declaration: Declaration, inputs: tuple[Type | float, ...], attrs: Attrs) -> Type:
    expected = declaration.inputs
    if len(inputs) != len(expected):
        raise RelayError(f"takes {counted(len(expected), 'input')} ({', '.join(expected)}), but is given {len(inputs)}")
    declaration.check_attributes(attrs)
    return declaration.rule(*map(_input, expected, expected.values(), inputs), **attrs)


def _input(name: str, annotation: object, ty: Type | float) -> object:
    if annotation == Tensors:
        if not (isinstance(ty, TupleType) and all(isinstance(field, TensorType) for field in ty.fields)):
            raise RelayError(f"{name} must be a tuple of tensors, not {ty}")
        return ty.fields
    if annotation is not Type and isinstance(ty, Type) and not isinstance(ty, TensorType):
        raise RelayError(f"{name} must be a tensor, not {ty}")
    return ty


_table: dict[str, Op] = {}


def operator(
    name: str,
    fusion: Fusion = Fusion.OPAQUE,
    *,
    doc: str = "",
    decides: Decision | None = None,
    has_effect: bool = False,
    reads_literals: bool = False,
    cannot_run: str = "",
) -> Callable[[Rule], Rule]:
    """Declares an operator whose type rule is the decorated function.

    `doc` replaces the docstring where several operators share a rule. `decides(first_input, **attrs)` gives the types
    of the other inputs (None for one that it cannot tell), for when they have no annotation. Passes never fold, merge
    or drop a call that `has_effect`. A rule that `reads_literals` gets a number in place of the type of a scalar whose
    value is known. `cannot_run` is the reason why the operator has no kernel.
    """

    def declare(rule: Rule) -> Rule:
        if name in _table:
            raise RelayError(f"there is already an operator called {name}")
        summary = doc or rule.__doc__ or ""
        _table[name] = Op(
            name, Declaration(name, rule, fusion, summary, decides, has_effect, reads_literals, cannot_run)
        )
        return rule

    return declare


def import_submodules(package: str) -> None:
    """Runs the registrations in every module of `package`."""
    from pkgutil import iter_modules

    for module in iter_modules(import_module(package).__path__):
        import_module(f"{package}.{module.name}")


@cache
def operators() -> Mapping[str, Op]:
    """Every operator, by name."""
    import_submodules("relay.ir.ops")
    return _table


def op_name(expr: Expr) -> str | None:
    """The name of the declared operator that `expr` calls, if it calls one."""
    return expr.op.name if isinstance(expr, Call) and type(expr.op) is Op else None
