"""Changes of dtype and of quantization."""

import numpy as np

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import Operand, Value
from relay.ir import dtypes
from relay.ir.build import call
from relay.ir.composites.shapes import cast_to
from relay.ir.composites.tflite import round_half_away
from relay.ir.errors import require
from relay.ir.nodes import Expr


@converter("QUANTIZE")
def quantize(layer: Layer, data: Operand) -> Expr:
    output = layer.output
    if data.dtype != "float32":
        return layer.requantized(data.expr, data.scale, data.zero_point)
    axis = output.axis if len(output.scales) > 1 else -1
    return call("qnn.quantize", data.expr, *output.channel_quantization, out_dtype=output.dtype, axis=axis)


@converter("DEQUANTIZE")
def dequantize(layer: Layer, data: Operand) -> Value:
    if not dtypes.is_float(data.dtype):
        require(data.is_quantized, f"{data} must be quantized")
        return data.real
    return data.value.astype(np.float32) if isinstance(data.value, np.ndarray) else cast_to(data.expr, "float32")


@converter("DENSIFY")
def densify(layer: Layer, data: Operand) -> Value:
    """A sparse tensor was made dense when it was read."""
    return data.array


@converter("CAST")
def cast(layer: Layer, data: Operand) -> Expr:
    return call("cast", data.expr, dtype=layer.output.dtype)


@converter("BITCAST")
def bitcast(layer: Layer, data: Operand) -> Expr:
    return call("reinterpret", data.expr, dtype=layer.output.dtype)


@converter("FAKE_QUANT")
def fake_quant(layer: Layer, data: Operand) -> Expr:
    """Rounds to the nearest of `2 ** num_bits` levels, whose range is moved a little so that 0 is one."""
    low, high, bits = np.float32(layer.options["min"]), np.float32(layer.options["max"]), layer.options["num_bits"]
    require(2 <= bits <= 16 and low < high, f"{bits} bits from {low} to {high} make no sense")
    last = 2**bits - 1
    scale = (high - low) / last
    zero_point = np.clip(round_half_away(-low / scale), 0, last)
    least, greatest = float(-zero_point * scale), float((last - zero_point) * scale)
    above = call("clip", data.expr, a_min=least, a_max=greatest) - least
    return call("round", above * float(1 / scale)) * float(scale) + least
