"""Building `let` and `if` in the order in which they are read."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from relay import expr
from relay.ir.build import with_lets
from relay.ir.errors import require, require_value
from relay.ir.nodes import Expr, If, Var
from relay.ir.types import IncompleteType, Type


@dataclass
class _Block:
    bindings: list[tuple[Var, Expr]] = field(default_factory=list)
    result: Expr | None = None
    open_if: tuple[Expr, Expr] | None = None
    """The condition and first branch of an `if` that waits for its `else`."""

    def require_open(self) -> None:
        require(self.result is None and self.open_if is None, "this scope already has its result")

    def finish(self) -> Expr:
        require(self.open_if is None, "if_scope must be followed by else_scope")
        return with_lets(self.bindings, require_value(self.result, "a scope must be given its result with ret()"))


class ScopeBuilder:
    """Collects bindings with `let`, then a result with `ret`, or with `if_scope` and `else_scope`; `get` gives it."""

    def __init__(self) -> None:
        self._blocks = [_Block()]

    def let(self, var: Var | str | tuple[str, Type], value: Expr) -> Var:
        """Binds `value` to a variable, or to a new one given by name or by name and type."""
        variable = var if isinstance(var, Var) else expr.var(var) if isinstance(var, str) else expr.var(*var)
        self._blocks[-1].bindings.append((variable, value))
        return variable

    def ret(self, value: Expr) -> None:
        self._blocks[-1].require_open()
        self._blocks[-1].result = value

    @contextmanager
    def if_scope(self, cond: Expr) -> Iterator[None]:
        outer = self._blocks[-1]
        outer.require_open()
        with self._branch() as branch:
            yield
        outer.open_if = cond, branch.finish()

    @contextmanager
    def else_scope(self) -> Iterator[None]:
        outer = self._blocks[-1]
        cond, first = require_value(outer.open_if, "else_scope must follow if_scope")
        with self._branch() as branch:
            yield
        outer.result, outer.open_if = If(cond, first, branch.finish()), None

    @contextmanager
    def _branch(self) -> Iterator[_Block]:
        self._blocks.append(_Block())
        try:
            yield self._blocks[-1]
        finally:
            self._blocks.pop()

    def type_of(self, expr: Expr) -> Type | None:
        """A variable's annotation, or a hole that inference fills with the type of `expr`."""
        if isinstance(expr, Var):
            return expr.type_annotation
        return self.let(("unify", IncompleteType()), expr).type_annotation

    def get(self) -> Expr:
        require(len(self._blocks) == 1, "get() cannot be called within if_scope or else_scope")
        return self._blocks[0].finish()
