"""TVM's `relay.function`."""

from relay.ir.nodes import Function
from relay.ir.with_fields import FunctionWithFields

__all__ = ["Function", "FunctionWithFields"]
