"""Type inference, as a pass."""

from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.passes.table import register_pass


@register_pass(opt_level=0)
def InferType(module: IRModule) -> IRModule:
    """Checks types, gives every node its `checked_type`, and writes in the omitted annotations."""
    return infer_module(module)
