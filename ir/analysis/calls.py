"""Small questions about operator calls that several passes need."""

from collections.abc import Iterator, Sequence

from relay.ir.nodes import Call, Constant, Expr
from relay.ir.op import Fusion, Op, declaration_of, op_name

BINARY = (
    *("add", "subtract", "multiply", "divide", "maximum", "minimum", "power", "mod"),
    *("floor_divide", "floor_mod", "trunc_divide", "trunc_mod", "left_shift", "right_shift"),
    *("equal", "not_equal", "greater", "greater_equal", "less", "less_equal"),
    *(f"{kind}_{name}" for kind in ("logical", "bitwise") for name in ("and", "or", "xor")),
)
"""The operators that combine two tensors element by element, after broadcasting."""


def match_call(node: Expr, *names: str) -> Call | None:
    """`node`, if it calls one of the operators `names`."""
    return node if isinstance(node, Call) and op_name(node) in names else None


def rebuild_call(call: Call, args: Sequence[Expr], **attrs: object) -> Call:
    """An operator's call with other arguments or attributes. If these do not suit the operator, that is an error."""
    assert isinstance(call.op, Op) and call.op.declaration
    node = Call(call.op, args, {**call.attrs, **attrs} if attrs else call.attrs, span=call.span)
    return node.set_type(call.op.declaration.call_type(args, [arg.checked_type for arg in args], node.attrs))


def reads_literals(node: Expr) -> bool:
    """Whether the node's type depends on which of its arguments are constants."""
    declaration = declaration_of(node)
    return bool(declaration and declaration.reads_literals)


def permute_operands(node: Call) -> Iterator[tuple[Expr, Expr]]:
    """The two operands of a call, and then the same swapped."""
    left, right = node.args
    yield left, right
    yield right, left


def single_value(node: Expr) -> float | None:
    """The number that a constant with one element holds."""
    return node.item() if isinstance(node, Constant) and all(size == 1 for size in node.known_type.shape) else None


def is_unary(node: Expr) -> bool:
    """Whether `node` applies one function to each element of its only operand."""
    declaration = declaration_of(node)
    return bool(declaration and declaration.fusion is Fusion.ELEMENTWISE and list(declaration.inputs) == ["data"])
