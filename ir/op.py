"""The operator table.

An operator is declared by one function. Its positional parameters are the inputs, its keyword-only parameters are the
attributes with their defaults, its body is the type rule and its docstring is its entry in the reference:

    @operator("nn.bias_add", Fusion.BROADCAST, decides=_bias_for)
    def bias_add(data: TensorType, bias: TensorType, *, axis: int = 1) -> Type:
        "Adds a vector along `axis`."

An input is annotated `TensorType`, `NonZero`, `Tensors` (a tuple of tensors) or `Type` (anything). An attribute's
annotation says which values it takes (`relay.ir.attrs.kind_of`). Attributes that several operators have are a table,
which each of them `shares`. Given concrete shapes, the same rule is the run-time check.
"""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any, Generic, TypeVar

from relay.ir.attrs import NO_ATTRS, Attrs, MetaRef, freeze
from relay.ir.declaration import AttributeTable, Decision, Declaration, DynamicForm, Fusion, Precision, complete_attrs
from relay.ir.dims import Dim
from relay.ir.errors import RelayTypeError, require, suggest_name
from relay.ir.nodes import Call, Callee, Expr
from relay.ir.support.registry import Entry, Registry
from relay.ir.types import Type

Rule = TypeVar("Rule", bound=Callable[..., Type])

_DECLARED = {"TOpPattern": "fusion", "TOpIsStateful": "has_effect"}
"""TVM's names for fields of a `Declaration`."""


class Op(Callee):
    """An operator. One that is not in the table is an `UnknownOp`."""

    __slots__ = ("_attached", "declaration", "name")
    name: str
    declaration: Declaration | None
    _attached: dict[str, tuple[Any, int]]

    def __init__(self, name: str, declaration: Declaration | None) -> None:
        self._initialize((), None)
        self._set_fields(name=name, declaration=declaration, _attached={})

    @staticmethod
    def get(name: str) -> Op:
        if name not in operators():
            raise RelayTypeError(f"unknown operator {name}{suggest_name(name, operators())}")
        return operators()[name]

    @staticmethod
    def list_op_names() -> list[str]:
        return list(operators())

    @property
    def num_inputs(self) -> int:
        return len(self.declaration.inputs) if self.declaration else -1

    def get_attr(self, attr_name: str) -> Any:
        """What `set_attr` attached under that name, or else the declared fact that TVM calls so, or else None."""
        if attr_name in self._attached:
            return self._attached[attr_name][0]
        return getattr(self.declaration, _DECLARED[attr_name], None) if attr_name in _DECLARED else None

    def has_attr(self, attr_name: str) -> bool:
        return self.get_attr(attr_name) is not None

    def list_attr_names(self) -> list[str]:
        return [name for name in {**_DECLARED, **self._attached} if self.has_attr(name)]

    def set_attr(self, attr_name: str, value: Any, plevel: int = 10) -> None:
        """Attaches a fact or a hook for passes to read, unless one of that name has a higher `plevel`."""
        require(value is not None, f"{attr_name} of {self.name} cannot be set to None; use reset_attr")
        if plevel >= self._attached.get(attr_name, (None, plevel))[1]:
            self._attached[attr_name] = value, plevel

    def reset_attr(self, attr_name: str) -> None:
        self._attached.pop(attr_name, None)

    def complete(self, attrs: Mapping[str, Any]) -> Attrs:
        given = attrs if isinstance(attrs, Attrs) else freeze(dict(attrs))
        return complete_attrs(self.declaration, given) if self.declaration else given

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
        self._set_fields(result_type=result_type, missing_attrs=missing_attrs)

    @property
    def problem(self) -> str:
        if self.missing_attrs:
            return f"the attributes of {self.name} are {self.missing_attrs}, and the metadata section is left out"
        return f"unknown operator {self.name}{suggest_name(self.name, operators())}"

    def __reduce__(self) -> tuple[Any, ...]:
        return UnknownOp, (self.name, self.result_type, self.missing_attrs)


OPERATORS = Registry[Op]("an operator called", "relay.ir.ops")
_tables: list[OperatorTable[Any]] = []


class OperatorTable(Registry[Entry], Generic[Entry]):
    """Something for each of some operators, such as its kernel. It is forgotten if the operator is declared again."""

    def __init__(self, noun: str, package: str) -> None:
        super().__init__(noun, package)
        _tables.append(self)

    def add(self, name: str, entry: Entry) -> None:
        Op.get(name)
        super().add(name, entry)


def operator(
    name: str,
    fusion: Fusion = Fusion.OPAQUE,
    *,
    doc: str = "",
    shares: AttributeTable = NO_ATTRS,
    decides: Decision | None = None,
    has_effect: bool = False,
    reads_literals: bool = False,
    cannot_run: str = "",
    spatial_rank: int = 0,
    short_padding: bool = False,
    instead_of_none: Mapping[str, Any] = NO_ATTRS,
    twin: DynamicForm | None = None,
    macs: Callable[..., Dim] | None = None,
    precision: Precision | None = None,
    is_quantized: bool = False,
) -> Callable[[Rule], Rule]:
    """Declares an operator whose type rule is the decorated function. `Declaration` explains the other arguments.

    `doc` replaces the docstring where several operators share a rule.
    """
    facts: dict[str, Any] = dict(locals())

    def declare(rule: Rule) -> Rule:
        declaration = Declaration(rule=rule, **facts | dict[str, Any](doc=doc or rule.__doc__ or ""))
        op = OPERATORS.get(name) or Op(name, declaration)
        OPERATORS.add(name, op)
        if op.declaration is not declaration:
            # Programs hold the `Op`, so they follow the new declaration as a whole.
            op._set_fields(declaration=declaration, _attached={})
            for table in _tables:
                table.discard(name)
        return rule

    return declare


def register_op_attr(op_name: str, attr_key: str, value: Any = None, level: int = 10) -> Any:
    """`Op.set_attr` by the operator's name. Without a `value`, it decorates a function that is to be the value."""
    op = Op.get(op_name)

    def register(value: Entry) -> Entry:
        op.set_attr(attr_key, value, level)
        return value

    return register if value is None else register(value)


def operators() -> Mapping[str, Op]:
    """Every operator, by name."""
    return OPERATORS.entries


def op_name(expr: Expr) -> str | None:
    """The name of the declared operator that `expr` calls, if it calls one."""
    return expr.op.name if isinstance(expr, Call) and type(expr.op) is Op else None


def declaration_of(expr: Expr) -> Declaration | None:
    """The declaration of the operator that `expr` calls, if it calls a declared one."""
    return expr.op.declaration if isinstance(expr, Call) and isinstance(expr.op, Op) else None
