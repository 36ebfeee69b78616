"""The integer forms of operators. One that has none raises a RelayError that says why."""

from relay.ir.passes.precision.fake_quantization.site import RULES

RULES.load_built_ins()
