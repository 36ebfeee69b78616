"""Operators on the low bits of integers, for networks whose values have only a few."""

from relay.ir import dims, dtypes
from relay.ir.attrs import Dims, DType, Ints
from relay.ir.dims import Dim
from relay.ir.errors import require
from relay.ir.op import Fusion, operator
from relay.ir.ops import products
from relay.ir.ops.constraints import require_dtype, require_integer, require_length
from relay.ir.ops.convolution import convolution_macs, plan_convolution
from relay.ir.types import TensorType, Type

_WORDS = ("uint8", "uint16", "uint32", "uint64")


def _require_low_bits(tensor: TensorType, bits: int, name: str) -> None:
    require_integer(tensor, name)
    require(1 <= bits <= 8, f"the number of bits of {name} must be from 1 to 8, not {bits}")


def _require_operands(data: TensorType, data_bits: int, weight: TensorType, weight_bits: int, pack_dtype: str) -> None:
    _require_low_bits(data, data_bits, "data")
    _require_low_bits(weight, weight_bits, "weight")
    require_dtype(pack_dtype or _WORDS[0], _WORDS, "pack_dtype")


@operator("nn.bitpack", Fusion.INJECTIVE)
def bitpack(
    data: TensorType,
    *,
    bits: int = 1,
    pack_axis: int = 1,
    bit_axis: int = -1,
    pack_type: DType = "",
    name: str = "BitPack",
) -> Type:
    """Splits integers into planes of their lowest `bits` (at most 8), along a new axis at `bit_axis`.

    Neighbours along `pack_axis` then fill words of the unsigned `pack_type`, from the top bit down. `name` is a label.
    """
    _require_low_bits(data, bits, "data")
    require_dtype(pack_type, _WORDS, "pack_type")
    shape, width = list(data.shape), dtypes.bits(pack_type)
    pack_axis = dims.normalize_axis(pack_axis, data.rank)
    require(dims.may_equal(shape[pack_axis] % width, 0), f"{shape[pack_axis]} bits do not fill words of {width}")
    shape[pack_axis] //= width
    shape.insert(dims.normalize_axis(bit_axis, data.rank + 1), bits)
    return TensorType(shape, pack_type)


@operator("nn.bitserial_dense", Fusion.ANCHOR)
def bitserial_dense(
    data: TensorType,
    weight: TensorType,
    *,
    units: Dim | None = None,
    data_bits: int = 1,
    weight_bits: int = 1,
    pack_dtype: DType = "",
    out_dtype: DType = "",
    unipolar: bool = True,
) -> Type:
    """`nn.dense` of the lowest `data_bits` and `weight_bits`, at most 8, of integers.

    If `unipolar`, a clear bit of the weight counts as -1. `pack_dtype` does not change the result. A weight of rank 3
    is already packed, by `nn.bitpack` with `pack_axis=1` and `bit_axis=1`.
    """
    _require_operands(data, data_bits, weight, weight_bits, pack_dtype)
    if weight.rank == 3:
        rows, planes, words = weight.shape
        require_dtype(weight.dtype, _WORDS, "a packed weight")
        require(
            dims.may_equal(planes, weight_bits), f"weight_bits is {weight_bits}, but the weight has {planes} planes"
        )
        weight = weight.with_shape((rows, words * dtypes.bits(weight.dtype)))
    return products.dense(data, weight, units=units, out_dtype=out_dtype)


@operator("nn.bitserial_conv2d", Fusion.ANCHOR, spatial_rank=2, macs=convolution_macs)
def bitserial_conv2d(
    data: TensorType,
    weight: TensorType,
    *,
    strides: Ints = (1, 1),
    padding: Ints = (0, 0),
    kernel_size: Dims = (3, 3),
    channels: Dim | None = None,
    activation_bits: int = 1,
    weight_bits: int = 1,
    data_layout: str = "NCHW",
    kernel_layout: str = "OIHW",
    pack_dtype: DType = "",
    out_dtype: DType = "",
    unipolar: bool = True,
) -> Type:
    """`nn.conv2d` of the lowest bits of integers, which count as in `nn.bitserial_dense`. The weight is not packed."""
    _require_operands(data, activation_bits, weight, weight_bits, pack_dtype)
    require_length(strides, 2, "strides")
    geometry = (strides, padding, (1, 1), 1, channels, kernel_size, data_layout, kernel_layout, "")
    plan = plan_convolution(data.shape, weight.shape, *geometry)
    return TensorType(plan.result.stored_shape, out_dtype or data.dtype)
