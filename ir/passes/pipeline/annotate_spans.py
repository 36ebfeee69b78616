"""Gives a program that was built in Python a text for its errors to quote."""

from relay.ir import hooks
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.passes.table import register_pass


@register_pass(opt_level=0)
def AnnotateSpans(module: IRModule) -> IRModule:
    """Prints the module and reads it back, so that this and later errors quote a line of that text."""
    return infer_module(hooks.parse(module.astext(), "GeneratedSource"))
