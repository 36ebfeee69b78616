"""The dataflow pattern language, under TVM's names."""

# TVM's module has no `__all__`, so scripts get these from `import *` too.
from typing import Callable, Dict, List, Optional  # noqa: F401, UP035

from relay.base import astext as astext
from relay.base import pretty_print as pretty_print
from relay.container import make_node as make_node
from relay.ir.dataflow.builders import dominates as dominates
from relay.ir.dataflow.builders import has_attr as has_attr
from relay.ir.dataflow.builders import has_dtype as has_dtype
from relay.ir.dataflow.builders import has_shape as has_shape
from relay.ir.dataflow.builders import has_type as has_type
from relay.ir.dataflow.builders import is_constant as is_constant
from relay.ir.dataflow.builders import is_expr as is_expr
from relay.ir.dataflow.builders import is_if as is_if
from relay.ir.dataflow.builders import is_let as is_let
from relay.ir.dataflow.builders import is_op as is_op
from relay.ir.dataflow.builders import is_tuple as is_tuple
from relay.ir.dataflow.builders import is_tuple_get_item as is_tuple_get_item
from relay.ir.dataflow.builders import is_var as is_var
from relay.ir.dataflow.builders import wildcard as wildcard
from relay.ir.dataflow.explanation import Mismatch as Mismatch
from relay.ir.dataflow.explanation import why_not as why_not
from relay.ir.dataflow.matcher import match as match
from relay.ir.dataflow.partitioning import partition as partition
from relay.ir.dataflow.patterns import AltPattern as AltPattern
from relay.ir.dataflow.patterns import AttrPattern as AttrPattern
from relay.ir.dataflow.patterns import CallPattern as CallPattern
from relay.ir.dataflow.patterns import ConstantPattern as ConstantPattern
from relay.ir.dataflow.patterns import DataTypePattern as DataTypePattern
from relay.ir.dataflow.patterns import DFPattern as DFPattern
from relay.ir.dataflow.patterns import DominatorPattern as DominatorPattern
from relay.ir.dataflow.patterns import ExprPattern as ExprPattern
from relay.ir.dataflow.patterns import FunctionPattern as FunctionPattern
from relay.ir.dataflow.patterns import IfPattern as IfPattern
from relay.ir.dataflow.patterns import LetPattern as LetPattern
from relay.ir.dataflow.patterns import ShapePattern as ShapePattern
from relay.ir.dataflow.patterns import TupleGetItemPattern as TupleGetItemPattern
from relay.ir.dataflow.patterns import TuplePattern as TuplePattern
from relay.ir.dataflow.patterns import TypePattern as TypePattern
from relay.ir.dataflow.patterns import VarPattern as VarPattern
from relay.ir.dataflow.patterns import WildcardPattern as WildcardPattern
from relay.ir.dataflow.rewriting import DFPatternCallback as DFPatternCallback
from relay.ir.dataflow.rewriting import rewrite as rewrite
from relay.ir.nodes import Expr as Expr
from relay.ir.op import Op

get = Op.get
