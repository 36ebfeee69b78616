"""Convolutions.

A convolution ties three tensors together: its data, its weight and its result. The convolution, its transpose and
`nn.conv2d_backward_weight` each compute one of them from the other two, so the three are one another's gradients.
"""

from functools import partial
from typing import Any, NamedTuple

from relay.ir import dims
from relay.ir.build import call, tensor_type
from relay.ir.composites.sampling import relayout
from relay.ir.composites.shapes import cast_to, reshape_to
from relay.ir.gradient.like import reshape_like, slice_like
from relay.ir.gradient.rule import rule
from relay.ir.gradient.rules.shapes import layout_transform
from relay.ir.nodes import Call, Expr
from relay.ir.ops.convolution import plan_backward_weight, plan_convolution
from relay.ir.ops.windows import Window


class _Tied(NamedTuple):
    """Three tensors in plain layouts: (N, C, ...), (O, C / groups, ...) and (N, O, ...).

    The one that is asked for gives only its shape.
    """

    data: Expr
    weight: Expr
    result: Expr
    window: Window
    groups: int

    def _attrs(self) -> dict[str, Any]:
        _, strides, dilation, before, after = zip(*self.window)
        return {"strides": strides, "dilation": dilation, "padding": before + after, "groups": self.groups}

    def for_result(self) -> Expr:
        return call(f"nn.conv{len(self.window)}d", self.data, self.weight, **self._attrs())

    def for_data(self) -> Expr:
        lengths, positions = tensor_type(self.data).shape[2:], tensor_type(self.result).shape[2:]
        unreached = [length - axis.measure_cover(count) for axis, length, count in zip(self.window, lengths, positions)]
        extra = [size if isinstance(size, int) else axis.stride - 1 for size, axis in zip(unreached, self.window)]
        name = f"nn.conv{len(self.window)}d_transpose"
        spread = call(name, self.result, self.weight, output_padding=extra, **self._attrs())
        return spread if dims.is_static(tuple(unreached)) else slice_like(spread, self.data)

    def for_weight(self) -> Expr:
        size, attrs = tuple(axis.size for axis in self.window), self._attrs()
        if len(size) == 2 and dims.is_static(size):
            layouts = {"kernel_layout": "NCHW", "out_layout": "OIHW"}
            return call("nn.conv2d_backward_weight", self.result, self.data, kernel_size=size, **layouts, **attrs)
        # The result slides over the data as a weight does, with the batch in place of the channels.
        spatial = range(2, 2 + len(size))
        swapped = partial(call, "transpose", axes=[1, 0, *spatial])
        grouped = call("reshape", self.data, newshape=[0, -4, self.groups, -1, -2])
        data = call(
            "reshape", call("transpose", grouped, axes=[2, 1, 0, *(n + 1 for n in spatial)]), newshape=[0, -3, -2]
        )
        attrs |= {"strides": attrs["dilation"], "dilation": attrs["strides"]}
        return slice_like(swapped(call(f"nn.conv{len(size)}d", data, swapped(self.result), **attrs)), self.weight)


@rule(*(f"nn.conv{rank}d{kind}" for rank in (1, 2, 3) for kind in ("", "_transpose")), wrt=(0, 1))
@rule("nn.conv2d_backward_weight", wrt=(0, 1))
def convolution(wrt: int, grad: Expr, result: Call, first: Expr, second: Expr, **attrs: Any) -> Expr:
    shapes = tensor_type(first).shape, tensor_type(second).shape
    # For the first input, the second and the result: its part in the convolution, and how the call arranges it.
    if result.op.name == "nn.conv2d_backward_weight":  # type: ignore[attr-defined]
        plan = plan_backward_weight(*shapes, **attrs)
        parts, window = {"result": plan.result, "data": plan.data, "weight": plan.weight}, plan.window
    elif "output_padding" in attrs:
        plan = plan_convolution(*shapes, **attrs)
        parts = {"result": plan.data, "weight": plan.weight, "data": plan.result}
        window = tuple(axis._replace(after=axis.after - n) for axis, n in zip(plan.window, attrs["output_padding"]))
    else:
        plan = plan_convolution(*shapes, **attrs)
        parts, window = {"data": plan.data, "weight": plan.weight, "result": plan.result}, plan.window

    stored, dtype = dict(zip(parts, (first, second, grad))), tensor_type(grad).dtype
    plain = {part: relayout(cast_to(stored[part], dtype), each.layout, each.plain) for part, each in parts.items()}
    wanted, given = list(parts)[wrt], list(parts)[-1]
    # Blocks of channels in a result may be filled up with zeros.
    plain[given] = _cut_to(plain[given], parts[given].shape)
    weight = _ungroup(plain["weight"], plain["result"], len(window))
    found = getattr(_Tied(plain["data"], weight, plain["result"], window, plan.groups), f"for_{wanted}")()
    if wanted == "weight" and weight is not plain["weight"]:
        found = reshape_like(found, plain["weight"])
    layout, plain_layout, _ = parts[wanted]
    if layout == plain_layout:
        return found
    return layout_transform(found, result, stored[wanted], src_layout=layout, dst_layout=plain_layout)


def _cut_to(tensor: Expr, shape: dims.Shape) -> Expr:
    sizes = zip(tensor_type(tensor).shape, shape)
    ends = {axis: wanted for axis, (size, wanted) in enumerate(sizes) if not dims.may_equal(size, wanted)}
    if not ends:
        return tensor
    return call("strided_slice", tensor, begin=[0] * len(ends), end=list(ends.values()), axes=list(ends))


def _ungroup(weight: Expr, result: Expr, rank: int) -> Expr:
    """A weight as (O, C / groups, ...). It may come with an axis of groups, or if depthwise as (C, multiplier, ...)."""
    shape, channels = tensor_type(weight).shape, tensor_type(result).shape[1]
    if len(shape) > rank + 2:
        return call("reshape", weight, newshape=[-3, -2])
    return weight if dims.may_equal(shape[0], channels) else reshape_to(weight, (channels, 1, *shape[2:]))
