"""Builders of the `qnn.` operators."""

import sys
from collections.abc import Callable
from typing import Any

from relay.ir.builders import make
from relay.ir.declaration import REQUIRED
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.op import register_op_attr
from relay.op.signatures import builder, publish

_SCALES = "input_zero_point kernel_zero_point:weight_zero_point input_scale kernel_scale:weight_scale"
_SIMULATED_DTYPES = ("disable", "int8", "uint8", "int32")

quantize = builder("qnn.quantize", "... out_dtype", out_dtype="int8")
dequantize = builder("qnn.dequantize", "... out_dtype", out_dtype="float32")
quantize_linear = builder("qnn.quantize_linear")
dequantize_linear = builder("qnn.dequantize_linear")
requantize = builder("qnn.requantize", out_dtype="int8")

add = builder("qnn.add")
mul = builder("qnn.mul")
subtract = builder("qnn.subtract")
abs = builder("qnn.abs", "x:data ...")
erf = builder("qnn.erf", "x:data ...")
exp = builder("qnn.exp", "x:data ...")
hardswish = builder("qnn.hardswish", "x:data ...")
log = builder("qnn.log", "x:data ...")
rsqrt = builder("qnn.rsqrt", "x:data ...")
sigmoid = builder("qnn.sigmoid", "x:data ...")
softmax = builder("qnn.softmax", "x:data ...")
sqrt = builder("qnn.sqrt", "x:data ...")
tanh = builder("qnn.tanh", "x:data ...")
leaky_relu = builder("qnn.leaky_relu", "x:data alpha ...")
concatenate = builder("qnn.concatenate", axis=REQUIRED)

avg_pool2d = builder(
    "qnn.avg_pool2d",
    "... padding dilation ceil_mode count_include_pad layout out_layout rounding",
    dilation=REQUIRED,
    count_include_pad=True,
    layout="NHWC",
)
batch_matmul = builder(
    "qnn.batch_matmul", "x y x_zero_point y_zero_point x_scale y_scale out_dtype", out_dtype="int32", transpose_b=True
)
contrib_dense_pack = builder(
    "qnn.contrib_dense_pack", f"data weight {_SCALES} kernel_layout:weight_layout ...", out_dtype="int32"
)
conv2d = builder(
    "qnn.conv2d", f"data kernel:weight {_SCALES} kernel_size channels ...", channels=REQUIRED, out_dtype="int32"
)
conv2d_transpose = builder(
    "qnn.conv2d_transpose",
    f"data weight {_SCALES} strides padding dilation groups ... output_padding out_dtype",
    out_dtype="int32",
)
dense = builder("qnn.dense", f"data weight {_SCALES} ...", units=REQUIRED, out_dtype="int32")


def simulated_quantize(
    data: Expr, output_scale: Expr, output_zero_point: Expr, axis: int = -1, out_dtype: str | Expr = "int8"
) -> Expr:
    """The values that `quantize` would give, as floats. `out_dtype` may be "disable", or computed as a code."""
    return _build_simulated("qnn.simulated_quantize", data, out_dtype, output_scale, output_zero_point, axis)


def simulated_dequantize(
    data: Expr, input_scale: Expr, input_zero_point: Expr, axis: int = -1, in_dtype: str | Expr = "int8"
) -> Expr:
    """The inverse of `simulated_quantize`."""
    return _build_simulated("qnn.simulated_dequantize", data, in_dtype, input_scale, input_zero_point, axis)


def _build_simulated(name: str, data: Expr, dtype: str | Expr, scale: Expr, zero_point: Expr, axis: int) -> Expr:
    require(isinstance(dtype, Expr) or dtype in _SIMULATED_DTYPES, f"{name}: the dtype is one of {_SIMULATED_DTYPES}")
    code = dtype if isinstance(dtype, Expr) else _SIMULATED_DTYPES.index(dtype)
    return make(name, data, code, *(make("reshape", each, newshape=-1) for each in (scale, zero_point)), axis=axis)


def register_qnn_legalize(op_name: str, legal_op: Callable[..., Any] | None = None, level: int = 10) -> Any:
    """`legal_op(attrs, args, types)` gives what `qnn.transform.Legalize` puts in place of a call, or None."""
    return register_op_attr(op_name, "FTVMQnnLegalize", legal_op, level)


def register_qnn_canonicalize(op_name: str, legal_op: Callable[..., Any] | None = None, level: int = 10) -> Any:
    """The same for `qnn.transform.CanonicalizeOps`."""
    return register_op_attr(op_name, "FTVMQnnCanonicalize", legal_op, level)


__all__ = publish(globals())
qnn = sys.modules[__name__]
"""TVM defines them in `relay.qnn.op.qnn`."""
