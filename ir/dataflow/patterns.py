"""The kinds of pattern. Each says what its parts must match at a node; `Matcher` does the searching."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cached_property
from reprlib import recursive_repr
from typing import TYPE_CHECKING, Any, TypeAlias

from relay.ir import dtypes, hooks
from relay.ir.attrs import Attrs, freeze
from relay.ir.dims import Dim
from relay.ir.equality import structural_equal
from relay.ir.errors import RelayError, require
from relay.ir.nodes import Call, Constant, Expr, Function, If, Let, Tuple, TupleGetItem, Var
from relay.ir.op import Op, op_name
from relay.ir.types import TensorType, Type

if TYPE_CHECKING:
    from relay.ir.dataflow.explanation import Mismatch
    from relay.ir.dataflow.graph import MatchContext

Way: TypeAlias = Sequence[tuple["DFPattern", Expr]]
"""Patterns, each with the node that it must match."""


class DFPattern:
    """A description of expressions. An object that occurs twice in a pattern stands for the same node both times."""

    parts: tuple[DFPattern, ...] = ()

    def ways(self, node: Expr) -> Sequence[Way]:
        """The ways in which it could match `node`, in the order in which they are tried."""
        raise NotImplementedError

    def match(self, expr: Expr) -> bool:
        return hooks.match_pattern(self, expr)

    def why_not(self, expr: Expr, within: Expr | None = None) -> Mismatch | None:
        return hooks.explain_mismatch(self, expr, within)

    def partition(
        self, expr: Expr, attrs: Mapping[str, Any] | None = None, check: Callable[[Expr], object] | None = None
    ) -> Expr:
        return hooks.partition_matches(self, expr, attrs, check)

    def has_attr(self, attrs: Mapping[str, Any]) -> AttrPattern:
        return AttrPattern(self, attrs)

    def has_type(self, ttype: Type) -> TypePattern:
        return TypePattern(self, ttype)

    def has_dtype(self, dtype: str) -> DataTypePattern:
        return DataTypePattern(self, dtype)

    def has_shape(self, shape: Iterable[Dim]) -> ShapePattern:
        return ShapePattern(self, shape)

    def dominates(self, parent: DFPattern, path: DFPattern | None = None) -> DominatorPattern:
        return DominatorPattern(parent, WildcardPattern() if path is None else path, self)

    def optional(self, option_constructor: Callable[[DFPattern], DFPattern]) -> AltPattern:
        """This pattern, or the larger one that `option_constructor` builds on it."""
        return self | option_constructor(self)

    def __call__(self, *args: DFPattern | None) -> CallPattern:
        """A call of this. The one argument None stands for any arguments."""
        return CallPattern(self, None if args == (None,) else _patterns(*args))

    def __or__(self, other: DFPattern) -> AltPattern:
        return AltPattern(self, other)

    def __add__(self, other: DFPattern) -> CallPattern:
        return ExprPattern(Op.get("add"))(self, other)

    def __sub__(self, other: DFPattern) -> CallPattern:
        return ExprPattern(Op.get("subtract"))(self, other)

    def __mul__(self, other: DFPattern) -> CallPattern:
        return ExprPattern(Op.get("multiply"))(self, other)

    def __truediv__(self, other: DFPattern) -> CallPattern:
        return ExprPattern(Op.get("divide"))(self, other)

    def same_as(self, other: object) -> bool:
        return self is other

    def astext(self, show_meta_data: bool = True) -> str:
        return repr(self)


def _patterns(*parts: Any) -> tuple[DFPattern, ...]:
    for part in parts:
        if not isinstance(part, DFPattern):
            hint = "; is_expr makes one of an expression" if isinstance(part, Expr) else ""
            raise RelayError(f"a pattern is made of patterns, not of a {type(part).__name__}{hint}")
    return parts


def _pair_up(patterns: Sequence[DFPattern] | None, nodes: Sequence[Expr]) -> list[Way]:
    """The one way to match a list, if there is one. None matches any list."""
    return [()] if patterns is None else [tuple(zip(patterns, nodes))] if len(patterns) == len(nodes) else []


class WildcardPattern(DFPattern):
    """Anything, until it is redirected."""

    def redirect_to(self, pat: DFPattern) -> None:
        """Makes it stand for `pat`, which may contain it: so a pattern can describe a chain of any length."""
        self.parts = _patterns(pat)

    def ways(self, node: Expr) -> Sequence[Way]:
        return [[(part, node) for part in self.parts]]

    @recursive_repr()
    def __repr__(self) -> str:
        return repr(self.parts[0]) if self.parts else "wildcard()"


class ExprPattern(DFPattern):
    """What is structurally equal to `expr`."""

    def __init__(self, expr: Expr) -> None:
        require(isinstance(expr, Expr), f"is_expr takes an expression, not a {type(expr).__name__}")
        self.expr = expr

    def ways(self, node: Expr) -> Sequence[Way]:
        expr = self.expr
        could_be = type(node) is type(expr) and type(node) is not Op and op_name(node) == op_name(expr)
        if could_be and isinstance(node, Constant):
            could_be = node.known_type == expr.known_type  # Which spares hashing every weight.
        return [()] if node is expr or (could_be and structural_equal(expr, node)) else []

    def __repr__(self) -> str:
        return f"is_op({self.expr.name!r})" if isinstance(self.expr, Op) else f"is_expr({self.expr!r})"


class VarPattern(DFPattern):
    """A variable, of the name `name_hint` if that is given."""

    def __init__(self, name_hint: str = "") -> None:
        self.name = name_hint

    def ways(self, node: Expr) -> Sequence[Way]:
        return [()] if isinstance(node, Var) and self.name in ("", node.name_hint) else []

    def __repr__(self) -> str:
        return f"is_var({self.name!r})" if self.name else "is_var()"


class ConstantPattern(DFPattern):
    def ways(self, node: Expr) -> Sequence[Way]:
        return [()] if isinstance(node, Constant) else []

    def __repr__(self) -> str:
        return "is_constant()"


class CallPattern(DFPattern):
    """`add` and `multiply` match with their operands either way round, and `a * b / c` matches `a * (b / c)`."""

    def __init__(self, op: DFPattern, args: Iterable[DFPattern] | None) -> None:
        self.op, self.args = op, None if args is None else list(args)
        self.parts = _patterns(op, *self.args or ())
        self.operator = op.expr.name if isinstance(op, ExprPattern) and isinstance(op.expr, Op) else None

    def ways(self, node: Expr) -> Sequence[Way]:
        if not isinstance(node, Call):
            return []
        if self.operator and not (isinstance(node.op, Op) and node.op.name == self.operator):
            return [[(other, node)] for other in self._regrouped if _may_regroup(node, other.operator, self.operator)]
        ways = _pair_up(self.args, node.args)
        if self.args and self.operator in ("add", "multiply"):
            ways += _pair_up(self.args[::-1], node.args)
        return [((self.op, node.op), *way) for way in ways]

    @cached_property
    def _regrouped(self) -> list[CallPattern]:
        """The same quotient of a product, with the other operator outermost."""
        match self:
            case CallPattern(operator="divide", args=[CallPattern(operator="multiply", args=[a, b]) as product, c]):
                return [product.op(b, self.op(a, c)), product.op(a, self.op(b, c))]
            case CallPattern(operator="multiply", args=[left, right]):
                for quotient, b in (left, right), (right, left):
                    match quotient:
                        case CallPattern(operator="divide", args=[a, c]):
                            return [quotient.op(self.op(a, b), c)]
        return []

    def __repr__(self) -> str:
        callee = f"({self.op!r})" if isinstance(self.op, AltPattern) else repr(self.op)
        return f"{callee}({'None' if self.args is None else ', '.join(map(repr, self.args))})"


def _may_regroup(node: Call, outer: str | None, inner: str) -> bool:
    rounds_down = isinstance(node.known_type, TensorType) and not dtypes.is_float(node.known_type.dtype)
    return op_name(node) == outer and inner in map(op_name, node.args) and not rounds_down


class FunctionPattern(DFPattern):
    def __init__(self, params: Iterable[DFPattern] | None, body: DFPattern) -> None:
        self.params, self.body = None if params is None else list(params), body
        self.parts = _patterns(*self.params or (), body)

    def ways(self, node: Expr) -> Sequence[Way]:
        if not isinstance(node, Function):
            return []
        return [(*way, (self.body, node.body)) for way in _pair_up(self.params, node.params)]

    def __repr__(self) -> str:
        return f"FunctionPattern({self.params!r}, {self.body!r})"


class IfPattern(DFPattern):
    def __init__(self, cond: DFPattern, true_branch: DFPattern, false_branch: DFPattern) -> None:
        self.cond, self.true_branch, self.false_branch = self.parts = _patterns(cond, true_branch, false_branch)

    def ways(self, node: Expr) -> Sequence[Way]:
        return _pair_up(self.parts, node.children) if isinstance(node, If) else []

    def __repr__(self) -> str:
        return f"is_if{self.parts!r}"


class LetPattern(DFPattern):
    def __init__(self, var: DFPattern, value: DFPattern, body: DFPattern) -> None:
        self.var, self.value, self.body = self.parts = _patterns(var, value, body)

    def ways(self, node: Expr) -> Sequence[Way]:
        return _pair_up(self.parts, (node.var, node.value, node.body)) if isinstance(node, Let) else []

    def __repr__(self) -> str:
        return f"is_let{self.parts!r}"


class TuplePattern(DFPattern):
    """A tuple of `fields`, or with None any tuple."""

    def __init__(self, fields: Iterable[DFPattern] | None) -> None:
        self.fields = None if fields is None else list(fields)
        self.parts = _patterns(*self.fields or ())

    def ways(self, node: Expr) -> Sequence[Way]:
        return _pair_up(self.fields, node.fields) if isinstance(node, Tuple) else []

    def __getitem__(self, index: int) -> DFPattern:
        return self.parts[index]

    def __len__(self) -> int:
        return len(self.parts)

    def __repr__(self) -> str:
        return f"is_tuple({self.fields!r})"


class TupleGetItemPattern(DFPattern):
    """The field `index` of a tuple, or with None any field."""

    def __init__(self, tuple_value: DFPattern, index: int | None = None) -> None:
        self.parts = _patterns(tuple_value)
        self.tuple, self.index = tuple_value, -1 if index is None else index

    def ways(self, node: Expr) -> Sequence[Way]:
        is_field = isinstance(node, TupleGetItem) and self.index in (-1, node.index)
        return _pair_up(self.parts, node.children) if is_field else []

    def __repr__(self) -> str:
        return f"is_tuple_get_item({self.tuple!r}, {None if self.index == -1 else self.index})"


class AltPattern(DFPattern):
    """`left`, or failing that `right`."""

    def __init__(self, left: DFPattern, right: DFPattern) -> None:
        self.left, self.right = self.parts = _patterns(left, right)

    def ways(self, node: Expr) -> Sequence[Way]:
        return [[(self.left, node)], [(self.right, node)]]

    def __repr__(self) -> str:
        return f"{self.left!r} | {self.right!r}"


class DominatorPattern(DFPattern):
    """A `child` computed from one `parent` through any number of `path` nodes, whose values go nowhere else."""

    def __init__(self, parent: DFPattern, path: DFPattern, child: DFPattern) -> None:
        self.parent, self.path, self.child = self.parts = _patterns(parent, path, child)

    def ways(self, node: Expr) -> Sequence[Way]:
        return [[(self.child, node)]]

    def __repr__(self) -> str:
        return f"dominates{self.parts!r}"


class Constraint(DFPattern):
    """A pattern, with a condition on the node that it matches."""

    def __init__(self, pattern: DFPattern, method: str, wanted: object) -> None:
        self.parts = _patterns(pattern)
        self.pattern, self._suffix = pattern, (method, wanted)

    def ways(self, node: Expr) -> Sequence[Way]:
        return [[(self.pattern, node)]]

    def objection(self, node: Expr, graph: MatchContext) -> str | None:
        """How `node` breaks the condition, if it does."""
        raise NotImplementedError

    def __repr__(self) -> str:
        inner = f"({self.pattern!r})" if isinstance(self.pattern, AltPattern) else repr(self.pattern)
        return "{}.{}({!r})".format(inner, *self._suffix)


class AttrPattern(Constraint):
    """The attributes are those of a call or a function, or those that `Op.get_attr` gives."""

    def __init__(self, pattern: DFPattern, attrs: Mapping[str, Any]) -> None:
        self.attrs: Attrs = freeze(dict(attrs))
        super().__init__(pattern, "has_attr", self.attrs)

    def objection(self, node: Expr, graph: MatchContext) -> str | None:
        if not isinstance(node, Op | Call | Function):
            return "has no attributes"
        for name, wanted in self.attrs.items():
            if not (node.has_attr(name) if isinstance(node, Op) else name in node.attrs):
                return f"has no attribute {name}"
            actual = freeze(node.get_attr(name)) if isinstance(node, Op) else node.attrs[name]
            if actual != wanted:
                return f"has {name}={actual!r}, not {wanted!r}"
        return None


class TypePattern(Constraint):
    def __init__(self, pattern: DFPattern, ttype: Type) -> None:
        require(isinstance(ttype, Type), f"has_type takes a type, not a {type(ttype).__name__}")
        self.type = ttype
        super().__init__(pattern, "has_type", ttype)

    def objection(self, node: Expr, graph: MatchContext) -> str | None:
        actual = graph.type_of(node)
        is_same = actual is self.type or (actual is not None and structural_equal(actual, self.type))
        return None if is_same else f"is {actual}, not {self.type}"


class DataTypePattern(Constraint):
    def __init__(self, pattern: DFPattern, dtype: str) -> None:
        self.dtype = dtypes.canonical(dtype)
        super().__init__(pattern, "has_dtype", self.dtype)

    def objection(self, node: Expr, graph: MatchContext) -> str | None:
        actual = graph.type_of(node)
        is_same = isinstance(actual, TensorType) and actual.dtype == self.dtype
        return None if is_same else f"is {actual}, not a tensor of {self.dtype}"


class ShapePattern(Constraint):
    def __init__(self, pattern: DFPattern, shape: Iterable[Dim]) -> None:
        self.shape = TensorType(shape).shape
        super().__init__(pattern, "has_shape", self.shape)

    def objection(self, node: Expr, graph: MatchContext) -> str | None:
        actual = graph.type_of(node)
        is_same = isinstance(actual, TensorType) and actual.shape == self.shape
        return None if is_same else f"is {actual}, not a tensor of shape {self.shape}"
