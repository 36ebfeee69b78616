"""The integer forms of sums, products and functions."""

import numpy as np

from relay.ir import dims, dtypes
from relay.ir.analysis.calls import rebuild_call
from relay.ir.build import call
from relay.ir.errors import require, require_value
from relay.ir.op import op_name
from relay.ir.ops.layout import parse_layout
from relay.ir.ops.quantization import BYTES
from relay.ir.passes.precision.fake_quantization.grids import (
    LEAST_FLOAT,
    ROUNDOFF,
    Grid,
    GridOperand,
    QuantizedTensor,
    bound_product,
    bound_sum,
)
from relay.ir.passes.precision.fake_quantization.rescaling import (
    INT32_ROOM,
    bound_rescaled,
    can_requantize,
    center,
    choose_dtype,
    coarsen,
    find_common_grid,
    size_of,
    to_grid,
    to_scale,
)
from relay.ir.passes.precision.fake_quantization.site import (
    MOST_STEPS_OFF_IF_NARROW,
    Site,
    as_quantized,
    count_terms,
    rule,
)

NEGLIGIBLE = 2.0**-21
"""An error of this share of a value's range is like that of a few operations in float32."""
_EXACT_STEPS = 2**24
"""A float32 holds the integers up to here."""


@rule("nn.conv2d nn.conv2d_transpose nn.dense nn.batch_matmul")
def _sum_products(site: Site) -> QuantizedTensor:
    name, attrs = op_name(site.node) or "", dict(site.node.attrs)
    data, weight = site.per_tensor(site.data), as_quantized(site.operands[1], "weight")
    shape = weight.value.checked_type.shape
    outputs, axis = (0, site.rank - 1) if name == "nn.dense" else (None, -1)
    if "kernel_layout" in attrs:
        kernel = parse_layout(attrs["kernel_layout"])
        (outputs,), (axis,) = kernel.axes("O"), parse_layout(attrs["out_layout"] or attrs["data_layout"]).axes("C")
        attrs["kernel_size"] = [shape[n] for n in kernel.axes("HW")]
    summed = [size for n, size in enumerate(shape) if n != outputs]
    summed = summed if outputs is not None else [shape[-1 if attrs["transpose_b"] else -2]]
    channels = site.node.checked_type.shape[axis]
    if outputs is None or weight.grid.axis % len(shape) != outputs or shape[outputs] != channels:
        weight = site.per_tensor(weight)
    data, weight = coarsen(data, 30), coarsen(weight, 30)
    terms = count_terms(summed)
    reach = data.reach * weight.reach * terms
    grid = Grid.of(data.grid.step * weight.grid.step, 0, choose_dtype(reach), axis, site.rank)
    attrs |= {key: channels for key in ("channels", "units") if key in attrs} | {"out_dtype": grid.dtype}
    bits = max(dtypes.bits(each.grid.dtype) for each in (data, weight))
    if bits <= 16 and max(data.reach, weight.reach.max()) < 2 ** (2 * bits - 1):  # It centers them in twice the width.
        scales, zero_points = zip(data.grid.inputs, weight.grid.inputs)
        value = call(f"qnn.{name.removeprefix('nn.')}", data.value, weight.value, *zero_points, *scales, **attrs)
    else:
        value = rebuild_call(site.node, [center(each, "int32").value for each in (data, weight)], out_dtype=grid.dtype)
    # Terms may cancel and leave the floats' roundings, which are reckoned for the sizes that are known.
    term, known_terms = bound_product(data, weight), dims.product(size for size in summed if isinstance(size, int))
    error = term.error * terms + (data.drift + weight.drift) * term.likely_size * count_terms([known_terms])
    likely_size = term.likely_size * count_terms([known_terms])
    return QuantizedTensor(value, grid, reach if grid.is_per_channel else reach.max(), error, ROUNDOFF, likely_size)


def _in_dtype(operand: GridOperand, dtype: str) -> QuantizedTensor:
    """A constant gets the scale that suits it best."""
    if isinstance(operand, QuantizedTensor):
        return operand
    least, greatest = dtypes.integer_range(dtype)
    middle = (least + greatest + 1) // 2
    return to_grid(operand, Grid.of((size_of(operand) or 1) / (greatest - middle), middle, dtype))


def _in_eight_bits(site: Site, name: str) -> QuantizedTensor | None:
    """One `qnn` operator, if the operands and the result are bytes."""
    dtype = next(each.grid.dtype for each in site.operands if isinstance(each, QuantizedTensor))
    if site.is_precise or dtypes.bits(dtype) > 8 or not (target := site.target_in(dtype)):
        return None
    left, right = (_in_dtype(each, dtype) for each in site.operands)
    if left.grid.dtype != right.grid.dtype:
        return None
    inputs = (left.value, right.value, *left.grid.inputs, *right.grid.inputs, *target.inputs)
    value = call(name, *inputs, lhs_axis=left.grid.axis_in(left.value), rhs_axis=right.grid.axis_in(right.value))
    if name == "qnn.mul":
        reach, step = left.reach.max() * right.reach.max(), left.grid.step.max() * right.grid.step.max()
        product = QuantizedTensor(value, Grid.of(step, 0, "int32"), reach)
        require(left.grid.step.min() * right.grid.step.min() >= LEAST_FLOAT, "the product of its scales underflows")
        fits, deviation = reach <= INT32_ROOM and can_requantize(product, target), bound_product(left, right)
        rounding = float(target.step) / 2
    else:
        fits, deviation = all(can_requantize(each, target, 2) for each in (left, right)), bound_sum(left, right)
        rounding = sum(bound_rescaled(each, target, value).error - each.error for each in (left, right))
    result = QuantizedTensor(value, target, target.saturate(), deviation.error + rounding, deviation.drift)
    return result if fits and result.steps_off <= MOST_STEPS_OFF_IF_NARROW else None


@rule("multiply")
def _multiply(site: Site) -> QuantizedTensor:
    if narrow := _in_eight_bits(site, "qnn.mul"):
        return narrow
    left, right = (
        coarsen(site.per_tensor(each), 30)
        if isinstance(each, QuantizedTensor)
        else to_grid(each, find_common_grid([each], 30 if site.is_precise else 15))
        for each in site.operands
    )
    reach = left.reach * right.reach
    grid = Grid.of(left.grid.step * right.grid.step, 0, choose_dtype(reach))
    value = site.on(*(center(each, grid.dtype).value for each in (left, right)))
    return QuantizedTensor(value, grid, reach, *bound_product(left, right))


def _align_terms(site: Site, grid: Grid) -> list[QuantizedTensor]:
    """The two terms of a sum at the scale of `grid`."""
    axes = grid.axis, -1 if op_name(site.node) == "nn.bias_add" else grid.axis
    return [to_scale(each, grid.scale, axis) for each, axis in zip(site.operands, axes)]


def _find_term_grid(site: Site, position: int) -> Grid | None:
    """That of a term which is wide already, as a product is, if the other can be brought to it."""
    term, other = site.operands[position], site.operands[1 - position]
    if not (isinstance(term, QuantizedTensor) and term.grid.is_wide):
        return None
    if op_name(site.node) == "nn.bias_add":
        is_along_bias = not term.grid.is_per_channel or term.grid.axis % site.rank == site.node.attrs.axis % site.rank
        return term.grid if position == 0 and is_along_bias else None
    return term.grid if not isinstance(other, QuantizedTensor) or other.grid.aligns_with(term.grid) else None


def _is_bias(site: Site, position: int) -> bool:
    return site.node.args[position].checked_type.shape != site.node.checked_type.shape


@rule("add subtract nn.bias_add")
def _add(site: Site) -> QuantizedTensor:
    if op_name(site.node) != "nn.bias_add" and (narrow := _in_eight_bits(site, f"qnn.{op_name(site.node)}")):
        return narrow
    # The sum of a product and a bias stays at the product's scale. Of two such scales, the coarser holds both.
    wide = [(not _is_bias(site, n), grid.step.max(), n, grid) for n in (0, 1) if (grid := _find_term_grid(site, n))]
    terms = _align_terms(site, max(wide)[-1]) if wide else []
    if not terms or (site.is_precise and max(t.error for t in terms) > NEGLIGIBLE * min(t.peak for t in terms)):
        terms = _align_terms(site, site.find_fine_grid(site.operands))
    for position, operand in enumerate(site.operands):
        # Two biases of 2^31 steps would leave only the floats' roundings if they cancelled. The integers stay right.
        if _is_bias(site, position) and isinstance(operand, QuantizedTensor) and operand.reach.max() >= 2**31:
            terms[position] = terms[position]._replace(likely_size=_EXACT_STEPS * float(operand.grid.step.max()))
    reach = np.asarray(terms[0].reach + terms[1].reach)
    left, right = (center(term, choose_dtype(reach)) for term in terms)
    return QuantizedTensor(site.on(left.value, right.value), left.grid, reach, *bound_sum(left, right))


@rule("erf exp hardswish log rsqrt sigmoid sqrt tanh nn.leaky_relu nn.softmax")
def _apply_function(site: Site) -> QuantizedTensor:
    name, data = op_name(site.node) or "", site.data
    is_plain = data.grid.dtype in BYTES and not data.grid.is_per_channel and not data.error
    require(is_plain, "its input is not bytes with one scale")
    target = require_value(site.target_in(data.grid.dtype), "the range of its result is not known")
    require(name != "nn.softmax" or data.grid.scale <= 1, "the scale of its input is above 1")
    steps_off = 0.5
    if name == "nn.leaky_relu":  # It rounds the data, then its product with alpha, and that of the zero point.
        slope = abs(site.node.attrs.alpha)
        require(can_requantize(data, target, 2 * slope + 2), "its integers might not fit in int32")
        steps_off = slope / 2 + 1
    inputs = (data.value, *data.grid.inputs, *target.inputs)
    value = call(f"qnn.{name.removeprefix('nn.')}", *inputs, **site.node.attrs)
    return QuantizedTensor(value, target, target.saturate(), steps_off * float(target.step), data.drift + ROUNDOFF)


@rule("abs")
def _abs(site: Site) -> QuantizedTensor:
    data = site.data
    if data.grid.dtype in BYTES and not data.grid.is_per_channel and site.target_in(data.grid.dtype):
        return _apply_function(site)
    data = center(data, choose_dtype(data.reach))
    return data._replace(value=site.on(data.value))
