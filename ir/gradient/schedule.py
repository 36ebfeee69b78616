"""A typed function as blocks of nodes in the order of evaluation, and the copying of those that are dataflow."""

from collections.abc import Sequence

from relay.ir.build import project, tuple_of
from relay.ir.errors import RelayError
from relay.ir.gradient.like import refine_type
from relay.ir.nodes import Call, Expr, Function, Let, Tuple, TupleGetItem, Var
from relay.ir.op import Op
from relay.ir.scopes import Scopes
from relay.ir.variables import let_values


class BlockSchedule:
    def __init__(self, function: Function) -> None:
        self._scopes = Scopes(function)
        self._blocks = self._scopes.schedule()
        self.order = self._scopes.order
        self.let_values = let_values(self.order)

    def block(self, owner: Expr, index: int = 0) -> Sequence[Expr]:
        """The nodes of the body of a function, or of a branch of an `if` or `match`."""
        return self._blocks.get(self._scopes.inner[owner][index], ())

    def operands(self, node: Expr) -> Sequence[Expr]:
        """The nodes that the value of `node` is made from. A `let` and its variable only name another."""
        if isinstance(node, Let):
            return (node.body,)
        if isinstance(node, Call) and isinstance(node.op, Op):
            return node.args
        return (self.let_values[node],) if node in self.let_values else node.children


def copy_node(node: Expr, operands: Sequence[Expr]) -> Expr:
    """A typed copy of an operator call, tuple, projection, `let` or its variable, made from other `operands`."""
    match node:
        case Call(Op() as op, _, attrs):
            copy = Call(op, operands, attrs, span=node.span)
            if op.declaration is None:
                return copy.set_type(node.known_type)
            try:
                return copy.set_type(op.declaration.call_type(operands, [arg.checked_type for arg in operands], attrs))
            except RelayError as error:
                raise error.at(node.span) from None
        case Tuple():
            return tuple_of(operands)
        case TupleGetItem(_, index):
            return operands[0][index] if isinstance(operands[0], Tuple) else project(operands[0], index)
        case Let() | Var():
            return refine_type(operands[0], node.checked_type)
    return node
