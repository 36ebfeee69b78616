"""The type of one expression, at the cost of only those of its nodes that have none yet."""

from relay.ir.errors import RelayError
from relay.ir.inference.checker import infer_expr
from relay.ir.nodes import Call, Expr, Tuple, TupleGetItem
from relay.ir.op import Op
from relay.ir.traversal import reachable
from relay.ir.types import TupleType, Type


def InferTypeLocal(expr: Expr) -> Type:
    """The type of `expr`, which is also left as its `checked_type`. Types that its parts already have are trusted."""
    for node in reachable([expr], _untyped_operands):
        if node.known_type is None:
            try:
                node.typed(_forward_type(node))
            except RelayError as error:
                raise error.at(node.span) from None
        if node.known_type is None:
            # Binders, and inputs whose types an operator decides, need the whole checker.
            return expr.typed(infer_expr(expr).checked_type).checked_type
    return expr.checked_type


def _untyped_operands(node: Expr) -> list[Expr]:
    operands = node.args if isinstance(node, Call) else node.children if isinstance(node, Tuple | TupleGetItem) else ()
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
