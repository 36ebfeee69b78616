"""QuantizeLinear and DequantizeLinear. `qnn.quantize` follows its definition, since it rounds halves away from zero."""

from functools import partial

import numpy as np

from relay.frontend.onnx_export.graph import find_source
from relay.frontend.onnx_export.rule import OnnxNode, dtype_of, rank_of, rule
from relay.frontend.onnx_export.sizes import sizes
from relay.frontend.onnx_export.tensors import broadcast_tensor
from relay.frontend.onnx_types import to_element_type
from relay.ir import dims, dtypes
from relay.ir.build import call, const, tensor_type
from relay.ir.composites.quantization import is_zero
from relay.ir.composites.shapes import reshape_to
from relay.ir.nodes import Constant, Expr
from relay.ir.types import TensorType


def squeeze_single(parameter: Expr) -> Expr:
    """A scale or a zero point, as a scalar if it has one element."""
    if tensor_type(parameter).shape != (1,):
        return parameter
    return Constant(parameter.array[0]) if isinstance(parameter, Constant) else reshape_to(parameter, ())


def narrow_zero_point(zero_point: Expr, dtype: str) -> Expr | None:
    """An int32 zero point in the dtype of its tensor, where ONNX has it. None unless it is sure to fit."""
    if isinstance(zero_point, Constant):
        low, high = (0, 0) if dtype == "int32" else dtypes.integer_range(dtype)
        fits = ((low <= zero_point.array) & (zero_point.array <= high)).all()
        return const(zero_point.array.squeeze(), dtype) if fits else None
    widened = find_source(zero_point, "cast")
    return squeeze_single(widened.args[0]) if widened and dtype_of(widened.args[0]) == dtype != "int32" else None


def build_linear(name: str, data: Expr, scale: Expr, zero_point: Expr, dtype: str, axis: int) -> Expr | None:
    """`qnn.quantize_linear` or `qnn.dequantize_linear` of `dtype`, from the inputs of TVM's operator."""
    narrow = narrow_zero_point(zero_point, dtype)
    if not narrow or (name, dtype) == ("qnn.quantize_linear", "int32"):
        return None
    return call(name, data, squeeze_single(scale), narrow, axis=axis)


@rule("qnn.dequantize")
def dequantize(result: TensorType, data: Expr, scale: Expr, zero_point: Expr, *, axis: int, **_: str) -> Expr | None:
    if result.dtype != "float32":
        return None
    return build_linear("qnn.dequantize_linear", data, scale, zero_point, dtype_of(data), axis)


def match_parameters(scale: Expr, zero_point: Expr) -> list[Expr]:
    """ONNX wants both in one shape."""
    shape = sizes(max(scale, zero_point, key=rank_of))

    def stretch(parameter: Expr) -> Expr:
        if isinstance(parameter, Constant) and dims.is_static(shape):
            return Constant(np.broadcast_to(parameter.array, shape))
        return broadcast_tensor(parameter, shape)

    return [each if rank_of(each) == len(shape) else stretch(each) for each in (scale, zero_point)]


def _linear(
    op_type: str,
    result: TensorType,
    data: Expr,
    scale: Expr,
    zero_point: Expr,
    *,
    axis: int,
    block_size: int,
    saturate: bool = True,
) -> Expr | None:
    is_quantizing = op_type == "QuantizeLinear"
    is_bias = not is_quantizing and is_zero(zero_point)
    if dtype_of(scale) not in ("float16", "float32") or (dtype_of(zero_point) == "int32" and not is_bias):
        return None
    inputs = [data, *match_parameters(scale, zero_point)]
    attrs = {"axis": axis % result.rank} if rank_of(inputs[1]) else {}
    if attrs and block_size:
        attrs["block_size"] = block_size
        if is_zero(zero_point):  # To store a zero for each block would enlarge the file.
            inputs.pop()
            attrs |= {"output_dtype": to_element_type(result.dtype)} if is_quantizing else {}
    return OnnxNode(op_type, tuple(inputs), result, attrs if saturate else attrs | {"saturate": 0})


rule("qnn.quantize_linear")(partial(_linear, "QuantizeLinear"))
rule("qnn.dequantize_linear")(partial(_linear, "DequantizeLinear"))
