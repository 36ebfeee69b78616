"""Passes on quantized operators."""

from relay.ir.passes.legalize import QnnCanonicalizeOps as CanonicalizeOps
from relay.ir.passes.legalize import QnnLegalize as Legalize

__all__ = ["CanonicalizeOps", "Legalize"]
