"""Basic-block normal form, in which a block uses the values of other blocks only through variables."""

from relay.ir.analysis.effects import Effects
from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Expr, Function, Let
from relay.ir.passes.normal_forms.a_normal_form import name_nodes
from relay.ir.passes.pipeline.manager import map_functions
from relay.ir.passes.table import register_pass
from relay.ir.scopes import Scopes, list_outer_operands


@register_pass(opt_level=1)
def ToBasicBlockNormalForm(module: IRModule) -> IRModule:
    """Binds with a `let` each value that a branch or a closure shares with what is outside it."""
    effects = Effects(infer_module(module))

    def convert(function: Function) -> Function:
        scopes = effects.scopes[function]
        shared = set(_shared_between_blocks(scopes))
        if not shared:
            return function
        # A `let` runs before what has no name, so effects need names too. The last in a block is in order as it is.
        last = {_innermost_body(block.result) for blocks in scopes.inner.values() for block in blocks}
        last -= {child for node in scopes.order for child in list_outer_operands(node)}
        return name_nodes(scopes, lambda node: node in shared or (node in effects and node not in last))

    return map_functions(effects.module, convert)


def check_basic_block_normal_form(expr: Expr) -> None:
    """Raises an error unless `expr` is in basic-block normal form."""
    for node in _shared_between_blocks(Scopes(expr)):
        raise RelayError("this value is used in another block, so basic-block normal form binds it", node.span)


def _innermost_body(node: Expr) -> Expr:
    while isinstance(node, Let):
        node = node.body
    return node


def _shared_between_blocks(scopes: Scopes) -> list[Expr]:
    found = []
    for user in scopes.order:
        operands = user.children if isinstance(user, Let) else list_outer_operands(user)
        uses = [(operand, scopes.home[user].block) for operand in operands]
        for node, block in (*uses, *((block.result, block) for block in scopes.inner.get(user, ()))):
            is_kernel = isinstance(node, Function) and node.attrs.get("Primitive")
            if node.children and not is_kernel and scopes.home[node].block is not block:
                found.append(node)
    return found
