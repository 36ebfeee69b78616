"""The dataflow pattern language, under TVM's names."""

from typing import Callable, Dict, List, Optional  # noqa: UP035

from relay.base import astext, pretty_print
from relay.container import make_node
from relay.ir.dataflow.builders import (
    dominates,
    has_attr,
    has_dtype,
    has_shape,
    has_type,
    is_constant,
    is_expr,
    is_if,
    is_let,
    is_op,
    is_tuple,
    is_tuple_get_item,
    is_var,
    wildcard,
)
from relay.ir.dataflow.explanation import Mismatch, why_not
from relay.ir.dataflow.matcher import match
from relay.ir.dataflow.partitioning import partition
from relay.ir.dataflow.patterns import (
    AltPattern,
    AttrPattern,
    CallPattern,
    ConstantPattern,
    DataTypePattern,
    DFPattern,
    DominatorPattern,
    ExprPattern,
    FunctionPattern,
    IfPattern,
    LetPattern,
    ShapePattern,
    TupleGetItemPattern,
    TuplePattern,
    TypePattern,
    VarPattern,
    WildcardPattern,
)
from relay.ir.dataflow.rewriting import DFPatternCallback, rewrite
from relay.ir.nodes import Expr
from relay.ir.op import Op

get = Op.get

__all__ = [
    "AltPattern",
    "AttrPattern",
    "CallPattern",
    "ConstantPattern",
    "DFPattern",
    "DFPatternCallback",
    "DataTypePattern",
    "DominatorPattern",
    "ExprPattern",
    "FunctionPattern",
    "IfPattern",
    "LetPattern",
    "Mismatch",
    "ShapePattern",
    "TupleGetItemPattern",
    "TuplePattern",
    "TypePattern",
    "VarPattern",
    "WildcardPattern",
    "dominates",
    "has_attr",
    "has_dtype",
    "has_shape",
    "has_type",
    "is_constant",
    "is_expr",
    "is_if",
    "is_let",
    "is_op",
    "is_tuple",
    "is_tuple_get_item",
    "is_var",
    "match",
    "partition",
    "rewrite",
    "why_not",
    "wildcard",
]
# TVM's module has no `__all__`, so scripts get these from `import *` too.
__all__ += ["Callable", "Dict", "Expr", "List", "Optional", "astext", "get", "make_node", "pretty_print"]
