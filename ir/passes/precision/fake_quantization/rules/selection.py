"""The integer forms of operators that move, pick or average elements."""

from math import inf

import numpy as np

from relay.ir.analysis.calls import rebuild_call
from relay.ir.build import call, const, tuple_of
from relay.ir.errors import require, require_value
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.op import op_name
from relay.ir.ops.layout import parse_layout
from relay.ir.ops.pooling import plan_pool
from relay.ir.ops.quantization import BYTES
from relay.ir.ops.reductions import reduced_axes
from relay.ir.ops.shapes import permutation
from relay.ir.passes.precision.fake_quantization.grids import (
    GREATEST_FLOAT,
    ROUNDOFF,
    Grid,
    GridOperand,
    QuantizedTensor,
    bound_choice,
    clip_reach,
)
from relay.ir.passes.precision.fake_quantization.rescaling import (
    INT64_ROOM,
    bound_rescaled,
    can_requantize,
    center,
    choose_dtype,
    clip_steps,
    to_grid,
    to_scale,
)
from relay.ir.passes.precision.fake_quantization.site import Site, count_terms, rule


def _for_empty_extreme(site: Site) -> QuantizedTensor:
    """The maximum of nothing is the least float, or the least integer. These agree only on the target's grid."""
    target = require_value(site.target, "it may take the maximum or minimum of nothing")
    return to_grid(site.data, target)._replace(reach=target.saturate())


@rule("broadcast_to expand_dims max min nn.batch_flatten nn.depth_to_space nn.space_to_depth", is_monotone=True)
@rule("reshape split squeeze strided_slice take tile nn.mirror_pad", is_monotone=True)
def _select(site: Site) -> QuantizedTensor:
    data = site.data
    if op_name(site.node) in ("max", "min") and 0 in data.value.checked_type.shape:
        data = _for_empty_extreme(site)
    data = to_grid(data, site.target) if site.target and data.grid.is_per_channel else site.per_tensor(data)
    attrs = {"dtype": ""} if op_name(site.node) == "broadcast_to" and site.node.attrs.dtype else {}
    return data._replace(value=rebuild_call(site.node, [data.value, *site.node.args[1:]], **attrs))


@rule("topk")
def _topk(site: Site) -> QuantizedTensor:
    require(site.node.attrs.ret_type == "values", "it gives indices")
    return _select(site)


@rule("transpose", is_monotone=True)
def _transpose(site: Site) -> QuantizedTensor:
    data, rank = site.data, site.rank
    if data.grid.is_per_channel:
        axis = permutation(rank, site.node.attrs.axes).index(data.grid.axis % rank)
        data = data._replace(grid=data.grid._replace(axis=axis - rank))
    return data._replace(value=site.on(data.value))


def _by_channel(site: Site) -> QuantizedTensor:
    """The data, with a scale that does not vary within a window."""
    letters = parse_layout(site.node.attrs.layout).letters
    is_by_channel = site.data.grid.is_per_channel and letters[site.data.grid.axis] == "C"
    return site.data if is_by_channel else site.per_tensor(site.data)


def _may_have_empty_window(node: Call) -> bool:
    if "pool_size" not in node.attrs:
        return False
    for size, stride, step, before, after in plan_pool(node.args[0].checked_type.shape, **node.attrs).window or ():
        overhang = max(before, after + (stride - 1) * node.attrs.ceil_mode)
        if overhang >= count_terms([size]) or (overhang and step > 1):
            return True
    return False


@rule("nn.max_pool1d nn.max_pool2d nn.max_pool3d nn.global_max_pool2d", is_monotone=True)
def _max_pool(site: Site) -> QuantizedTensor:
    data = _for_empty_extreme(site) if _may_have_empty_window(site.node) else _by_channel(site)
    return data._replace(value=site.on(data.value))


def _refine(site: Site, data: QuantizedTensor, room: float) -> QuantizedTensor:
    """`data` in finer steps, for an operator whose result falls between its own. Its reach stays within `room`."""
    reach = max(float(data.reach.max()), 1)
    wanted = max(2**30 / reach, 1) if site.is_precise else 1 if data.grid.is_wide else 256
    return to_scale(data, data.grid.step / 2 ** np.floor(np.log2(min(wanted, room / reach))), data.grid.axis)


def _bound_blend(data: QuantizedTensor) -> QuantizedTensor:
    """The bounds of a weighted mean of its elements, which is truncated."""
    return data._replace(error=data.error + (data.drift + 8 * ROUNDOFF) * data.peak + float(data.grid.step.max()))


@rule("image.resize2d")
def _resize(site: Site) -> QuantizedTensor:
    attrs, data = site.node.attrs, _by_channel(site)
    stays_in_range = "cubic" not in attrs.method and attrs.coordinate_transformation_mode != "tf_crop_and_resize"
    require(stays_in_range, "it may leave the range of its input")
    if attrs.method != "nearest_neighbor":
        data = _bound_blend(_refine(site, data, 2**30))
        data = data._replace(reach=np.ceil(data.reach * (1 + 8 * ROUNDOFF)))  # It blends in float32.
    return data._replace(value=rebuild_call(site.node, [data.value], out_dtype=""))


def _count_averaged(node: Call) -> int:
    shape, attrs = node.args[0].checked_type.shape, node.attrs
    if op_name(node) == "mean":
        return count_terms(shape[axis] for axis in reduced_axes(len(shape), attrs.axis, attrs.exclude))
    spatial = (size for size, letter in zip(shape, parse_layout(attrs.layout).letters) if letter in "DHW")
    return count_terms(attrs.get("pool_size") or spatial)


@rule("mean nn.adaptive_avg_pool1d nn.adaptive_avg_pool2d nn.adaptive_avg_pool3d nn.global_avg_pool2d")
def _average(site: Site) -> QuantizedTensor:
    data = site.per_tensor(site.data) if op_name(site.node) == "mean" else _by_channel(site)
    count = _count_averaged(site.node)
    require(count and data.size * count <= GREATEST_FLOAT, "its sum is empty, or might overflow as a float")
    data = _refine(site, data, INT64_ROOM / 2 / count)
    terms = center(data, choose_dtype(data.reach * count))
    return center(_bound_blend(terms)._replace(value=site.on(terms.value)), choose_dtype(data.reach))


@rule("nn.avg_pool2d")
def _avg_pool(site: Site) -> QuantizedTensor:
    data, attrs = site.data, site.node.attrs
    grid = site.target_in(data.grid.dtype)
    if site.is_precise or not grid or data.grid.dtype not in BYTES or data.grid.is_per_channel:
        return _average(site)
    # `qnn.avg_pool2d` takes what is missing for the integer 0, and not for the zero point.
    takes_zeros = (attrs.count_include_pad and any(attrs.padding)) or _may_have_empty_window(site.node)
    if (takes_zeros and grid.zero_point) or not can_requantize(data, grid, _count_averaged(site.node)):
        return _average(site)
    value = call("qnn.avg_pool2d", data.value, *data.grid.inputs, *grid.inputs, **attrs)
    blend = _bound_blend(bound_rescaled(data, grid, value))
    return blend._replace(error=blend.error + (data.drift + 8 * ROUNDOFF) * data.peak)  # It saturates last.


def _miss_bounds(grid: Grid, low: float, high: float) -> float:
    """How far the bounds of a clip move if they are put on `grid`. One that no integer passes does not count."""
    least, greatest = (limit * grid.step for limit in grid.limits)
    bounds = np.maximum(low, least), np.minimum(high, greatest)
    return max(float((abs(grid.count_steps(each) * grid.step - each) - ROUNDOFF * abs(each)).max()) for each in bounds)


@rule("clip nn.relu", is_monotone=True)
def _clip(site: Site) -> QuantizedTensor:
    data, attrs = site.data, site.node.attrs
    with np.errstate(over="ignore"):
        low, high = (float(np.float32(each)) for each in (attrs.get("a_min", 0), attrs.get("a_max", inf)))
    require(low <= high, "its bounds are not in order")
    miss = _miss_bounds(data.grid, low, high)
    if miss > (0 if site.is_precise else (site.target or data.grid).step.max() / 2):
        active = const([max(low, 0), min(high, 0)], "float32")
        data = to_grid(data, site.target or site.find_fine_grid([data, active]))
        miss = float(data.grid.step) / 2
    grid, steps = data.grid, (data.grid.count_steps(low), data.grid.count_steps(high))
    if op_name(site.node) == "clip":
        data = clip_steps(data, *steps)
    else:
        zero = const(grid.along(np.asarray(np.clip(0, *grid.limits) + grid.zero_point)), grid.dtype)
        data = data._replace(value=call("maximum", data.value, zero), reach=clip_reach(data.reach, *steps))
    likely_size = max(data.likely_size, low, -high)
    return data._replace(error=max(data.error, miss), drift=max(data.drift, ROUNDOFF), likely_size=likely_size)


def _lies_on(operand: GridOperand, grid: Grid) -> bool:
    if not isinstance(operand, Constant):
        return operand.grid.matches(grid)
    real = operand.array.astype(np.float64)
    return real.size == 1 and bool(np.isclose(grid.count_steps(real) * grid.step, real, 2 * ROUNDOFF, 0).all())


def _share_grid(site: Site) -> list[QuantizedTensor]:
    """The operands of an operator that picks among them, all on one grid."""
    grid = next(each.grid for each in site.operands if isinstance(each, QuantizedTensor))
    if grid.is_per_channel or not all(_lies_on(each, grid) for each in site.operands):
        grid = site.target or site.find_fine_grid(site.operands)
    return [to_grid(each, grid) for each in site.operands]


def _pick_among(parts: list[QuantizedTensor], value: Expr) -> QuantizedTensor:
    return QuantizedTensor(value, parts[0].grid, np.max([part.reach for part in parts]), *bound_choice(parts))


@rule("maximum minimum nn.pad", is_monotone=True)
def _choose(site: Site) -> QuantizedTensor:
    parts = _share_grid(site)
    return _pick_among(parts, site.on(*(part.value for part in parts)))


@rule("concatenate", is_monotone=True)
def _concatenate(site: Site) -> QuantizedTensor:
    parts = [each for each in site.operands if isinstance(each, QuantizedTensor) and not each.grid.is_per_channel]
    kinds = {part.grid.dtype for part in parts}
    target = site.target_in(*kinds) if len(parts) == len(site.operands) and len(kinds) == 1 else None
    if target and all(can_requantize(part, target) for part in parts):
        columns = map(tuple_of, zip(*((part.value, *part.grid.inputs) for part in parts)))
        value = call("qnn.concatenate", *columns, *target.inputs, **site.node.attrs)
        return _pick_among([bound_rescaled(part, target, value) for part in parts], value)
    parts = _share_grid(site)
    return _pick_among(parts, site.on(tuple_of(part.value for part in parts)))
