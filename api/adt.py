"""Data types and patterns, under the names that TVM's `relay.adt` gives them."""

from relay.ir.module import TypeData as TypeData
from relay.ir.nodes import Constructor as Constructor
from relay.ir.nodes import Match as Match
from relay.ir.patterns import Clause as Clause
from relay.ir.patterns import Pattern as Pattern
from relay.ir.patterns import PatternConstructor as PatternConstructor
from relay.ir.patterns import PatternTuple as PatternTuple
from relay.ir.patterns import PatternVar as PatternVar
from relay.ir.patterns import PatternWildcard as PatternWildcard
