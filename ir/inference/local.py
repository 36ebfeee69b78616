"""The type of one expression, at the cost of only those of its nodes that have none yet."""

from contextlib import suppress

from relay.ir.errors import RelayError
from relay.ir.inference.programs import find_types
from relay.ir.nodes import Call, Expr, Tuple, TupleGetItem, Var
from relay.ir.op import Op
from relay.ir.traversal import reachable, rebuild_node
from relay.ir.types import TupleType, Type


def InferTypeLocal(expr: Expr) -> Type:
    """The type of `expr`, which is also left as its `checked_type`. Types that its parts already have are trusted."""
    for node in reachable([expr], _untyped_operands):
        if node.known_type is None:
            with suppress(RelayError):  # The checker reports it.
                node.set_type(_forward_type(node))
        if node.known_type is None:
            return _check_with_stand_ins(expr)
    return expr.checked_type


def _check_with_stand_ins(expr: Expr) -> Type:
    """For binders, and inputs whose types an operator decides. Variables stand in for the parts that have types."""
    cut: dict[Expr, Expr] = {}
    for node in reachable([expr], lambda node: () if _is_settled(node) else node.children):
        cut[node] = Var("part", node.known_type) if _is_settled(node) else rebuild_node(node, cut)
    try:
        found = find_types(cut[expr])
    except RelayError:  # What decides a variable's type may lie within such a part.
        found, cut = find_types(expr), {node: node for node in cut}
    for node, stand_in in cut.items():
        # A variable with no annotation may have another type in another expression.
        if node.children and node.known_type is None and not found[stand_in].has_holes:
            node.set_type(found[stand_in])
    return expr.set_type(found[cut[expr]]).checked_type


def _is_settled(node: Expr) -> bool:
    return bool(node.children and node.known_type and not node.known_type.has_holes)


def _untyped_operands(node: Expr) -> list[Expr]:
    operands = node.operands if isinstance(node, Call | Tuple | TupleGetItem) else ()
    return [] if node.known_type is not None else [each for each in operands if each.known_type is None]


def _forward_type(node: Expr) -> Type | None:
    match node:
        case Call(Op(declaration=declaration), args, attrs) if declaration:
            return declaration.call_type(args, [arg.checked_type for arg in args], attrs)
        case Tuple(fields):
            return TupleType(field.checked_type for field in fields)
        case TupleGetItem(Expr(known_type=TupleType(fields)), index) if 0 <= index < len(fields):
            return fields[index]
    return None
