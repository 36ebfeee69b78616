"""Passes. Each takes a module and returns a new one."""

from relay.ir.gradient import gradient as gradient
from relay.ir.inference import infer_module
from relay.ir.module import IRModule


class InferType:
    """Checks types, gives every node its `checked_type`, and writes in the omitted annotations."""

    def __call__(self, mod: IRModule) -> IRModule:
        return infer_module(mod)
