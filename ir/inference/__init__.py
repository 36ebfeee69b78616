"""Type inference."""

from relay.ir.inference.programs import find_types, infer_expr, infer_module

__all__ = ["find_types", "infer_expr", "infer_module"]
