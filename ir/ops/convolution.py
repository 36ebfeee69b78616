"""Convolutions in one, two and three dimensions."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from relay.ir import dims
from relay.ir.attrs import Dims, DType, Ints
from relay.ir.declaration import AttributeTable, Fusion, Precision
from relay.ir.dims import Dim, Shape
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import require_length
from relay.ir.ops.layout import parse_layout, transform_shape
from relay.ir.ops.windows import Window, make_window, spatial_axes
from relay.ir.types import TensorType, Type


class ConvolutionTensor(NamedTuple):
    """One tensor of a convolution."""

    layout: str
    """Its layout in the program."""
    plain: str
    """The layout in which the convolution is defined, such as NCHW or OIHW."""
    shape: Shape
    """Its shape in the plain layout."""

    @property
    def stored_shape(self) -> Shape:
        return transform_shape(self.shape, self.plain, self.layout)


class Convolution(NamedTuple):
    """The geometry of a convolution.

    In its plain layout, the weight reshapes to (groups, result channels of a group, data channels of a group, *window).
    A transposed convolution has the two kinds of channel the other way round, and its window slides over the result.
    """

    data: ConvolutionTensor
    weight: ConvolutionTensor
    result: ConvolutionTensor
    window: Window
    groups: int


def _arrange(shape: Shape, layout: str, plain: str) -> ConvolutionTensor:
    return ConvolutionTensor(layout, plain, transform_shape(shape, layout, plain))


def _plain_weight_layout(kernel_layout: str, rank: int, transposed: bool) -> str:
    return ("G" if "G" in kernel_layout else "") + ("IO" if transposed else "OI") + spatial_axes(rank)


def _per_group(channels: Dim, groups: int) -> Dim:
    require(groups > 0, f"groups must be positive, not {groups}")
    require(dims.may_equal(channels % groups, 0), f"{channels} channels do not divide into {groups} groups")
    return channels // groups


def _positions(window: Window, data: ConvolutionTensor) -> Shape:
    return tuple(axis.positions(length) for axis, length in zip(window, data.shape[2:]))


def _result_channels(
    data: ConvolutionTensor, weight: ConvolutionTensor, groups: int, channels: Dim | None, transposed: bool
) -> Dim:
    inputs = data.shape[1]
    *group_axis, first, second = weight.shape[: len(weight.shape) - len(data.shape) + 2]
    if group_axis:
        require(dims.may_equal(group_axis[0], groups), f"the weight has {group_axis[0]} groups, not {groups}")
        first = first * groups
    if transposed:
        taken, made = first, second * groups
    elif 1 < groups == first == inputs and channels == groups * second:
        taken, made = inputs, channels  # A depthwise weight may also have the shape (channels in, multiplier, ...).
    else:
        taken, made = second * groups, first
    _per_group(inputs, groups)
    _per_group(made, groups)
    shown = f"the weight {dims.show(weight.stored_shape)} in the layout {weight.layout}"
    require(dims.may_equal(inputs, taken), f"the data has {inputs} channels, but {shown} takes {taken}")
    require(channels is None or dims.may_equal(channels, made), f"channels is {channels}, but {shown} gives {made}")
    return channels if isinstance(channels, int) else made


def plan_convolution(
    data_shape: Shape,
    weight_shape: Shape,
    strides: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
    channels: Dim | None,
    kernel_size: Dims | None,
    data_layout: str,
    kernel_layout: str,
    out_layout: str,
    output_padding: Ints | None = None,
    **_: object,
) -> Convolution:
    """Checks and lays out a call, given its attributes. One with `output_padding` is transposed."""
    rank, transposed = len(strides), output_padding is not None
    data = _arrange(data_shape, data_layout, "NC" + spatial_axes(rank))
    weight = _arrange(weight_shape, kernel_layout, _plain_weight_layout(kernel_layout, rank, transposed))
    size = weight.shape[-rank:]
    if kernel_size is not None:
        agrees = dims.shapes_may_equal(kernel_size, size)
        require(agrees, f"kernel_size is {list(kernel_size)}, but the weight's window is {list(size)}")
        size = tuple(given if isinstance(given, int) else found for given, found in zip(kernel_size, size))
    window = make_window(size, strides, dilation, padding)
    if output_padding is None:
        lengths = _positions(window, data)
    else:
        require_length(output_padding, rank, "output_padding")
        lengths = tuple(axis.measure_cover(n) + extra for axis, n, extra in zip(window, data.shape[2:], output_padding))
        require(all(n >= 0 for n in lengths if isinstance(n, int)), f"padding {list(padding)} exceeds the result")
    shape = (data.shape[0], _result_channels(data, weight, groups, channels, transposed), *lengths)
    return Convolution(data, weight, ConvolutionTensor(out_layout or data_layout, data.plain, shape), window, groups)


def plan_backward_weight(
    grad_shape: Shape,
    data_shape: Shape,
    strides: Ints,
    padding: Ints,
    dilation: Ints,
    groups: int,
    kernel_size: Dims,
    data_layout: str,
    kernel_layout: str,
    out_layout: str,
    **_: object,
) -> Convolution:
    """The convolution whose weight a call of `nn.conv2d_backward_weight` differentiates."""
    require_length(kernel_size, 2, "kernel_size")
    grad, data = _arrange(grad_shape, data_layout, "NCHW"), _arrange(data_shape, kernel_layout, "NCHW")
    window = make_window(kernel_size, strides, dilation, padding)
    _per_group(grad.shape[1], groups)
    expected = (data.shape[0], grad.shape[1], *_positions(window, data))
    fits = dims.shapes_may_equal(grad.shape, expected)
    require(fits, f"as NCHW, grad must have shape {dims.show(expected)}, not {dims.show(grad.shape)}")
    weight = ConvolutionTensor(
        out_layout or "OIHW", "OIHW", (grad.shape[1], _per_group(data.shape[1], groups), *kernel_size)
    )
    return Convolution(data, weight, grad, window, groups)


def infer_weight(
    data: TensorType,
    *,
    rank: int,
    groups: int,
    channels: Dim | None,
    kernel_size: Dims | None,
    data_layout: str,
    kernel_layout: str,
    **others: Any,
) -> list[TensorType | None]:
    """The type of the weight, where `channels` and `kernel_size` tell it."""
    if channels is None or kernel_size is None:
        return [None]
    require_length(kernel_size, rank, "kernel_size")
    transposed = "output_padding" in others
    inputs = transform_shape(data.shape, data_layout, "NC" + spatial_axes(rank))[1]
    first, second = (inputs, channels) if transposed else (channels, inputs)
    leading = (groups, _per_group(first, groups)) if "G" in kernel_layout else (first,)
    plain = _plain_weight_layout(kernel_layout, rank, transposed)
    shape = (*leading, _per_group(second, groups), *kernel_size)
    return [data.with_shape(transform_shape(shape, plain, kernel_layout))]


def list_convolution_attributes(rank: int, *, transposed: bool = False) -> AttributeTable:
    table: AttributeTable = {
        "strides": (Ints, (1,) * rank),
        "padding": (Ints, (0, 0) if rank == 1 and not transposed else (0,) * rank),
        "dilation": (Ints, (1,) * rank),
        "groups": (int, 1),
        "channels": (Dim | None, None),
        "kernel_size": (Dims | None, None),
        "data_layout": (str, "NC" + spatial_axes(rank)),
        "kernel_layout": (str, ("IO" if transposed else "OI") + spatial_axes(rank)),
        "out_layout": (str, ""),
        "out_dtype": (DType, ""),
    }
    first = {name: table[name] for name in ("channels", "kernel_size", "strides")}
    return {**first, "output_padding": (Ints, (0,) * rank), **table} if transposed else table


CONV2D, CONV2D_TRANSPOSE = list_convolution_attributes(2), list_convolution_attributes(2, transposed=True)


def infer_convolution(rank: int, data: TensorType, weight: TensorType, attrs: Mapping[str, Any]) -> Type:
    require_length(attrs["strides"], rank, "strides")
    plan = plan_convolution(data.shape, weight.shape, **attrs)
    return TensorType(plan.result.stored_shape, attrs["out_dtype"] or data.dtype)


def _macs(image: TensorType, layout: str, weight: TensorType) -> Dim:
    """Every weight meets every position of `image`."""
    sizes = zip(parse_layout(layout).letters, image.shape)
    return dims.product(size for axis, size in sizes if axis not in "Cc") * dims.product(weight.shape)


def convolution_macs(result: TensorType, data: Type, weight: TensorType, *others: Type, **attrs: Any) -> Dim:
    return _macs(result, attrs.get("out_layout") or attrs["data_layout"], weight)


def transposed_macs(result: Type, data: TensorType, weight: TensorType, *others: Type, **attrs: Any) -> Dim:
    return _macs(data, attrs["data_layout"], weight)


def _weight_gradient_macs(weight: TensorType, grad: TensorType, data: Type, **attrs: Any) -> Dim:
    return _macs(grad, attrs["data_layout"], weight)


_CONVOLUTION = """Slides `weight`, unflipped, over the zero-padded `data`, and sums the products.

`padding` is one number, one for each axis, or all befores and then all afters. Channels divide into `groups` that do
not mix. `channels` and `kernel_size`, if given, must agree with the weight, and decide the type of one that has no
annotation. Both inputs are converted to `out_dtype`, by default that of `data`. Integers are exact, and wrap."""
_TRANSPOSED = """The gradient of `nn.conv{0}d` with respect to its data: each element adds a scaled copy of `weight`.

`padding` is cut from the result, and `output_padding` is added to the end of each axis."""


def _declare(name: str, rank: int, *, transposed: bool = False, **facts: Any) -> None:
    shares, decides = list_convolution_attributes(rank, transposed=transposed), partial(infer_weight, rank=rank)
    macs = transposed_macs if transposed else convolution_macs

    @operator(name, Fusion.ANCHOR, shares=shares, decides=decides, spatial_rank=rank, macs=macs, **facts)
    def rule(data: TensorType, weight: TensorType, **attrs: Any) -> Type:
        return infer_convolution(rank, data, weight, attrs)


for _rank in (1, 2, 3):
    _of_rank = partial(_declare, rank=_rank, precision=Precision.ALWAYS)
    _of_rank(f"nn.conv{_rank}d", doc=_CONVOLUTION)
    _of_rank(f"nn.conv{_rank}d_transpose", transposed=True, doc=_TRANSPOSED.format(_rank), short_padding=_rank == 1)
for _name in ("nn.contrib_conv2d_NCHWc", "nn.contrib_depthwise_conv2d_NCHWc"):
    _declare(_name, 2, doc="`nn.conv2d`, under the name that TVM gives it for layouts with blocks of channels.")


@operator("nn.conv2d_backward_weight", Fusion.ANCHOR, shares=CONV2D, spatial_rank=2, macs=_weight_gradient_macs)
def backward_weight(data: TensorType, weight: TensorType, *, channels: Dim | None, **attrs: Any) -> Type:
    """The gradient of `nn.conv2d` with respect to its weight, from the gradient of its result and from its data.

    `data_layout` is the layout of the first input, `kernel_layout` that of the second, and `out_layout` that of the
    weight. `kernel_size` must be given.
    """
    require_length(attrs["strides"], 2, "strides")
    require(attrs["kernel_size"], "kernel_size must be given")
    plan = plan_backward_weight(data.shape, weight.shape, **attrs)
    made = plan.result.shape[1]
    require(channels is None or dims.may_equal(channels, made), f"channels is {channels}, but the gradient has {made}")
    return TensorType(plan.weight.stored_shape, attrs["out_dtype"] or data.dtype)
