"""Data types and patterns, under the names that TVM's `relay.adt` gives them."""

from relay.ir.module import TypeData
from relay.ir.nodes import Constructor, Match
from relay.ir.patterns import Clause, Pattern, PatternConstructor, PatternTuple, PatternVar, PatternWildcard

__all__ = [
    "Clause",
    "Constructor",
    "Match",
    "Pattern",
    "PatternConstructor",
    "PatternTuple",
    "PatternVar",
    "PatternWildcard",
    "TypeData",
]
