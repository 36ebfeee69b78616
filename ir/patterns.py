"""The patterns of `match`. Their depth is limited like that of types, so functions over them may recurse."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from relay.ir.limits import limits
from relay.ir.nodes import Constructor, Expr, Var
from relay.ir.source import Span


@dataclass(frozen=True, slots=True, eq=False)
class Pattern:
    span: Span | None = field(default=None, kw_only=True, repr=False)
    depth: int = field(default=1, init=False, repr=False)

    def variables(self) -> list[Var]:
        """The variables that the pattern binds, from left to right."""
        if isinstance(self, PatternConstructor | PatternTuple):
            return [var for part in self.patterns for var in part.variables()]
        return [self.var] if isinstance(self, PatternVar) else []

    def rebind(self, variables: Iterator[Var]) -> Pattern:
        """This pattern, binding the next of `variables` in place of its own."""
        if isinstance(self, PatternConstructor | PatternTuple):
            return replace(self, patterns=tuple(part.rebind(variables) for part in self.patterns))
        return replace(self, var=next(variables)) if isinstance(self, PatternVar) else self

    def _hold(self, patterns: Iterable[Pattern] | None) -> None:
        patterns = tuple(patterns or ())
        object.__setattr__(self, "patterns", patterns)
        object.__setattr__(self, "depth", 1 + max((part.depth for part in patterns), default=0))
        limits.check("type_depth", self.depth, "the nesting of this pattern")


@dataclass(frozen=True, slots=True, eq=False)
class PatternWildcard(Pattern):
    pass


@dataclass(frozen=True, slots=True, eq=False)
class PatternVar(Pattern):
    var: Var


@dataclass(frozen=True, slots=True, eq=False)
class PatternConstructor(Pattern):
    constructor: Constructor
    patterns: tuple[Pattern, ...] = ()

    def __post_init__(self) -> None:
        self._hold(self.patterns)


@dataclass(frozen=True, slots=True, eq=False)
class PatternTuple(Pattern):
    patterns: tuple[Pattern, ...] = ()

    def __post_init__(self) -> None:
        self._hold(self.patterns)


@dataclass(frozen=True, slots=True, eq=False)
class Clause:
    """`lhs => rhs`"""

    lhs: Pattern
    rhs: Expr

    def with_parts(self, parts: Iterator[Any]) -> Clause:
        """This clause, with its variables and then its result taken from `parts`."""
        return Clause(self.lhs.rebind(parts), next(parts))
