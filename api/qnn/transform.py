"""Passes on quantized operators."""

from relay.ir.passes.algebra.legalize import QnnCanonicalizeOps as CanonicalizeOps
from relay.ir.passes.algebra.legalize import QnnLegalize as Legalize

__all__ = ["CanonicalizeOps", "Legalize"]
