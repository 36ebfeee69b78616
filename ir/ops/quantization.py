"""Conversions to, from and between quantized tensors, in which the integer q stands for `scale * (q - zero_point)`."""

from typing import Literal

from relay.ir import dims
from relay.ir.attrs import DType
from relay.ir.declaration import Fusion, NonZero
from relay.ir.dims import Dim
from relay.ir.dtypes import NIBBLES
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import common_dtype, require_dtype, require_float, require_integer
from relay.ir.ops.shapes import replace_dim
from relay.ir.types import TensorType, Type, scalar_type

BYTES = ("int8", "uint8")
OPERANDS = (*NIBBLES, *BYTES, "int16", "uint16")
QUANTIZED = (*OPERANDS, "int32")
GREATEST_FLOAT8 = {"e4m3_float8": 448.0, "e5m2_float8": 57344.0}


def require_parameter(parameter: TensorType, dtype: str, name: str, *lengths: Dim) -> None:
    """A scale or a zero point has one value, or is a vector with one of `lengths`."""
    lengths = tuple(dict.fromkeys((1, *lengths)))
    fits = not parameter.rank or any(dims.shapes_may_equal(parameter.shape, (length,)) for length in lengths)
    expected = f"a scalar of {dtype}, or a vector of length {' or '.join(map(str, lengths))}"
    require(fits and parameter.dtype == dtype, f"{name} must be {expected}, but is {parameter}")


def as_float32_scale(scale: TensorType, may_be_wide: bool) -> TensorType:
    """Lets a scale of float64 pass for one of float32."""
    return scale.with_dtype("float32") if may_be_wide and scale.dtype == "float64" else scale


def require_per_tensor(scale: TensorType, zero_point: TensorType, name: str) -> None:
    require(scale == scalar_type("float32"), f"the {name} scale must be a scalar of float32, but is {scale}")
    require(zero_point == scalar_type("int32"), f"the {name} zero point must be a scalar of int32, but is {zero_point}")


def require_per_channel(data: TensorType, scale: TensorType, zero_point: TensorType, axis: int, name: str) -> None:
    require_parameter(scale, "float32", f"the {name} scale", _channels(data, scale, axis))
    require_parameter(zero_point, "int32", f"the {name} zero point", _channels(data, zero_point, axis))


def _channels(data: TensorType, parameter: TensorType, axis: int) -> Dim:
    """The size of `axis`. The axis means nothing, and may be out of range, for a parameter with one value."""
    if not data.rank or parameter.shape in ((), (1,)):
        return 1
    return data.shape[dims.normalize_axis(axis, data.rank)]


@operator("qnn.quantize", Fusion.ELEMENTWISE, is_quantized=True)
def quantize(
    data: TensorType, output_scale: NonZero, output_zero_point: TensorType, *, out_dtype: DType, axis: int = -1
) -> Type:
    """`round(data / scale) + zero_point` in float32, saturated to `out_dtype`: int32, or an integer of 4 to 16 bits.

    Here and in the other `qnn` operators, a scale is float32 and a zero point is int32. Each is a scalar, or where
    there is an `axis`, it may be a vector along that axis. NaN becomes the greatest integer.
    """
    require_dtype(data.dtype, ["float32"], "data")
    require_dtype(out_dtype, QUANTIZED, "out_dtype")
    require_per_channel(data, output_scale, output_zero_point, axis, "output")
    return data.with_dtype(out_dtype)


@operator("qnn.dequantize", Fusion.ELEMENTWISE, is_quantized=True)
def dequantize(
    data: TensorType, input_scale: NonZero, input_zero_point: TensorType, *, out_dtype: DType, axis: int = -1
) -> Type:
    """`(data - zero_point) * scale` in float32, saturated to `out_dtype`: float32 or float16."""
    require_dtype(data.dtype, QUANTIZED, "data")
    require_dtype(out_dtype, ["float32", "float16"], "out_dtype")
    require_per_channel(data, input_scale, input_zero_point, axis, "input")
    return data.with_dtype(out_dtype)


def _require_linear(data: TensorType, scale: TensorType, zero_point: TensorType, axis: int, block_size: int) -> None:
    require_float(scale, "the scale")
    require_dtype(zero_point.dtype, (*QUANTIZED, *GREATEST_FLOAT8), "the zero point")
    require(block_size >= 0, f"block_size must not be negative, but is {block_size}")
    for name, parameter in (("scale", scale), ("zero point", zero_point)):
        if parameter.rank:
            size = data.shape[along := dims.normalize_axis(axis, data.rank)]
            shape = replace_dim(data.shape, along, (size + block_size - 1) // block_size) if block_size else (size,)
            expected = f"a scalar or have the shape {dims.show(shape)}"
            require(dims.shapes_may_equal(parameter.shape, shape), f"the {name} must be {expected}, but is {parameter}")


@operator("qnn.quantize_linear", Fusion.INJECTIVE, is_quantized=True)
def quantize_linear(
    data: TensorType,
    scale: NonZero,
    zero_point: TensorType,
    *,
    axis: int = 1,
    block_size: int = 0,
    saturate: bool = True,
) -> Type:
    """ONNX's QuantizeLinear, which TVM lacks: `data / scale + zero_point`, in the dtype of the zero point.

    That is one of `qnn.quantize`'s, to which the quotient is rounded with halves to even and the sum saturates, or an
    8-bit float, to which the sum saturates if `saturate`. The data and the scale are floats of one dtype.

    The scale and the zero point are each a scalar or a vector along `axis`. With a `block_size`, each is a scalar or
    has the shape of the data, with one element for each block of that many along `axis`. The last may be shorter.
    """
    _require_linear(data, scale, zero_point, axis, block_size)
    common_dtype(data, scale)
    return data.with_dtype(zero_point.dtype)


@operator("qnn.dequantize_linear", Fusion.INJECTIVE, is_quantized=True)
def dequantize_linear(
    data: TensorType, scale: NonZero, zero_point: TensorType, *, axis: int = 1, block_size: int = 0
) -> Type:
    """ONNX's DequantizeLinear: `(data - zero_point) * scale`, computed in float32, in the dtype of the scale.

    The zero point has the dtype of the data. The rest is as in `qnn.quantize_linear`.
    """
    _require_linear(data, scale, zero_point, axis, block_size)
    common_dtype(data, zero_point)
    return data.with_dtype(scale.dtype)


@operator("qnn.requantize", Fusion.ELEMENTWISE, is_quantized=True)
def requantize(
    data: TensorType,
    input_scale: NonZero,
    input_zero_point: TensorType,
    output_scale: NonZero,
    output_zero_point: TensorType,
    *,
    axis: int = -1,
    rounding: Literal["None", "UPWARD", "TONEAREST", "TFLITE"] = "None",
    compute_dtype: Literal["None", "int64", "float32", "float64"] = "None",
    out_dtype: DType = "",
) -> Type:
    """The same numbers with another scale and zero point, both scalars, saturated to `out_dtype`.

    Halves go up (`"UPWARD"`, which `"None"` means) or away from zero (`"TONEAREST"`). With `compute_dtype="int64"`,
    which `"None"` means, the ratio of the scales is applied as in `fixed_point_multiply`, and wraps in int32.

    `"TFLITE"` takes the ratio in float64, rounds it to a multiplier of 31 bits and a shift (a ratio below `2 ** -32`
    becomes 0), and applies these as `fixed_point_multiply` does with that rounding. Then, and with
    `compute_dtype="float64"`, the input's scale may be float64, which holds the product of two scales exactly.
    """
    require(rounding != "TFLITE" or compute_dtype in ("None", "int64"), f"TFLITE does not compute in {compute_dtype}")
    input_scale = as_float32_scale(input_scale, rounding == "TFLITE" or compute_dtype == "float64")
    require_dtype(data.dtype, (*QUANTIZED, "int64"), "data")
    require_dtype(out_dtype, QUANTIZED, "out_dtype")
    require_per_channel(data, input_scale, input_zero_point, axis, "input")
    require_per_tensor(output_scale, output_zero_point, "output")
    return data.with_dtype(out_dtype)


def _infer_simulated(data: TensorType, code: TensorType, scale: TensorType, zero_point: TensorType, axis: int) -> Type:
    require_float(data, "data")
    require_integer(code, "the dtype's code")
    require_parameter(code, code.dtype, "the dtype's code")
    require_parameter(scale, scale.dtype, "the scale", _channels(data, scale, axis))
    require_parameter(zero_point, zero_point.dtype, "the zero point", _channels(data, zero_point, axis))
    return data


@operator("qnn.simulated_quantize", Fusion.ELEMENTWISE, is_quantized=True)
def simulated_quantize(
    data: TensorType, out_dtype: TensorType, output_scale: NonZero, output_zero_point: TensorType, *, axis: int = -1
) -> Type:
    """`qnn.quantize` that stays in floats. `out_dtype` is 1 for int8, 2 for uint8, 3 for int32, or 0 for no change."""
    return _infer_simulated(data, out_dtype, output_scale, output_zero_point, axis)


@operator("qnn.simulated_dequantize", Fusion.ELEMENTWISE, is_quantized=True)
def simulated_dequantize(
    data: TensorType,
    in_dtype: TensorType,
    input_scale: NonZero,
    input_zero_point: TensorType,
    *,
    out_dtype: DType = "",
    axis: int = -1,
) -> Type:
    """`qnn.dequantize` of floats, which keep their dtype. `in_dtype` is a code, as in `qnn.simulated_quantize`."""
    require(out_dtype in ("", data.dtype), f"out_dtype must be empty or {data.dtype}, not {out_dtype}")
    return _infer_simulated(data, in_dtype, input_scale, input_zero_point, axis)


def _float32_scalars(data: TensorType, **attrs: object) -> list[Type]:
    return [scalar_type("float32")] * 3


@operator("relay.op.annotation.simulated_quantize", Fusion.ELEMENTWISE, decides=_float32_scalars)
def calibrated_quantize(
    data: TensorType,
    dom_scale: NonZero,
    clip_min: TensorType,
    clip_max: TensorType,
    *,
    kind: int,
    sign: bool = True,
    rounding: Literal["round"] = "round",
) -> Type:
    """`round(clip(data / dom_scale)) * dom_scale`: the error that quantizing will bring. All inputs are float32.

    TVM's automatic quantizer writes it. `kind` is 1 for an input, 2 for a weight, 3 for an activation, or 0 for no
    change. The other inputs are scalars, and `sign` must be True.
    """
    require_dtype(data.dtype, ["float32"], "data")
    for scalar in (dom_scale, clip_min, clip_max):
        require(scalar == scalar_type("float32"), f"the scale and the bounds must be float32 scalars, not {scalar}")
    require(kind in range(4), f"kind must be from 0 to 3, not {kind}")
    require(sign, "sign must be True")
    return data
