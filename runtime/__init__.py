"""Running modules, and the files that programs and tensors are kept in."""

from relay.ir.hooks import load_module

__all__ = ["load_module"]
