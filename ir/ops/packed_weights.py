"""The forms into which TVM's back ends rearrange the weights of a convolution, and the convolutions that take them."""

from collections.abc import Callable
from typing import Any

from relay.ir import dims
from relay.ir.attrs import NO_ATTRS, DType
from relay.ir.declaration import REQUIRED, AttributeTable
from relay.ir.errors import require, require_value
from relay.ir.op import Fusion, operator
from relay.ir.ops.constraints import require_rank
from relay.ir.ops.convolution import infer_convolution, infer_weight, list_convolution_attributes
from relay.ir.ops.layout import ceil_divide
from relay.ir.types import TensorType, Type


def winograd_axes(window: dims.Shape) -> int:
    """How many of the window's last axes are transformed. A depth outside 3 to 7 is left as it is."""
    return 3 if len(window) == 3 and window[0] in range(3, 8) else 2


def _winograd_weight_rule(rank: int) -> Callable[..., Type]:
    def rule(weight: TensorType, *, tile_size: int) -> Type:
        """The weight, whose axes are O, I and the window's, in the domain of Winograd's fast convolution.

        The window must be square, with a side from 3 to 7, and `tile_size` must be from 2 to 8.
        """
        require_rank(weight, rank + 2, "weight")
        count = winograd_axes(weight.shape[2:])
        sides, depth = weight.shape[-count:], weight.shape[2:-count]
        require(2 <= tile_size <= 8, f"tile_size must be from 2 to 8, not {tile_size}")
        known = {side for side in sides if isinstance(side, int)}
        is_supported = len(known) <= 1 and known <= set(range(3, 8))
        require(is_supported, f"the window must be square, with a side from 3 to 7, but is {dims.show(sides)}")
        return weight.with_shape((*(side + tile_size - 1 for side in sides), *depth, *weight.shape[:2]))

    return rule


@operator("nn.contrib_conv2d_gemm_weight_transform", Fusion.ANCHOR)
def gemm_weight_transform(weights: TensorType, *, tile_N: int, tile_K: int) -> Type:
    """An HWIO weight as a matrix of H * W * I rows, padded with zeros and cut into tiles.

    The rows are padded to a multiple of `4 * tile_K`. A tile of 8-bit integers is transposed.
    """
    require_rank(weights, 4, "weights")
    require(tile_N > 0 and tile_K > 0, f"tile_N and tile_K must be positive, not {tile_N} and {tile_K}")
    tiles = (ceil_divide(weights.shape[3], tile_N), 4 * ceil_divide(dims.product(weights.shape[:3]), 4 * tile_K))
    return weights.with_shape(tiles + ((tile_N, tile_K) if weights.dtype in ("int8", "uint8") else (tile_K, tile_N)))


@operator(
    "nn.contrib_conv2d_winograd_nnpack_weight_transform", cannot_run="its result is private to the NNPACK library"
)
def nnpack_weight_transform(weight: TensorType, *, convolution_algorithm: int, out_dtype: DType = "") -> Type:
    """An OIHW weight in the form that NNPACK's Winograd convolution takes."""
    require_rank(weight, 4, "weight")
    return TensorType((*weight.shape[:2], 8, 8), out_dtype or weight.dtype)


_PRIVATE = "the form of its weight is private to the TVM back end that made it"


def _declare_packed(name: str, rank: int, form: str, own: AttributeTable = NO_ATTRS) -> None:
    doc = f"A convolution whose weight is already {form}. It needs `channels` and `kernel_size`."
    shares = {**own, **list_convolution_attributes(rank)}

    @operator(name, Fusion.ANCHOR, doc=doc, shares=shares, cannot_run=_PRIVATE, spatial_rank=rank)
    def rule(data: TensorType, weight: TensorType, **attrs: Any) -> Type:
        # The attributes alone decide the result, since the packed weight's shape is the back end's choice.
        [plain] = infer_weight(data, rank=rank, **attrs)
        return infer_convolution(rank, data, require_value(plain, "channels and kernel_size must be given"), attrs)


for _rank in (2, 3):
    _prefix, _tile = f"nn.contrib_conv{_rank}d_winograd", {"tile_size": (int, REQUIRED)}
    operator(f"{_prefix}_weight_transform", Fusion.ANCHOR)(_winograd_weight_rule(_rank))
    _declare_packed(f"{_prefix}_without_weight_transform", _rank, "in the Winograd domain", _tile)
_declare_packed("nn.contrib_conv2d_gemm_without_weight_transform", 2, "cut into tiles")
