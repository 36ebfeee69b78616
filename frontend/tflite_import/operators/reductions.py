"""Reductions, scans and normalization."""

import math
from functools import partial

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor
from relay.frontend.tflite_import.operators.arithmetic import apply_multiplier, as_output, center_tensor, sum_as_tflite
from relay.ir import dims, dtypes
from relay.ir.build import call
from relay.ir.composites import q31
from relay.ir.composites.fixed_point import tflite_multiplier
from relay.ir.composites.quantization import saturate
from relay.ir.composites.shapes import cast_to
from relay.ir.nodes import Expr


def _axes(data: LayerTensor, axes: LayerTensor) -> list[int]:
    """As the file writes them, but each only once."""
    return list({dims.normalize_axis(axis, data.rank): axis for axis in axes.integers}.values()) if data.rank else []


def _reduced(name: str, layer: Layer, value: Expr, axes: list[int]) -> Expr:
    """To TFLite, no axes are no axes. To Relay they would be all."""
    return call(name, value, axis=axes, keepdims=bool(layer.options["keep_dims"])) if axes else value


def _on_stored(name: str, layer: Layer, data: LayerTensor, axes: LayerTensor) -> Expr:
    return _reduced(name, layer, data.expr, _axes(data, axes))


def _in_int32(name: str, layer: Layer, data: LayerTensor, axes: LayerTensor) -> Expr:
    """As TVM reduces a quantized tensor."""
    result = _reduced(name, layer, data.expr.astype("int32"), _axes(data, axes))
    return layer.requantize(result, data.scale, data.zero_point)


def _extreme(name: str, layer: Layer, data: LayerTensor, axes: LayerTensor) -> Expr:
    return (_in_int32 if layer.follows_tvm and data.is_quantized else _on_stored)(name, layer, data, axes)


for _name in ("all", "any", "max", "min"):
    converter(f"REDUCE_{_name.upper()}")(partial(_extreme, _name))


@converter("REDUCE_PROD")
def product(layer: Layer, data: LayerTensor, axes: LayerTensor) -> Expr:
    return layer.quantize(_reduced("prod", layer, data.real, _axes(data, axes)))


@converter("SUM")
def total(layer: Layer, data: LayerTensor, axes: LayerTensor) -> Expr:
    if not data.is_quantized:
        return _on_stored("sum", layer, data, axes)
    return layer.requantize(_reduced("sum", layer, center_tensor(data), _axes(data, axes)), data.scale)


@converter("MEAN")
def mean(layer: Layer, data: LayerTensor, axes: LayerTensor) -> Expr:
    if not data.is_quantized:
        is_wide = dtypes.is_integer(data.dtype) and not layer.follows_tvm  # The sum must not wrap.
        terms = cast_to(data.expr, "int64") if is_wide else data.expr
        return cast_to(_reduced("mean", layer, terms, _axes(data, axes)), data.dtype)
    if layer.follows_tvm:
        return _in_int32("mean", layer, data, axes)
    chosen = _axes(data, axes)
    # The multiplier is divided by the count, rounding down, after as much of a shift as it has room for.
    count = max(math.prod(data.sizes()[axis] for axis in chosen), 1)
    multiplier, shift = map(int, tflite_multiplier(float(data.scale) / float(layer.output.scale)))
    room = min(count.bit_length() - 1, 32, 31 + shift)
    sums = _reduced("sum", layer, center_tensor(data), chosen)
    return as_output(layer, apply_multiplier(sums, (multiplier << room) // count, shift - room))


def _position(name: str, layer: Layer, data: LayerTensor, axis: LayerTensor) -> Expr:
    return cast_to(call(name, data.expr, axis=[axis.integer]), layer.output.dtype)


converter("ARG_MAX")(partial(_position, "argmax"))
converter("ARG_MIN")(partial(_position, "argmin"))


@converter("CUMSUM")
def cumsum(layer: Layer, data: LayerTensor, axis: LayerTensor) -> Expr:
    def flip_if_reversed(value: Expr) -> Expr:
        return call("reverse", value, axis=axis.integer) if layer.options["reverse"] else value

    is_exact = layer.is_exact(data) and data.dtype == "int8"
    terms = flip_if_reversed(center_tensor(data) if is_exact else data.real)
    sums = flip_if_reversed(call("cumsum", terms, axis=axis.integer, exclusive=bool(layer.options["exclusive"])))
    return sum_as_tflite(layer, data, sums) if is_exact else layer.quantize(sums)


@converter("L2_NORMALIZATION")
def l2_normalize(layer: Layer, data: LayerTensor) -> Expr:
    if not layer.is_exact(data) or data.dtype == "int16":
        normalized = call("nn.l2_normalize", data.real, eps=1e-12, axis=[data.rank - 1])
        return layer.apply_activation(layer.quantize(normalized))
    steps, value = center_tensor(data), center_tensor(data, "int64")
    multiplier, shift = q31.inverse_square_root(call("sum", (steps * steps).astype("int64"), axis=[-1], keepdims=True))
    if dtypes.is_unsigned(data.dtype):
        return saturate(q31.apply_multiplier(value * 128, multiplier, shift) + 128, data.dtype)
    return saturate(q31.apply_multiplier(value, multiplier, shift + 7), data.dtype)


@converter("LOCAL_RESPONSE_NORMALIZATION")
def local_response_normalization(layer: Layer, data: LayerTensor) -> Expr:
    options, size = layer.options, 2 * layer.options["radius"] + 1
    attrs = {"bias": options["bias"], "alpha": options["alpha"] * size, "beta": options["beta"]}
    return layer.quantize(call("nn.lrn", data.real, size=size, axis=data.rank - 1, **attrs))
