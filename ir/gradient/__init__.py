"""Reverse-mode differentiation."""

from relay.ir.gradient.transform import gradient

__all__ = ["gradient"]
