"""Changes of dtype and of quantization."""

import numpy as np

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor, OperandValue
from relay.ir import dims, dtypes
from relay.ir.build import call, const, const_like, project, tensor_type, tuple_of
from relay.ir.composites.shapes import cast_to
from relay.ir.composites.tflite import round_half_away
from relay.ir.errors import require
from relay.ir.nodes import Expr


@converter("QUANTIZE")
def quantize(layer: Layer, data: LayerTensor) -> Expr:
    output = layer.output
    if data.dtype != "float32":
        return layer.requantize(data.expr, data.scale, data.zero_point)
    axis = output.axis if len(output.scales) > 1 else -1
    return call("qnn.quantize", data.expr, *output.channel_quantization, out_dtype=output.dtype, axis=axis)


@converter("DEQUANTIZE")
def dequantize(layer: Layer, data: LayerTensor) -> OperandValue:
    if not dtypes.is_float(data.dtype):
        require(data.is_quantized, f"{data} must be quantized")
        return data.real
    if isinstance(data.value, np.ndarray) and not layer.follows_tvm:
        return data.value.astype(np.float32)
    return cast_to(data.expr, "float32")


@converter("DENSIFY")
def densify(layer: Layer, data: LayerTensor) -> OperandValue:
    """A sparse tensor was made dense when it was read."""
    return data.array


def _truncate(real: Expr, dtype: str) -> Expr:
    """Floats as integers, which saturate. NaN becomes the greatest."""
    least, greatest = dtypes.integer_range(dtype)
    real = real if tensor_type(real).dtype == "float64" else cast_to(real, "float32")
    fits = real < float(greatest + 1)  # A power of two is exact, which `greatest` may not be.
    inside = call("where", fits, call("maximum", real, const_like(float(least), real)), const_like(0, real))
    return call("where", fits, inside.astype(dtype), const(greatest, dtype))


@converter("CAST")
def cast(layer: Layer, data: LayerTensor) -> Expr:
    dtype, value = layer.output.dtype, data.expr
    if data.dtype == "complex64":
        if dtype == data.dtype:
            return value
        value = project(value, 0)
    if dtype == "complex64":
        real = cast_to(value, "float32")
        return tuple_of([real, call("zeros_like", real)])
    value = cast_to(value, "float32") if layer.output.narrow_dtype else value
    if dtypes.is_float(tensor_type(value).dtype) and dtypes.is_integer(dtype) and not layer.follows_tvm:
        return _truncate(value, dtype)
    return call("cast", value, dtype=dtype)


@converter("BITCAST")
def bitcast(layer: Layer, data: LayerTensor) -> Expr:
    """The parts of a wide element lie along a last axis, the lowest first."""
    dtype = layer.output.dtype
    has_bytes = all(each.dtype in dtypes.RUNNABLE and not each.narrow_dtype for each in (data, layer.output))
    require(has_bytes, "the elements must be real numbers of whole bytes")
    old, new = dtypes.bits(data.dtype), dtypes.bits(dtype)
    if old == new:
        return call("reinterpret", data.expr, dtype=dtype)
    wide, count = f"uint{max(old, new)}", max(old, new) // min(old, new)
    shifts = const(np.arange(count) * min(old, new), wide)
    bits = cast_to(call("reinterpret", data.expr, dtype=f"uint{old}"), wide)
    if old > new:
        bits = call("right_shift", call("expand_dims", bits, axis=-1), shifts).astype(f"uint{new}")
    else:
        require(data.shape[-1:] == (count,), f"the last axis of {dims.show(data.shape)} must have {count} elements")
        bits = call("sum", call("left_shift", bits, shifts), axis=[-1])
    return call("reinterpret", bits, dtype=dtype)


@converter("FAKE_QUANT")
def fake_quant(layer: Layer, data: LayerTensor) -> Expr:
    """Rounds to the nearest of `2 ** num_bits` levels, or one fewer. Their range is moved a little so that 0 is one."""
    options, number = layer.options, np.float64 if layer.follows_tvm else np.float32
    low, high, bits = number(options["min"]), number(options["max"]), options["num_bits"]
    require(2 <= bits <= 16 and low < high, f"{bits} bits from {low} to {high} make no sense")
    first, last = int(options["narrow_range"]), 2**bits - 1
    scale = (high - low) / (last - first)
    zero_point = np.clip((np.round if layer.follows_tvm else round_half_away)(first - low / scale), first, last)
    least, greatest = float((first - zero_point) * scale), float((last - zero_point) * scale)
    above = call("clip", data.expr, a_min=least, a_max=greatest) - least
    if layer.follows_tvm:
        return call("floor", above * (1 / const_like(float(scale), above)) + 0.5) * float(scale) + least
    return call("round", above * float(1 / scale)) * float(scale) + least
