"""Says where two programs differ in structure."""

from relay.ir.equality import Comparable, Difference, find_first_difference, structural_equal
from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Constructor, Expr, Function, GlobalVar, TupleGetItem, Var, with_sigil
from relay.ir.op import Op
from relay.ir.text.values import ValuePrinter


class StructuralDifference(RelayError, ValueError, AssertionError):
    """Two programs are not structurally equal. TVM raises a ValueError for that."""


def assert_structural_equal(lhs: Comparable, rhs: Comparable, map_free_vars: bool = False) -> None:
    """Raises an error that shows the first difference, with the source lines of both sides where they have any."""
    if isinstance(lhs, IRModule) != isinstance(rhs, IRModule):
        raise StructuralDifference("one is a module, and the other is not")
    if difference := find_first_difference(lhs, rhs, map_free_vars):
        raise StructuralDifference(_explain(difference))


def _explain(difference: Difference) -> str:
    definition, left, right = difference
    if left is None or right is None:
        return f"only the {'second' if left is None else 'first'} program has {definition or 'more'}"
    if not (isinstance(left, Expr) and isinstance(right, Expr)):
        return f"{definition or 'the first'} differs from the second:\n{left!r}\n{right!r}".rstrip()
    sides = [
        str(RelayError(phrase if node.span else f"{which}: {phrase}", node.span))
        for which, node, phrase in zip(("first", "second"), (left, right), _contrast(left, right))
    ]
    return "\n".join([f"the programs differ in {definition}" if definition else "the expressions differ", *sides])


def _contrast(left: Expr, right: Expr) -> tuple[str, str]:
    """What each has that the other has not."""
    names = _name(left), _name(right)
    if names[0] != names[1] and not (isinstance(left, Var) and isinstance(right, Var)):
        return names
    facts = _facts(left), _facts(right)
    if differing := [key for key in facts[0] | facts[1] if facts[0].get(key) != facts[1].get(key)]:
        first, second = (", ".join(side.get(key, f"no {key}") for key in differing) for side in facts)
        return f"{names[0]} with {first}", f"{names[1]} with {second}"
    for position, (a, b) in enumerate(zip(left.children, right.children), 1):
        whose = f"whose operand {position} is"
        is_leaf = not (a.children or isinstance(a, Var)) or not (b.children or isinstance(b, Var))
        if isinstance(a, Constant) and _name(a) == _name(b) and not structural_equal(a, b):
            return f"{names[0]} {whose} {_name(a)}", f"{names[1]}, where it has other values"
        if (is_leaf and not structural_equal(a, b)) or _name(a) != _name(b):
            return f"{names[0]} {whose} {_name(a)}", f"{names[1]} {whose} {_name(b)}"
    return names[0], f"{names[1]}, with other operands or in another order"


def _facts(node: Expr) -> dict[str, str]:
    facts = {"operands": f"{len(node.children) - isinstance(node, Call)} operands"}
    if isinstance(node, Call | Function):
        facts |= dict(zip(node.attrs, ValuePrinter().fields(node.attrs.items())))
    if isinstance(node, Function):
        facts["operands"] = f"{len(node.params)} parameters"
        facts |= {"result type": f"the result type {node.ret_type}"} if node.ret_type else {}
    if isinstance(node, Var):
        facts |= {"type": f"the type {node.type_annotation}"} if node.type_annotation else {}
        facts |= {"device": f"the device {node.virtual_device}"} if node.virtual_device else {}
    return facts


def _name(node: Expr) -> str:
    match node:
        case Call(op=Op() | GlobalVar() | Constructor() as callee):
            return _name(callee)
        case Op():
            return node.name
        case Var() | GlobalVar() | Constructor():
            return with_sigil(node)
        case Constant():
            return ValuePrinter().scalar(node) or f"a constant {node.known_type}"
        case TupleGetItem():
            return f"the field .{node.index}"
    return f"a{'n' * type(node).__name__.startswith(('I', 'O'))} {type(node).__name__}"
