"""A converter for each operator of ONNX's standard domain, a family to a module. `table` says how one is written."""

from relay.frontend.onnx_import.table import CONVERTERS

CONVERTERS.load_built_ins()
