"""The integer form of each float operator. A rule that cannot give one raises a RelayError that says why."""

from collections.abc import Callable
from math import prod
from typing import NamedTuple

import numpy as np

from relay.ir import dtypes
from relay.ir.build import call, const, tuple_of
from relay.ir.composites.shapes import cast_to
from relay.ir.errors import RelayError, require, required
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.op import op_name
from relay.ir.ops.layout import parse_layout
from relay.ir.ops.shapes import permutation
from relay.ir.passes.calls import typed_call
from relay.ir.passes.fake_quantization.grids import (
    Grid,
    Operand,
    Quantized,
    addend,
    as_quantized,
    common_grid,
    on_grid,
    per_tensor,
    rounding_error,
)


class Site(NamedTuple):
    """A call that is to be converted."""

    node: Call
    operands: list[Operand]
    """Its float operands, with tuples flattened. At least one is quantized."""
    target: Grid | None
    """The one grid that its result is sure to end up on, if there is one. It is free to saturate there."""

    @property
    def data(self) -> Quantized:
        return _quantized(self.operands[0], "first input")

    @property
    def rank(self) -> int:
        return self.node.checked_type.rank

    def on(self, *values: Expr) -> Expr:
        """The same call with other first arguments."""
        return typed_call(self.node, [*values, *self.node.args[len(values) :]])

    def target_in(self, dtype: str) -> Grid | None:
        return self.target.in_dtype(dtype) if self.target else None

    def refined(self) -> Quantized:
        """The data, in int32 at the target's scale if that is finer: for operators that fall between its steps."""
        if not self.target or self.data.grid.scale.max() <= self.target.scale:
            return self.data
        grid = self.target._replace(dtype="int32")
        return Quantized(on_grid(self.data, grid, self.data.rank), grid)

    def for_averaging(self) -> Quantized:
        """`refined`, or with no target to go by, in steps 256 times as fine. An average is often far below one step."""
        data = self.data
        if self.target or data.grid.is_per_channel or dtypes.bits(data.grid.dtype) > 8:
            return self.refined()
        grid = Grid.of(data.grid.scale / 256, 0, "int32")
        return Quantized(on_grid(data, grid, data.rank), grid)


def _quantized(operand: Operand, role: str) -> Quantized:
    if not isinstance(operand, Quantized):
        raise RelayError(f"its {role} is not quantized")
    return operand


Rule = Callable[[Site], Quantized]
RULES: dict[str | None, Rule] = {}
MONOTONE: set[str | None] = set()
"""The operators that give the same whether their operands or their result saturate, and so hand a target on."""


def rule(names: str, *, is_monotone: bool = False) -> Callable[[Rule], Rule]:
    def register(convert: Rule) -> Rule:
        RULES.update(dict.fromkeys(names.split(), convert))
        MONOTONE.update(names.split() if is_monotone else ())
        return convert

    return register


@rule("broadcast_to expand_dims max min nn.batch_flatten nn.depth_to_space nn.space_to_depth", is_monotone=True)
@rule("reshape split squeeze strided_slice take tile nn.mirror_pad", is_monotone=True)
def _selection(site: Site) -> Quantized:
    return Quantized(site.on(per_tensor(site.data).value), site.data.grid)


@rule("topk")
def _topk(site: Site) -> Quantized:
    require(site.node.attrs.ret_type == "values", "it gives indices")
    return _selection(site)


@rule("transpose", is_monotone=True)
def _transpose(site: Site) -> Quantized:
    grid, rank = site.data.grid, site.rank
    if grid.is_per_channel:
        axes = permutation(rank, site.node.attrs.axes)
        grid = grid._replace(axis=axes.index(grid.axis % rank))
    return Quantized(site.on(site.data.value), grid)


def _by_channel(site: Site, data: Quantized) -> Quantized:
    """`data`, whose scale must not vary within a window."""
    channels = parse_layout(site.node.attrs.layout).letters.find("C")
    return data if data.grid.axis % data.rank == channels else per_tensor(data)


@rule("nn.max_pool1d nn.max_pool2d nn.max_pool3d nn.global_max_pool2d", is_monotone=True)
def _max_pool(site: Site) -> Quantized:
    return Quantized(site.on(_by_channel(site, site.data).value), site.data.grid)


@rule("image.resize2d")
def _resize(site: Site) -> Quantized:
    attrs = site.node.attrs
    stays_in_range = attrs.method != "cubic" and attrs.coordinate_transformation_mode != "tf_crop_and_resize"
    require(stays_in_range, "it may leave the range of its input")
    data = _by_channel(site, site.data if attrs.method == "nearest_neighbor" else site.for_averaging())
    resized = Quantized(typed_call(site.node, [data.value], out_dtype=""), data.grid)
    # A blend of integers is truncated. With no target, it is made in fine steps and rounded back to the data's own.
    return resized if site.target else Quantized(on_grid(resized, site.data.grid, site.rank), site.data.grid)


@rule("mean nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d nn.global_avg_pool2d")
def _average(site: Site) -> Quantized:
    data = site.for_averaging()
    data = per_tensor(data) if op_name(site.node) == "mean" else _by_channel(site, data)
    count, results = (_known_elements(each) for each in (data.value, site.node))
    require(site.data.most_steps(data.grid) * count < 2**31 * results, "its sums might not fit in int32")
    return Quantized(site.on(cast_to(data.value, "int32")), data.grid._replace(dtype="int32"))


def _known_elements(tensor: Expr) -> int:
    return prod(size or 1 for size in tensor.checked_type.shape if isinstance(size, int))


@rule("nn.avg_pool2d")
def _avg_pool(site: Site) -> Quantized:
    data, attrs = site.data, site.node.attrs
    grid = site.target_in(data.grid.dtype) if site.target else data.grid
    is_plain = data.grid.dtype in ("int8", "uint8") and not data.grid.is_per_channel
    if is_plain and grid and not (attrs.count_include_pad and any(attrs.padding) and grid.zero_point):
        return Quantized(call("qnn.avg_pool2d", data.value, *data.grid.inputs, *grid.inputs, **attrs), grid)
    data = site.for_averaging()
    grid = data.grid._replace(zero_point=np.zeros((), np.int32), dtype="int32")  # Padding is then 0.
    return Quantized(site.on(on_grid(_by_channel(site, data), grid, data.rank)), grid)


def _bound(data: Quantized, real: float) -> Constant:
    return const(data.grid.along(data.grid.nearest(real), data.rank), data.grid.dtype)


@rule("nn.relu", is_monotone=True)
def _relu(site: Site) -> Quantized:
    data = site.data
    zero = const(data.grid.along(data.grid.zero_point, data.rank), data.grid.dtype)
    require((zero.array == data.grid.along(data.grid.zero_point, data.rank)).all(), "its input has no zero")
    return Quantized(call("maximum", data.value, zero), data.grid)


@rule("clip", is_monotone=True)
def _clip(site: Site) -> Quantized:
    data = site.refined()
    low, high = (_bound(data, site.node.attrs[name]) for name in ("a_min", "a_max"))
    if data.grid.is_per_channel:
        return Quantized(call("minimum", call("maximum", data.value, low), high), data.grid)
    return Quantized(call("clip", data.value, a_min=low.item(), a_max=high.item()), data.grid)


def _shared_grid(site: Site) -> Grid:
    """A grid for all the operands of an operator that picks among them."""
    first, *others = site.operands
    if (
        isinstance(first, Quantized)
        and not first.grid.is_per_channel
        and all(_lies_on(each, first.grid) for each in others)
    ):
        return first.grid
    return site.target or common_grid(site.operands)


def _lies_on(operand: Operand, grid: Grid) -> bool:
    if isinstance(operand, Quantized):
        return operand.grid.matches(grid, operand.rank, operand.rank)
    return operand.array.size == 1 and bool(
        np.isclose((grid.nearest(operand.item()) - grid.zero_point) * grid.scale, operand.item(), 1e-6, 0)
    )


@rule("maximum minimum nn.pad", is_monotone=True)
def _choice(site: Site) -> Quantized:
    grid, operands = _shared_grid(site), site.operands
    return Quantized(site.on(*(on_grid(each, grid, site.rank) for each in operands)), grid)


@rule("concatenate", is_monotone=True)
def _concatenate(site: Site) -> Quantized:
    parts = [each for each in site.operands if isinstance(each, Quantized) and not each.grid.is_per_channel]
    kinds = {part.grid.dtype for part in parts}
    if len(parts) == len(site.operands) and len(kinds) == 1 and (target := site.target_in(*kinds)):
        columns = map(tuple_of, zip(*((part.value, *part.grid.inputs) for part in parts)))
        return Quantized(call("qnn.concatenate", *columns, *target.inputs, **site.node.attrs), target)
    grid = _shared_grid(site)
    return Quantized(site.on(tuple_of(on_grid(each, grid, site.rank) for each in site.operands)), grid)


@rule("nn.conv2d nn.conv2d_transpose nn.dense nn.batch_matmul")
def _product(site: Site) -> Quantized:
    name, attrs = op_name(site.node) or "", dict(site.node.attrs)
    data, weight = per_tensor(site.data), _quantized(site.operands[1], "weight")
    require(dtypes.bits(data.grid.dtype) + dtypes.bits(weight.grid.dtype) <= 24, "its sums might not fit in int32")
    outputs, axis = (0, site.rank - 1) if name == "nn.dense" else (None, -1)
    if "kernel_layout" in attrs:
        kernel = parse_layout(attrs["kernel_layout"])
        (outputs,), (axis,) = kernel.axes("O"), parse_layout(attrs["out_layout"] or attrs["data_layout"]).axes("C")
        attrs["kernel_size"] = [weight.value.checked_type.shape[n] for n in kernel.axes("HW")]
    channels = site.node.checked_type.shape[axis]
    if weight.grid.is_per_channel:
        is_by_output = (
            weight.grid.axis % weight.rank == outputs and weight.value.checked_type.shape[outputs] == channels
        )
        require(is_by_output, "the scales of its weight are not one for each channel of the result")
    attrs |= {key: channels for key in ("channels", "units") if key in attrs} | {"out_dtype": "int32"}
    scales, zero_points = zip(data.grid.inputs, weight.grid.inputs)
    value = call(f"qnn.{name.removeprefix('nn.')}", data.value, weight.value, *zero_points, *scales, **attrs)
    return Quantized(value, Grid.of(data.grid.scale * weight.grid.scale, 0, "int32", axis))


@rule("nn.bias_add")
def _bias_add(site: Site) -> Quantized:
    data, axis = site.data, site.node.attrs.axis % site.rank
    if data.grid.dtype != "int32" or (data.grid.is_per_channel and data.grid.axis % site.rank != axis):
        grid = common_grid(site.operands)
        data = Quantized(on_grid(data, grid, site.rank), grid)
    bias = addend(site.operands[1], Grid.of(data.grid.scale, 0, "int32", 0), 1, site.target)
    return Quantized(site.on(data.value, bias), data.grid)


def _constant_error(site: Site, left: Quantized, right: Quantized) -> float:
    """How far the result of a sum or a product moves if a constant among its operands is quantized as given."""
    gains = (right.grid.reach / 2, left.grid.reach / 2) if op_name(site.node) == "multiply" else (1, 1)
    return max(rounding_error(each, own.grid) * gain for each, own, gain in zip(site.operands, (left, right), gains))


def _in_eight_bits(site: Site, name: str) -> Quantized | None:
    """One `qnn` operator, if the operands and the result are bytes and a constant loses nothing that would show."""
    dtype = next(each.grid.dtype for each in site.operands if isinstance(each, Quantized))
    if dtypes.bits(dtype) > 8 or not (target := site.target_in(dtype)):
        return None
    left, right = (as_quantized(each, dtype) for each in site.operands)
    if left.grid.dtype != right.grid.dtype or _constant_error(site, left, right) > target.scale:
        return None
    inputs = (left.value, right.value, *left.grid.inputs, *right.grid.inputs, *target.inputs)
    return Quantized(call(name, *inputs, lhs_axis=left.grid.axis, rhs_axis=right.grid.axis), target)


@rule("multiply")
def _multiply(site: Site) -> Quantized:
    if narrow := _in_eight_bits(site, "qnn.mul"):
        return narrow
    left, right = (per_tensor(as_quantized(each, "int16")) for each in site.operands)
    require(dtypes.bits(left.grid.dtype) + dtypes.bits(right.grid.dtype) <= 24, "its product might not fit in int32")
    require(not site.target or _constant_error(site, left, right) <= site.target.scale, "its constant needs more bits")
    factors = (on_grid(each, Grid.of(each.grid.scale, 0, "int32"), site.rank) for each in (left, right))
    return Quantized(site.on(*factors), Grid.of(left.grid.scale * right.grid.scale, 0, "int32"))


@rule("add subtract")
def _sum(site: Site) -> Quantized:
    if narrow := _in_eight_bits(site, f"qnn.{op_name(site.node)}"):
        return narrow
    # The sum of a product and a bias stays at the product's scale. Of two such scales, the coarser holds both.
    if wides := [each for each in site.operands if isinstance(each, Quantized) and each.grid.dtype == "int32"]:
        wide = max(wides, key=lambda each: (each.real is None, each.grid.reach))
        axis = wide.grid.axis % wide.rank - wide.rank if wide.grid.is_per_channel else wide.grid.axis
        grid = Grid.of(wide.grid.scale, 0, "int32", axis)
    else:
        grid = common_grid(site.operands)
    return Quantized(site.on(*(addend(each, grid, site.rank, site.target) for each in site.operands)), grid)


@rule("abs erf exp hardswish log rsqrt sigmoid sqrt tanh nn.leaky_relu nn.softmax")
def _function(site: Site) -> Quantized:
    name, data = op_name(site.node) or "", per_tensor(site.data)
    target = required(site.target_in(data.grid.dtype), "the range of its result is not known")
    require(name != "nn.softmax" or data.grid.scale <= 1, "the scale of its input is above 1")
    inputs = (data.value, *data.grid.inputs, *target.inputs)
    return Quantized(call(f"qnn.{name.removeprefix('nn.')}", *inputs, **site.node.attrs), target)
