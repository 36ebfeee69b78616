"""TVM's `relay.function`."""

from relay.ir.nodes import Function

__all__ = ["Function"]
