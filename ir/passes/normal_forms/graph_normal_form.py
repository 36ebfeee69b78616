"""Turns `let`s into shared nodes."""

from functools import partial
from math import inf

from relay.ir.module import IRModule
from relay.ir.passes.cleanup.dead_code import LetRemover
from relay.ir.passes.rewriter import rewrite_module
from relay.ir.passes.table import register_pass


@register_pass(opt_level=1)
def ToGraphNormalForm(module: IRModule) -> IRModule:
    """Turns `let`s into shared nodes, but for those that recursion, effects or closures need."""
    return rewrite_module(module, partial(LetRemover, most_uses=inf))
