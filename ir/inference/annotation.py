"""New nodes that carry the types which a checker has found."""

from typing import Any

from relay.ir.errors import RelayError, RelayTypeError
from relay.ir.inference.checker import Checker
from relay.ir.inference.elaboration import widen_literals
from relay.ir.nodes import Call, Expr, Function, GlobalVar, Tuple, Var
from relay.ir.op import Op
from relay.ir.types import UNIT, FuncType, as_annotation


def annotate_types(checker: Checker) -> Expr:
    """The checker's root, with a type on every node and with omitted annotations written in."""
    new: dict[Expr, Any] = {}
    types, new_form = checker.types, new.__getitem__
    is_as_written = not checker.registered and not checker.wide_calls
    for node in checker.order:
        if type(node) is Call and is_as_written and type(node.op) is Op and not (ty := types[node]).has_holes:
            new[node] = node.with_args(list(map(new_form, node.args)), node.span).set_type(ty)
            continue
        if not node.children and not isinstance(node, (Var, GlobalVar, Tuple)):
            new[node] = node
            continue
        ty = types.get(node) or checker.absent.get(node) or checker.type_of(node)
        if ty.has_holes:
            try:
                ty = checker.solver.resolve(ty)
            except RelayError as error:
                raise RelayTypeError(error.message, node.span) from None
        children = list(map(new_form, node.children))
        copy: Expr
        if isinstance(node, Call):
            call = checker.registered.get(node, node)
            if call in checker.wide_calls:
                children[:-1] = [widen_literals(arg, arg.known_type or UNIT)[0] for arg in children[:-1]]
            copy = call.with_children(children if call is node else [*children[:-1], call.op])
        elif isinstance(node, Var):
            copy = node if node.type_annotation is ty else node.with_annotation(as_annotation(ty))
        elif isinstance(node, Function) and isinstance(ty, FuncType):
            result = as_annotation(ty.ret_type)
            copy = Function(children[:-1], children[-1], result, node.type_params, node.attrs, node.span)
        else:
            copy = node.with_children(children)
        new[node] = copy.set_type(ty)
    return new[checker.root]
