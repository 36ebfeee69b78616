"""Convolutions and pools, in TVM's layouts."""

from collections.abc import Sequence
from typing import Any

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.model import OperatorOptions
from relay.frontend.tflite_import.operand import LayerTensor
from relay.frontend.tflite_import.operators import products
from relay.frontend.tflite_import.operators.arithmetic import root_of_squares
from relay.ir import dims, dtypes
from relay.ir.build import call, tensor_type
from relay.ir.composites.tflite import round_average
from relay.ir.errors import require
from relay.ir.nodes import Expr

_SAME, _VALID = range(2)


def _per_axis(options: OperatorOptions, pattern: str, rank: int) -> list[int]:
    values = [options[pattern.format(axis)] for axis in "dhw"[-rank:]]
    require(min(values) > 0, f"{pattern.format('*')} must be positive, not {values}")
    return values


def _geometry(options: OperatorOptions, lengths: Sequence[int], window: Sequence[int]) -> dict[str, list[int]]:
    """The strides, dilation and padding with which `window` slides over axes of `lengths`."""
    require(options["padding"] in (_SAME, _VALID), f"there is no padding with the code {options['padding']}")
    rank = len(window)
    strides = _per_axis(options, "stride_{}", rank)
    dilation = _per_axis(options, "dilation_{}_factor", rank) if "dilation_h_factor" in options else [1] * rank
    # Only the SAME padding of a strided window depends on the length.
    totals: list[Any] = [
        (size - 1) * step - ((length - 1) % stride if stride > 1 else 0) if options["padding"] == _SAME else 0
        for length, size, stride, step in zip(lengths, window, strides, dilation)
    ]
    problem = f"the padding depends on the sizes {dims.show(lengths)}, which must be known"
    require(dims.is_static(tuple(totals)), problem)
    totals = [max(total, 0) for total in totals]
    padding = [total // 2 for total in totals] + [total - total // 2 for total in totals]
    return {"strides": strides, "dilation": dilation, "padding": padding}


def _transposed_geometry(
    options: OperatorOptions, lengths: Sequence[int], window: Sequence[int], wanted: Sequence[Any]
) -> dict[str, list[int]]:
    """The padding before is that of the convolution from `wanted`. What comes after is cut or filled to fit."""
    require(len(wanted) == len(window), f"the output must have rank {len(window) + 2}")
    require(dims.is_static((*lengths, *wanted)), "the sizes of the input and of the output must be known")
    geometry = _geometry(options, wanted, window)
    before = geometry["padding"][: len(window)]
    axes = zip(lengths, window, geometry["strides"], geometry["dilation"], before, wanted)
    excess = [(length - 1) * stride + (size - 1) * step + 1 - cut - n for length, size, stride, step, cut, n in axes]
    return geometry | {"padding": before + [max(n, 0) for n in excess], "output_padding": [max(-n, 0) for n in excess]}


def _build_convolution(
    layer: Layer,
    name: str,
    data: LayerTensor,
    weight: LayerTensor,
    bias: LayerTensor | None,
    *,
    is_plain: bool,
    **attrs: Any,
) -> Expr:
    """`is_plain` is for CONV_2D, whose kernels differ a little from those of the others."""
    attrs["data_layout"] = "NHWC"
    if data.is_quantized:
        dtype = products.choose_accumulator(layer, data, weight, bias) if is_plain or data.dtype != "int16" else "int64"
        sums = products.build_integer_product(name, data.expr, data, weight, out_dtype=dtype, **attrs)
        scale = products.product_scale(data, weight)
        return layer.apply_activation(layer.requantize(products.with_bias(sums, bias, 3), scale, axis=3))
    pixels = data.expr
    if weight.is_quantized:
        is_asymmetric = not is_plain or attrs["groups"] > 1 or (weight.scales != weight.scales[0]).any()
        pixels = products.round_to_bytes(layer, pixels, range(1, data.rank), is_asymmetric=bool(is_asymmetric))
    return _finish_sums(layer, call(f"nn.{name}", pixels, weight.hybrid.real, **attrs), bias)


def _finish_sums(layer: Layer, sums: Expr, bias: LayerTensor | None) -> Expr:
    return layer.apply_activation(products.with_bias(sums, bias, tensor_type(sums).rank - 1))


@converter("CONV_2D")
def conv2d(layer: Layer, data: LayerTensor, weight: LayerTensor, bias: LayerTensor | None = None) -> Expr:
    (_, *lengths, inputs), (channels, *window, per_group) = _image_shape(data, 4), weight.sizes(4)
    require(per_group and inputs % per_group == 0, f"the data has {inputs} channels, but the weight takes {per_group}")
    attrs = {"groups": inputs // per_group, "channels": channels, "kernel_size": window, "kernel_layout": "HWIO"}
    attrs |= _geometry(layer.options, lengths, window)
    return _build_convolution(layer, "conv2d", data, weight.transpose(1, 2, 3, 0), bias, is_plain=True, **attrs)


@converter("DEPTHWISE_CONV_2D")
def depthwise_conv2d(layer: Layer, data: LayerTensor, weight: LayerTensor, bias: LayerTensor | None = None) -> Expr:
    (_, *lengths, inputs), (_, *window, channels) = _image_shape(data, 4), weight.sizes(4)
    require(inputs and channels % inputs == 0, f"the data has {inputs} channels, but the weight has {channels}")
    layout = "HWIO" if inputs == 1 else "HWOI"
    attrs = {"groups": inputs, "channels": channels, "kernel_size": window, "kernel_layout": layout}
    attrs |= _geometry(layer.options, lengths, window)
    shape = (*window, inputs, channels // inputs)
    if products.is_hybrid(data, weight):  # Its scales run along the two last axes together.
        pixels = products.round_to_bytes(layer, data.expr, [1, 2, 3], is_asymmetric=True)
        filters = call("reshape", weight.hybrid.real, newshape=shape)
        return _finish_sums(layer, call("nn.conv2d", pixels, filters, data_layout="NHWC", **attrs), bias)
    return _build_convolution(layer, "conv2d", data, weight.reshape(*shape), bias, is_plain=False, **attrs)


@converter("TRANSPOSE_CONV")
def transpose_conv(
    layer: Layer, shape: LayerTensor, weight: LayerTensor, data: LayerTensor, bias: LayerTensor | None = None
) -> Expr:
    (_, *lengths, _), (channels, *window, _) = _image_shape(data, 4), weight.sizes(4)
    attrs: dict[str, Any] = {"channels": channels, "kernel_size": window}
    attrs |= _transposed_geometry(layer.options, lengths, window, layer.image_size_from(shape, 4))
    attrs |= {} if data.is_quantized else {"out_dtype": data.dtype}
    filters = weight.transpose(3, 0, 1, 2)
    return _build_convolution(layer, "conv2d_transpose", data, filters, bias, is_plain=False, **attrs)


@converter("CONV_3D")
def conv3d(layer: Layer, data: LayerTensor, weight: LayerTensor, bias: LayerTensor | None = None) -> Expr:
    (_, *lengths, _), (*window, _, channels) = _image_shape(data, 5), weight.sizes(5)
    attrs = {"channels": channels, "kernel_size": window, "data_layout": "NDHWC", "kernel_layout": "DHWIO"}
    sums = call("nn.conv3d", data.expr, weight.expr, **attrs, **_geometry(layer.options, lengths, window))
    return _finish_sums(layer, sums, bias)


@converter("CONV_3D_TRANSPOSE")
def conv3d_transpose(
    layer: Layer, shape: LayerTensor, weight: LayerTensor, data: LayerTensor, bias: LayerTensor | None = None
) -> Expr:
    (_, *lengths, _), (*window, channels, _) = _image_shape(data, 5), weight.sizes(5)
    attrs = {"channels": channels, "kernel_size": window, "data_layout": "NDHWC", "kernel_layout": "DHWOI"}
    attrs |= _transposed_geometry(layer.options, lengths, window, layer.image_size_from(shape, 5))
    return _finish_sums(layer, call("nn.conv3d_transpose", data.expr, weight.expr, **attrs), bias)


def _image_shape(data: LayerTensor, rank: int) -> tuple[Any, ...]:
    """The number of channels must be known."""
    return data.shape if data.rank == rank and isinstance(data.shape[-1], int) else data.sizes(rank)


def _pool(layer: Layer, data: LayerTensor) -> dict[str, Any]:
    window = [layer.options["filter_height"], layer.options["filter_width"]]
    return {"pool_size": window, "layout": "NHWC", **_geometry(layer.options, _image_shape(data, 4)[1:3], window)}


@converter("MAX_POOL_2D")
def max_pool(layer: Layer, data: LayerTensor) -> Expr:
    return layer.apply_activation(call("nn.max_pool2d", data.expr, **_pool(layer, data)))


@converter("AVERAGE_POOL_2D")
def average_pool(layer: Layer, data: LayerTensor) -> Expr:
    attrs = _pool(layer, data)
    if layer.is_exact(data):
        inputs = data.expr, *data.quantization, *layer.output.quantization
        return layer.apply_activation(call("qnn.avg_pool2d", *inputs, rounding="TFLITE", **attrs))
    if not dtypes.is_integer(data.dtype):
        return layer.apply_activation(call("nn.avg_pool2d", data.expr, **attrs))
    if layer.follows_tvm:
        return layer.apply_activation(call("nn.avg_pool2d", data.expr.astype("int32"), **attrs).astype(data.dtype))
    return layer.apply_activation(round_average(data.expr, **attrs))


@converter("L2_POOL_2D")
def l2_pool(layer: Layer, data: LayerTensor) -> Expr:
    mean = call("nn.avg_pool2d", layer.square(data.real), **_pool(layer, data))
    return layer.apply_activation(layer.quantize(call("sqrt", mean) if layer.follows_tvm else root_of_squares(mean)))
