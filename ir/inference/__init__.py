"""Type inference."""

from relay.ir.inference.checker import infer_expr, infer_module

__all__ = ["infer_expr", "infer_module"]
