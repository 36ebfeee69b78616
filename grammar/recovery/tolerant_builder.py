"""The builder for text that may have errors. It records them, and makes stand-ins for what could not be read."""

import re
from typing import Any

from relay.grammar.text.builder import Builder
from relay.grammar.text.context import Parts
from relay.grammar.text.tokens import Token
from relay.ir import nodes, patterns
from relay.ir.errors import RelayError
from relay.ir.inference.faults import Faults, Unreadable
from relay.ir.nodes import Expr, Var


class TolerantBuilder(Builder):
    def __init__(self, *args: Any) -> None:
        super().__init__(*args)
        self.faults = Faults()
        self.last_gap = -1
        """Where text was last passed over."""
        self.last_lost_parameter = -1
        self.nameless = 0
        """How many of this definition's variables were bound with no name that could be read."""
        self.bound: list[Expr] = []
        """The values of this definition's graph bindings."""

    def report(self, error: RelayError) -> None:
        self.faults.errors.append(error)

    def unknown_variable(self, token: Token) -> Expr:
        if self.nameless:
            self.nameless -= 1
        else:
            try:
                super().unknown_variable(token)
            except RelayError as error:
                self.report(error)
        return self.excuse(token)

    def excuse(self, token: Token) -> Expr:
        """Lets the rest of the definition use a variable that is not bound, and its fields."""
        stand_in = self.variables[re.sub(r"(?:\.\d+)+$", "", bare_name(token))] = Unreadable(self.span(token))
        return stand_in

    def unread(self, parts: Parts) -> Expr:
        return Unreadable(self.span(parts[0]))

    def unread_parameter(self, parts: Parts) -> Var:
        self.last_lost_parameter = parts[0].start
        return self.parameter([Var(parts[0].text, None, self.span(parts[0]))])

    def unread_clause(self, parts: Parts) -> patterns.Clause:
        return patterns.Clause(patterns.PatternWildcard(), self.unread(parts))

    def match(self, parts: Parts) -> Expr:
        match = super().match(parts)
        assert isinstance(match, nodes.Match)
        # An arm may be among what was lost.
        return match if self.last_gap < parts[0].start else nodes.Match(match.data, match.clauses, False, match.span)

    def graph_binding(self, parts: Parts) -> None:
        super().graph_binding(parts)
        self.bound.append(parts[2])

    def function(self, parts: Parts) -> Any:
        function, head = super().function(parts), parts[0]
        if isinstance(head, Token) or self.last_lost_parameter < head[0].start:
            return function
        self.last_lost_parameter = -1
        self.bound.append(function)
        return Unreadable(function.span)  # How many arguments it takes is not known.

    def global_function(self, parts: Parts) -> None:
        super().global_function(parts)
        if self.last_lost_parameter > parts[0].start:
            self.faults.broken.add(bare_name(parts[0]))
        self.faults.named[bare_name(parts[0])], self.bound, self.nameless = self.bound, [], 0

    def module(self, parts: Parts) -> Expr | None:
        self.faults.named["main"] += self.bound
        if self.faults.has_gaps:
            self.unclaimed.clear()  # Their calls may be lost.
        return super().module(parts)


def bare_name(token: Token) -> str:
    """As `name_of`, for any token, however ill formed."""
    return token.text.lstrip("%@").strip('"')
