"""A converter for each operator of ONNX and of ONNX Runtime, a family to a module. `table` says how to write one."""

from relay.frontend.onnx_import.table import CONVERTERS

CONVERTERS.load_built_ins()
