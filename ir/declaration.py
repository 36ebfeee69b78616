"""What is true of an operator, as `@operator` records it, and how its type rule is applied."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, IntEnum, auto
from functools import cached_property, lru_cache
from typing import Annotated, Any, NamedTuple, NoReturn, TypeAlias, get_type_hints

from relay.ir.attrs import NO_ATTRS, AttributeKind, Attrs, kind_of
from relay.ir.dims import Dim
from relay.ir.errors import SLIPS, RelayError, RelayInternalError, RelayTypeError, format_count, suggest_name
from relay.ir.nodes import Constant, Expr
from relay.ir.source import Span
from relay.ir.types import TensorType, TupleType, Type

Tensors: TypeAlias = tuple[TensorType, ...]
NonZero: TypeAlias = Annotated[TensorType, "non-zero"]
"""An input that is a stride, a scale or a size. A zero there makes no sense, so none is made up for it."""
NonZeros: TypeAlias = Annotated[Tensors, "non-zero"]
Decision: TypeAlias = Callable[..., Sequence[Type | None]]

AttributeTable: TypeAlias = Mapping[str, tuple[object, Any]]
"""The annotation and the default of each of some attributes, in TVM's order."""
REQUIRED = object()
ARITHMETIC_FAULTS = (ArithmeticError, IndexError, ValueError)
"""What a user's own operator may raise for a call that makes no sense, in place of a `RelayError`."""


class Fusion(IntEnum):
    """How an operator's result depends on its inputs, from the easiest to fuse to the hardest."""

    ELEMENTWISE = 0
    BROADCAST = 1
    INJECTIVE = 2
    REDUCTION = 3
    ANCHOR = 4
    OPAQUE = 8


class Precision(Enum):
    """What `ToMixedPrecision` does with an operator."""

    ALWAYS = auto()
    """It gains enough from a narrow float to pay for casts."""
    FOLLOW = auto()
    """It is safe in a narrow float, and uses one unless an input was just computed in a wide one."""
    NEVER = auto()
    """It keeps its dtypes."""


class DynamicForm(NamedTuple):
    """Says that an operator is the `dyn.` form of `static`, with some attributes of that as further inputs."""

    static: str
    moved: tuple[str, ...]
    """Those attributes, in the order of the inputs that they become."""
    dtypes: tuple[str, ...] = ()
    """For each, the dtype that a Python value takes as an input, if not its usual one."""
    left: Attrs = NO_ATTRS
    """What TVM leaves in those attributes, where it is not the default."""
    takes_constants: bool = False
    """Whether, as in TVM, even a constant there picks this form."""


class Attribute(NamedTuple):
    annotation: object
    kind: AttributeKind
    default: Any


@dataclass(eq=False, repr=False)
class Declaration:
    """The signature of the rule is read on first use, which keeps start-up short."""

    name: str
    rule: Callable[..., Type]
    fusion: Fusion
    doc: str
    shares: AttributeTable = NO_ATTRS
    """The attributes that come before the rule's own. The rule is given these too."""
    decides: Decision | None = None
    """`decides(first_input, **attrs)` gives the types of the other inputs, for when they have no annotation."""
    has_effect: bool = False
    """Passes never fold, merge or drop such a call."""
    reads_literals: bool = False
    """The rule gets a number in place of the type of a scalar whose value is known."""
    cannot_run: str = ""
    """The reason why the operator has no kernel."""
    spatial_rank: int = 0
    """The number of axes that it slides over or resizes. In Python, one integer stands for a list of that many."""
    short_padding: bool = False
    """Whether a call built in Python keeps one `padding` for both ends of an axis. Most have one for each end."""
    instead_of_none: Mapping[str, Any] = NO_ATTRS
    """What a call built in Python holds in attributes that are given as None."""
    twin: DynamicForm | None = None
    macs: Callable[..., Dim] | None = None
    """`macs(result, *inputs, **attrs)` counts a call's multiply-accumulates from its types."""
    precision: Precision | None = None
    """Without one, a built-in operator keeps its dtypes, and a user's does so with a warning."""
    is_quantized: bool = False
    """Whether it stands for arithmetic on quantized tensors, which toolchains match on and folding leaves."""

    @cached_property
    def inputs(self) -> dict[str, object]:
        """The annotation of each input, by name."""
        code, hints = self.rule.__code__, get_type_hints(self.rule)
        return {name: hints.get(name, TensorType) for name in code.co_varnames[: code.co_argcount]}

    @cached_property
    def nonzero_inputs(self) -> list[int]:
        """The positions of the inputs that are annotated `NonZero`, `NonZeros` or as a union with one."""
        hints = get_type_hints(self.rule, include_extras=True)
        options = [(hint := hints.get(name), *getattr(hint, "__args__", ())) for name in self.inputs]
        return [position for position, each in enumerate(options) if NonZero in each or NonZeros in each]

    @cached_property
    def attributes(self) -> dict[str, Attribute]:
        code, defaults = self.rule.__code__, self.rule.__kwdefaults__ or {}
        hints = get_type_hints(self.rule, include_extras=True)
        names = code.co_varnames[code.co_argcount : code.co_argcount + code.co_kwonlyargcount]
        own = {name: (hints.get(name, object), defaults.get(name, REQUIRED)) for name in names}
        table = {**self.shares, **own, **self.shares}
        return {name: Attribute(hint, kind_of(hint), default) for name, (hint, default) in table.items()}

    def result_type(self, inputs: Sequence[Type | float], attrs: Attrs) -> Type:
        """Applies the rule. Its errors name the operator, but have no place yet."""
        apply = _result_type.__wrapped__ if self.reads_literals else _result_type  # The cache takes 1 for 1.0.
        try:
            return apply(self, tuple(inputs), attrs)
        except (RelayError, *SLIPS) as error:
            self.raise_fault(error)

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
        except (RelayError, *SLIPS) as error:
            self.raise_fault(error)

    def raise_fault(
        self, error: Exception, kind: type[RelayError] = RelayTypeError, span: Span | None = None
    ) -> NoReturn:
        """Raises what the operator's rule, definition or kernel has raised, as the program's fault or as ours."""
        if isinstance(error, RelayInternalError):
            raise error.at(span)
        if not isinstance(error, RelayError) and self.rule.__module__.startswith("relay."):
            raise RelayInternalError.of(error, self.name, span) from error
        if not isinstance(error, (RelayError, *ARITHMETIC_FAULTS)):
            raise error  # Its traceback leads to the user's own code.
        raise kind(f"{self.name}: {str(error).removeprefix(f'{self.name}: ')}", span) from error

    def miscount(self, given: int) -> str:
        """What to say of a call that has `given` inputs, which is the wrong number."""
        return f"takes {format_count(len(self.inputs), 'input')} ({', '.join(self.inputs)}), but is given {given}"

    def check_attributes(self, attrs: Attrs) -> None:
        if problem := self.find_attribute_problem(attrs):
            raise RelayTypeError(f"{self.name}: {problem}")

    def find_attribute_problem(self, attrs: Attrs) -> str | None:
        for name, value in attrs.items():
            if name not in self.attributes:
                return f"there is no attribute {name}{suggest_name(name, self.attributes)}"
            kind = self.attributes[name].kind
            try:
                kind.convert(value)
            except ValueError:
                from relay.ir.text.values import ValuePrinter

                return f"{name} must be {kind.description}, not {ValuePrinter().show(value)}"
        return next((f"the attribute {name} must be given" for name in self.attributes if name not in attrs), None)


def _literal(arg: Expr, ty: Type) -> Type | float:
    return arg.item() if isinstance(arg, Constant) and not arg.known_type.shape else ty


@lru_cache(maxsize=4096)
def complete_attrs(declaration: Declaration, given: Attrs) -> Attrs:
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
        raise RelayError(declaration.miscount(len(inputs)))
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
