"""Shows a module on its way through a pipeline."""

import sys

from relay.ir.module import IRModule
from relay.ir.passes.pipeline.instruments import print_module
from relay.ir.passes.table import register_pass


@register_pass(opt_level=0)
def PrintIR(module: IRModule, header: str = "", show_meta_data: bool = False) -> IRModule:
    """Prints the module to standard error, and leaves it as it is."""
    print_module(module, f"PrintIR({header})", sys.stderr, show_meta_data)
    return module
