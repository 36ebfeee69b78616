"""TVM's `relay.function`."""

from relay.fronts.with_fields import FunctionWithFields
from relay.ir.nodes import Function

__all__ = ["Function", "FunctionWithFields"]
