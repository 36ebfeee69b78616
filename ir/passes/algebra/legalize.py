"""Replaces calls by what a user's rules give, and quantized operators by integer arithmetic."""

from functools import partial

from relay.ir.composite import expand
from relay.ir.errors import RelayError
from relay.ir.inference.local import InferTypeLocal
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr
from relay.ir.op import Op, declaration_of, op_name
from relay.ir.passes.rewriter import rewrite_calls
from relay.ir.passes.table import register_pass
from relay.ir.traversal import reachable, rebuild_node
from relay.ir.tuple_wrapper import TupleWrapper


@register_pass(opt_level=1)
def Legalize(module: IRModule, legalize_map_attr_name: str = "FTVMLegalize") -> IRModule:
    """Replaces each call by what the operator's attribute of that name gives for `(attrs, inputs, types)`, if not None.

    `types` are those of the inputs and then that of the result. No operator has such a rule built in.
    """
    return rewrite_calls(module, partial(_by_rule, legalize_map_attr_name))


@register_pass(opt_level=1, name="qnn.Legalize")
def QnnLegalize(module: IRModule) -> IRModule:
    """`Legalize` with the attribute `FTVMQnnLegalize`."""
    return rewrite_calls(module, partial(_by_rule, "FTVMQnnLegalize"))


@register_pass(opt_level=1, name="qnn.CanonicalizeOps")
def QnnCanonicalizeOps(module: IRModule) -> IRModule:
    """Writes each `qnn.*` operator as plain arithmetic, or by its rule `FTVMQnnCanonicalize`.

    One that rescales in fixed point stays unless its scales are constants.
    """
    return rewrite_calls(module, lambda node: _by_rule("FTVMQnnCanonicalize", node) or _expand_quantized(node))


def _by_rule(attribute: str, node: Call) -> Expr | None:
    assert isinstance(node.op, Op)
    rule = node.op.get_attr(attribute)
    if rule is None:
        return None
    if not callable(rule):
        raise RelayError(f"the attribute {attribute} of {op_name(node)} is no rule, but {rule!r}", node.span)
    result = rule(node.attrs, list(node.args), [each.checked_type for each in (*node.args, node)])
    result = result.astuple() if isinstance(result, TupleWrapper) else result
    if isinstance(result, Expr):
        InferTypeLocal(result)
    elif result is not None:
        raise RelayError(f"the rule {attribute} of {op_name(node)} must give an expression or None", node.span)
    return result


def _expand_quantized(node: Expr) -> Expr | None:
    declaration = declaration_of(node)
    if not (isinstance(node, Call) and declaration and declaration.is_quantized):
        return None
    try:
        expansion = expand(node)
    except RelayError:
        return None  # It needs sizes that are not known, or would fail if it were run.
    if expansion is None:
        return None
    # A definition may use other quantized operators.
    new = {operand: operand for arg in node.args for operand in (arg, *arg.children)}
    for part in reachable([expansion], lambda part: () if part in new else part.children):
        if part not in new:
            copy = rebuild_node(part, new).set_type(part.known_type)
            new[part] = _expand_quantized(copy) or copy
    return new[expansion]
