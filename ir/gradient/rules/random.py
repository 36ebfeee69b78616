"""Derivatives of random draws."""

from relay.ir.gradient.rule import no_gradient
from relay.ir.ops.random import DRAWS

no_gradient(*DRAWS)
