"""The classes whose fields have TVM's names, so that one table serves to write their JSON and to read it."""

from relay.ir import nodes, patterns, types
from relay.ir.module import TypeData

RECORDS: dict[type, tuple[str, str, str]] = {
    nodes.If: ("relay.If", "cond true_branch false_branch", ""),
    nodes.Let: ("relay.Let", "var value body", ""),
    nodes.Match: ("relay.Match", "data clauses", "complete"),
    nodes.RefCreate: ("relay.RefCreate", "value", ""),
    nodes.RefRead: ("relay.RefRead", "ref", ""),
    nodes.RefWrite: ("relay.RefWrite", "ref value", ""),
    nodes.Tuple: ("relay.Tuple", "fields", ""),
    nodes.TupleGetItem: ("relay.TupleGetItem", "tuple_value", "index"),
    patterns.Clause: ("relay.Clause", "lhs rhs", ""),
    patterns.PatternConstructor: ("relay.PatternConstructor", "constructor patterns", ""),
    patterns.PatternTuple: ("relay.PatternTuple", "patterns", ""),
    patterns.PatternVar: ("relay.PatternVar", "var", ""),
    patterns.PatternWildcard: ("relay.PatternWildcard", "", ""),
    types.FuncType: ("FuncType", "arg_types ret_type type_params", ""),
    types.GlobalTypeVar: ("GlobalTypeVar", "name_hint", "kind"),
    types.IncompleteType: ("IncompleteType", "", "kind"),
    types.RefType: ("relay.RefType", "value", ""),
    types.TensorType: ("relay.TensorType", "shape", "dtype"),
    types.TupleType: ("TupleType", "fields", ""),
    types.TypeCall: ("TypeCall", "func args", ""),
    types.TypeVar: ("TypeVar", "name_hint", "kind"),
    TypeData: ("relay.TypeData", "header type_vars constructors", ""),
}
"""The key of each, its fields that are nodes, in the order of its constructor, and those stored in place."""
