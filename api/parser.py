"""TVM's `relay.parser`."""

from relay.grammar.parser import fromtext, parse, parse_expr

__all__ = ["fromtext", "parse", "parse_expr"]
