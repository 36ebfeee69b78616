"""The passes that only check or show a module."""

import sys

from relay.ir import hooks
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.passes.pipeline.instruments import print_module
from relay.ir.passes.table import register_pass


@register_pass(opt_level=0)
def InferType(module: IRModule) -> IRModule:
    """Checks types, gives every node its `checked_type`, and writes in the omitted annotations."""
    return infer_module(module)


@register_pass(opt_level=0)
def AnnotateSpans(module: IRModule) -> IRModule:
    """Prints the module and reads it back, so that this and later errors quote a line of that text."""
    return infer_module(hooks.parse(module.astext(), "GeneratedSource"))


@register_pass(opt_level=0)
def PrintIR(module: IRModule, header: str = "", show_meta_data: bool = False) -> IRModule:
    """Prints the module to standard error, and leaves it as it is."""
    print_module(module, f"PrintIR({header})", sys.stderr, show_meta_data)
    return module
