"""How operators are said in ONNX, one module for each family."""

from relay.frontend.onnx_export.rule import RULES

RULES.load_built_ins()
