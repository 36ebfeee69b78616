"""Builders of the `nn.` operators. One integer stands for every spatial axis, in padding, strides and the like."""

from typing import Any

from relay.expr import TupleWrapper
from relay.ir.builders import make
from relay.ir.declaration import REQUIRED
from relay.ir.nodes import Constant as Constant
from relay.ir.nodes import Expr
from relay.op.signatures import builder, publish

_TRANSPOSED = "data weight strides padding dilation groups ... output_padding out_dtype"
_BACKWARD = (
    "grad:data data:weight ... grad_layout:data_layout data_layout:kernel_layout kernel_layout:out_layout out_dtype"
)
_BLOCKED = "data kernel:weight ..."
_POOL_GRADIENT = "out_grad:grad data pool_size strides padding layout out_layout ceil_mode"

conv1d = builder("nn.conv1d", strides=1, padding=0, dilation=1)
conv2d = builder("nn.conv2d")
conv3d = builder("nn.conv3d")
deformable_conv2d = builder("nn.deformable_conv2d")
conv1d_transpose = builder("nn.conv1d_transpose", _TRANSPOSED)
conv2d_transpose = builder("nn.conv2d_transpose", _TRANSPOSED)
conv3d_transpose = builder("nn.conv3d_transpose", _TRANSPOSED)
conv2d_backward_weight = builder("nn.conv2d_backward_weight", _BACKWARD, data_layout="NCHW", kernel_layout="OIHW")
correlation = builder("nn.correlation", layout=REQUIRED)

avg_pool1d = builder("nn.avg_pool1d", pool_size=(1,))
avg_pool2d = builder("nn.avg_pool2d", pool_size=(1, 1))
avg_pool3d = builder("nn.avg_pool3d", pool_size=(1, 1, 1))
max_pool1d = builder("nn.max_pool1d", pool_size=(1,))
max_pool2d = builder("nn.max_pool2d", pool_size=(1, 1))
max_pool3d = builder("nn.max_pool3d", pool_size=(1, 1, 1))
adaptive_avg_pool1d = builder("nn.adaptive_avg_pool1d", output_size=None)
adaptive_avg_pool2d = builder("nn.adaptive_avg_pool2d", output_size=None)
adaptive_avg_pool3d = builder("nn.adaptive_avg_pool3d", output_size=None)
adaptive_max_pool1d = builder("nn.adaptive_max_pool1d", output_size=None)
adaptive_max_pool2d = builder("nn.adaptive_max_pool2d", output_size=None)
adaptive_max_pool3d = builder("nn.adaptive_max_pool3d", output_size=None)
global_avg_pool2d = builder("nn.global_avg_pool2d")
global_max_pool2d = builder("nn.global_max_pool2d")
avg_pool2d_grad = builder("nn.avg_pool2d_grad", f"{_POOL_GRADIENT} count_include_pad", pool_size=(1, 1), dilation=())
max_pool2d_grad = builder("nn.max_pool2d_grad", _POOL_GRADIENT, pool_size=(1, 1), dilation=())

batch_flatten = builder("nn.batch_flatten")
bias_add = builder("nn.bias_add")
dense = builder("nn.dense")
fast_softmax = builder("nn.fast_softmax")
log_softmax = builder("nn.log_softmax")
nll_loss = builder("nn.nll_loss", ignore_index=-100)
prelu = builder("nn.prelu")
relu = builder("nn.relu")
softmax = builder("nn.softmax")
batch_matmul = builder("nn.batch_matmul", transpose_b=True)
cross_entropy = builder("nn.cross_entropy", "predictions:x targets:y")
cross_entropy_with_logits = builder("nn.cross_entropy_with_logits", "predictions:x targets:y")
dropout_raw = builder("nn.dropout")
leaky_relu = builder("nn.leaky_relu", alpha=0.01)

batch_norm = builder("nn.batch_norm", results=3)
group_norm = builder("nn.group_norm", num_groups=REQUIRED)
instance_norm = builder("nn.instance_norm")
l2_normalize = builder("nn.l2_normalize")
layer_norm = builder("nn.layer_norm")
lrn = builder("nn.lrn", bias=2, alpha=1e-5)

batch_to_space_nd = builder("nn.batch_to_space_nd")
depth_to_space = builder("nn.depth_to_space", block_size=REQUIRED)
dilate = builder("nn.dilate", "data:x ...", strides=REQUIRED)
fifo_buffer = builder("nn.fifo_buffer", axis=REQUIRED)
mirror_pad = builder("nn.mirror_pad", "... mode")
pad = builder("nn.pad", "data pad_width ...", pad_value=0)
space_to_batch_nd = builder("nn.space_to_batch_nd", pad_value=0)
space_to_depth = builder("nn.space_to_depth", "data block_size layout", block_size=REQUIRED, mode="")
upsampling = builder("nn.upsampling", scale_h=1, scale_w=1)
upsampling3d = builder("nn.upsampling3d", scale_d=1, scale_h=1, scale_w=1)

bitpack = builder("nn.bitpack", bit_axis=2, pack_type="uint32")
bitserial_conv2d = builder(
    "nn.bitserial_conv2d", "data weight strides padding channels ...", pack_dtype="uint32", out_dtype="int16"
)
bitserial_dense = builder("nn.bitserial_dense", pack_dtype="uint32", out_dtype="int16")

contrib_conv2d_nchwc = builder("nn.contrib_conv2d_NCHWc", _BLOCKED, data_layout="NCHW8c")
contrib_dense_pack = builder("nn.contrib_dense_pack", "data weight weight_layout ...")
contrib_depthwise_conv2d_nchwc = builder("nn.contrib_depthwise_conv2d_NCHWc", _BLOCKED, data_layout="NCHW8c")
contrib_conv2d_gemm_weight_transform = builder("nn.contrib_conv2d_gemm_weight_transform")
contrib_conv2d_gemm_without_weight_transform = builder("nn.contrib_conv2d_gemm_without_weight_transform")
contrib_conv2d_winograd_nnpack_weight_transform = builder("nn.contrib_conv2d_winograd_nnpack_weight_transform")
contrib_conv2d_winograd_weight_transform = builder("nn.contrib_conv2d_winograd_weight_transform")
contrib_conv2d_winograd_without_weight_transform = builder("nn.contrib_conv2d_winograd_without_weight_transform")
contrib_conv3d_winograd_weight_transform = builder("nn.contrib_conv3d_winograd_weight_transform")
contrib_conv3d_winograd_without_weight_transform = builder("nn.contrib_conv3d_winograd_without_weight_transform")


def dropout(data: Expr, rate: float = 0.5) -> Expr:
    """The first result of `dropout_raw`, which is `data` itself: programs run as in inference."""
    return TupleWrapper(dropout_raw(data, rate), 2)[0]


def matmul(
    tensor_a: Expr,
    tensor_b: Expr,
    units: int | None = None,
    out_dtype: str = "",
    transpose_a: bool = False,
    transpose_b: bool = False,
) -> Expr:
    """A matrix product. With only `tensor_b` transposed, it is built as `dense`."""
    if transpose_b and not transpose_a:
        return dense(tensor_a, tensor_b, units, out_dtype)
    transposes = {"transpose_a": transpose_a, "transpose_b": transpose_b}
    return make("nn.matmul", tensor_a, tensor_b, units=units, out_dtype=out_dtype, **transposes)


def global_avg_pool1d(data: Expr, layout: str = "NCW", out_layout: str = "") -> Expr:
    """The mean of each channel."""
    return adaptive_avg_pool1d(data, 1, layout, out_layout)


def global_avg_pool3d(data: Expr, layout: str = "NCDHW", out_layout: str = "") -> Expr:
    """The mean of each channel."""
    return adaptive_avg_pool3d(data, 1, layout, out_layout)


def global_max_pool1d(data: Expr, layout: str = "NCW", out_layout: str = "") -> Expr:
    """The greatest value of each channel."""
    return adaptive_max_pool1d(data, 1, layout, out_layout)


def global_max_pool3d(data: Expr, layout: str = "NCDHW", out_layout: str = "") -> Expr:
    """The greatest value of each channel."""
    return adaptive_max_pool3d(data, 1, layout, out_layout)


def sparse_add(dense_mat: Expr, sparse_mat: Any) -> Expr:
    """The sum of a dense matrix and a sparse one, which is `(data, indices, indptr)` or has those attributes."""
    return make("nn.sparse_add", dense_mat, *_unpack_sparse(sparse_mat))


def sparse_dense(dense_mat: Expr, sparse_mat: Any, sparse_lhs: bool = False) -> Expr:
    """`dense` with a sparse weight, or with `sparse_lhs` sparse data. `sparse_mat` is as in `sparse_add`."""
    return make("nn.sparse_dense", dense_mat, *_unpack_sparse(sparse_mat), sparse_lhs=sparse_lhs)


def sparse_transpose(x: Any) -> TupleWrapper:
    """The data, indices and indptr of the transpose of a square sparse matrix, which is as in `sparse_add`."""
    return TupleWrapper(make("nn.sparse_transpose", *_unpack_sparse(x)), 3)


def _unpack_sparse(matrix: Any) -> tuple[Expr, ...]:
    return (matrix.data, matrix.indices, matrix.indptr) if hasattr(matrix, "indptr") else tuple(matrix)


__all__ = publish(globals())
