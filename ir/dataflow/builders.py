"""The functions with which patterns are written."""

from collections.abc import Iterable, Mapping
from typing import Any

from relay.ir.dataflow import patterns
from relay.ir.dataflow.patterns import DFPattern
from relay.ir.dims import Dim
from relay.ir.op import Op
from relay.ir.types import Type

wildcard = patterns.WildcardPattern
is_constant = patterns.ConstantPattern
is_expr = patterns.ExprPattern
is_if = patterns.IfPattern
is_let = patterns.LetPattern
is_tuple = patterns.TuplePattern
is_tuple_get_item = patterns.TupleGetItemPattern
dominates = patterns.DominatorPattern


def is_op(op_name: str) -> patterns.ExprPattern:
    """The operator itself. Call the result to match a call of it."""
    return is_expr(Op.get(op_name))


def is_var(name: str = "") -> patterns.VarPattern:
    return patterns.VarPattern(name)


def has_attr(attrs: Mapping[str, Any], pattern: DFPattern | None = None) -> patterns.AttrPattern:
    return _or_anything(pattern).has_attr(attrs)


def has_type(ttype: Type, pattern: DFPattern | None = None) -> patterns.TypePattern:
    return _or_anything(pattern).has_type(ttype)


def has_dtype(dtype: str, pattern: DFPattern | None = None) -> patterns.DataTypePattern:
    return _or_anything(pattern).has_dtype(dtype)


def has_shape(shape: Iterable[Dim], pattern: DFPattern | None = None) -> patterns.ShapePattern:
    return _or_anything(pattern).has_shape(shape)


def _or_anything(pattern: DFPattern | None) -> DFPattern:
    return wildcard() if pattern is None else pattern
