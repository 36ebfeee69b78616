"""The derivatives of operators, one module for each family. See `relay.ir.gradient.rule`."""

from relay.ir.gradient.rule import DERIVATIVES, EQUIVALENTS

DERIVATIVES.load_built_ins()
EQUIVALENTS.load_built_ins()
