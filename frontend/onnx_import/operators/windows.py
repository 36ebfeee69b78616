"""The geometry that convolutions and pools share."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypedDict, Unpack

from relay.frontend.onnx_import.sizes import Size, max_size
from relay.frontend.onnx_import.tensors import iota, is_static, pad, unsqueeze
from relay.frontend.onnx_import.values import ShapedExpr, expect
from relay.ir.attrs import Ints


class WindowAttrs(TypedDict, total=False):
    strides: Ints
    dilations: Ints
    pads: Ints
    auto_pad: str


class Axis(NamedTuple):
    """A window on an axis of `length`. Unlike in a `WindowAxis`, the padding may be a formula of that length."""

    length: Size
    taps: Size
    stride: int
    dilation: int
    before: Size
    after: Size

    @property
    def extent(self) -> Size:
        return (self.taps - 1) * self.dilation + 1

    @property
    def places(self) -> Size:
        return (self.length + self.before + self.after - self.extent) // self.stride + 1

    def span(self, places: Size) -> Size:
        """How much of the padded axis the window covers in so many places."""
        return (places - 1) * self.stride + self.extent

    def with_padding(self, padding: Size, auto_pad: str) -> "Axis":
        half = padding // 2
        before = half if auto_pad == "SAME_UPPER" else padding - half
        return self._replace(before=before, after=padding - before)

    def indices(self, places: Size) -> ShapedExpr:
        """The index that each tap reads at each place, as (places, taps). Some may lie in the padding."""
        return unsqueeze(iota(places) * self.stride - self.before, 1) + iota(self.taps) * self.dilation


def plan_window(lengths: Sequence[Size], taps: Sequence[Size], **window: Unpack[WindowAttrs]) -> list[Axis]:
    rank, auto_pad = len(lengths), window.get("auto_pad", "NOTSET")
    expect(auto_pad in ("", "NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"), f"auto_pad cannot be {auto_pad!r}")
    strides, dilations = window.get("strides") or (1,) * rank, window.get("dilations") or (1,) * rank
    pads = (auto_pad != "VALID" and window.get("pads")) or (0,) * 2 * rank
    fits = 0 < rank == len(taps) == len(strides) == len(dilations) and len(pads) == 2 * rank
    expect(fits, f"the kernel, strides, dilations and pads do not all suit an input with {rank} spatial axes")
    expect(min(*strides, *dilations) > 0, "strides and dilations must be positive")
    axes = list(map(Axis, lengths, taps, strides, dilations, pads, pads[rank:]))
    if not auto_pad.startswith("SAME"):
        return axes
    needed = [axis.span((axis.length - 1) // axis.stride + 1) - axis.length for axis in axes]
    return [axis.with_padding(max_size(each, 0), auto_pad) for axis, each in zip(axes, needed)]


def apply_padding(data: ShapedExpr, axes: list[Axis], fill: ShapedExpr | float) -> tuple[ShapedExpr, dict[str, Any]]:
    """The input and the attributes of Relay's operator. Padding that is not known goes into the input, as `fill`."""
    padding = [*(axis.before for axis in axes), *(axis.after for axis in axes)]
    if not is_static(padding):
        data, padding = pad(data, [(axis.before, axis.after) for axis in axes], fill), [0] * len(padding)
    strides, dilation = [axis.stride for axis in axes], [axis.dilation for axis in axes]
    return data, {"strides": strides, "dilation": dilation, "padding": padding}
