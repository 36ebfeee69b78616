"""The class in which TVM 0.19 keeps each operator's attributes. JSON names it, and text sometimes must."""

import re

# Each class, less `relay.attrs.` and `Attrs`, with its operators. One with `*` holds strings in place, not as nodes.
_TABLE = """
AdaptivePool1D* nn.adaptive_avg_pool1d nn.adaptive_max_pool1d
AdaptivePool2D* nn.adaptive_avg_pool2d nn.adaptive_max_pool2d
AdaptivePool3D* nn.adaptive_avg_pool3d nn.adaptive_max_pool3d
AffineGrid image.affine_grid
AllClassNonMaximumSuppression* vision.all_class_non_max_suppression
AllocStorage memory.alloc_storage
AllocTensor memory.alloc_tensor
Arange arange
ArgReduce argmax argmin
Argsort argsort sort
AutoSchedulerLayoutTransform* auto_scheduler_layout_transform
AvgPool1D* nn.avg_pool1d
AvgPool2D nn.avg_pool2d nn.avg_pool2d_grad qnn.avg_pool2d
AvgPool3D* nn.avg_pool3d
BatchMatmul nn.batch_matmul qnn.batch_matmul
BatchNorm nn.batch_norm
BatchToSpaceND nn.batch_to_space_nd
BiasAdd nn.bias_add
BinaryConv2D* nn.bitserial_conv2d
BinaryDense nn.bitserial_dense
BitPack* nn.bitpack
Broadcast qnn.add qnn.mul qnn.subtract
CallLowered call_lowered
Cast cast reinterpret
CastHint annotation.cast_hint
Clip clip
Compiler* annotation.compiler_begin annotation.compiler_end
Concatenate concatenate qnn.concatenate
Conv1D nn.conv1d
Conv1DTranspose* nn.conv1d_transpose
Conv2D nn.contrib_conv2d_NCHWc nn.contrib_conv2d_gemm_without_weight_transform nn.contrib_depthwise_conv2d_NCHWc
    nn.conv2d nn.conv2d_backward_weight qnn.conv2d
Conv2DTranspose* nn.conv2d_transpose qnn.conv2d_transpose
Conv2DWinograd nn.contrib_conv2d_winograd_without_weight_transform
Conv2DWinogradNNPACKWeightTransform nn.contrib_conv2d_winograd_nnpack_weight_transform
Conv3D nn.conv3d
Conv3DTranspose nn.conv3d_transpose
Conv3DWinograd* nn.contrib_conv3d_winograd_without_weight_transform
ConvGemmWeightTransform nn.contrib_conv2d_gemm_weight_transform
ConvWinogradWeightTransform nn.contrib_conv2d_winograd_weight_transform nn.contrib_conv3d_winograd_weight_transform
Correlation nn.correlation
CropAndResize* image.crop_and_resize
DFT dft
Debug debug
DeformableConv2D* nn.deformable_conv2d
Dense nn.dense qnn.dense
DensePack nn.contrib_dense_pack qnn.contrib_dense_pack
Dequantize qnn.dequantize qnn.simulated_dequantize
DeviceCopy device_copy
Dilate nn.dilate
Dilation2D* image.dilation2d
Dropout nn.dropout
DynExpandDims dyn.expand_dims
Einsum einsum
ExpandDims expand_dims
FIFOBuffer nn.fifo_buffer
FixedPointMultiply fixed_point_multiply
FixedPointMultiplyPerAxis fixed_point_multiply_per_axis
Gather gather
GatherND gather_nd
GetValidCounts vision.get_valid_counts
GlobalPool2D nn.global_avg_pool2d nn.global_max_pool2d
GridSample image.grid_sample
GroupNorm nn.group_norm
InitOp broadcast_to collapse_sum_to dyn.broadcast_to dyn.full dyn.ones dyn.zeros full ones zeros
InstanceNorm nn.instance_norm
L2Normalize nn.l2_normalize
LRN nn.lrn
LayerNorm nn.layer_norm
LayoutTransform* layout_transform
LeakyRelu nn.leaky_relu qnn.leaky_relu
Matmul nn.matmul
MatrixSetDiag matrix_set_diag
MaxPool1D* nn.max_pool1d
MaxPool2D nn.max_pool2d nn.max_pool2d_grad
MaxPool3D* nn.max_pool3d
Meshgrid* meshgrid
MetaScheduleLayoutTransform meta_schedule_layout_transform
MirrorPad* nn.mirror_pad
MultiBoxPrior vision.multibox_prior
MultiBoxTransformLoc vision.multibox_transform_loc
Multinomial random.multinomial
NLLLoss* nn.nll_loss
NdarraySize ndarray_size
NonMaximumSuppression vision.non_max_suppression
Normal random.normal
OnDevice on_device
OneHot dyn.one_hot one_hot
PRelu nn.prelu
Pad dyn.nn.pad nn.pad
Proposal vision.proposal
Quantize qnn.quantize
ROIAlign* vision.roi_align
ROIPool* vision.roi_pool
Reduce all any max mean min prod sum
RegularNonMaximumSuppression vision.regular_non_max_suppression
Repeat repeat
Requantize* qnn.requantize
Reshape contrib_reverse_reshape dyn.reshape reshape
ReshapeLike reshape_like
ReshapeTensor vm.reshape_tensor
Resize1D* image.resize1d
Resize2D* dyn.image.resize2d image.resize2d
Resize3D* image.resize3d
Reverse reverse
ReverseSequence reverse_sequence
Scanop cumprod cumsum
ScatterElements scatter_elements
ScatterND scatter_nd
SearchSorted searchsorted
SequenceMask sequence_mask
ShapeOf shape_of vm.shape_of
SimulatedQuantize qnn.simulated_quantize relay.op.annotation.simulated_quantize
SliceLike slice_like
SlidingWindow sliding_window
Softmax nn.fast_softmax nn.log_softmax nn.softmax qnn.softmax
SpaceToBatchND nn.space_to_batch_nd
SparseConv2D* nn.sparse_conv2d
SparseDense nn.internal.sparse_dense_padded nn.sparse_dense
SparseToDense sparse_to_dense
SparseTranspose nn.sparse_transpose
Split split
Squeeze dyn.squeeze squeeze
Stack stack
Stft stft
StridedSlice dyn.strided_slice strided_slice
SubPixel* nn.depth_to_space nn.space_to_depth
Take take
ThreefryGenerate random.threefry_generate
Tile dyn.tile tile
Topk* dyn.topk topk
Transpose transpose
Trilu trilu
Uniform random.uniform
Unique unique
UpSampling dyn.nn.upsampling nn.upsampling
UpSampling3D* dyn.nn.upsampling3d nn.upsampling3d
Variance variance
YoloReorg vision.yolo_reorg
"""
_ROWS = [row.split() for row in re.split(r"\n(?=\S)", _TABLE.strip())]

ATTRS_CLASSES = {name: f"relay.attrs.{kind.rstrip('*')}Attrs" for kind, *names in _ROWS for name in names}
"""By operator."""
WITH_INLINE_STRINGS = frozenset(ATTRS_CLASSES[first] for kind, first, *_ in _ROWS if kind.endswith("*"))
