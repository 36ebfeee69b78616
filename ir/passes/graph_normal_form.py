"""Turns `let`s into shared nodes."""

from functools import partial
from math import inf

from relay.ir.module import IRModule
from relay.ir.passes.dead_code import LetRemover
from relay.ir.passes.rewriter import rewrite_module


def to_graph_normal_form(module: IRModule) -> IRModule:
    return rewrite_module(module, partial(LetRemover, most_uses=inf))
