"""Resizing."""

import math
from functools import reduce
from typing import NamedTuple

from relay.frontend.onnx_import.sizes import Size
from relay.frontend.onnx_import.table import Sizes, converts
from relay.frontend.onnx_import.tensors import (
    align_to_axis,
    clamp,
    equal,
    iota,
    is_static,
    round_half_even,
    take,
    unsqueeze,
    where,
)
from relay.frontend.onnx_import.values import OptionalExpr, ShapedExpr, constant, expect, op, scalar, vector
from relay.ir import dims, dtypes
from relay.ir.attrs import Ints
from relay.ir.composites.interpolation import weigh_cubic
from relay.ir.errors import RelayTypeError
from relay.ir.ops.windows import spatial_axes

_RELAY_MODES = ("half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn", "asymmetric", "align_corners")
_ROUNDINGS = {
    "round_prefer_floor": lambda position: op("ceil", position - 0.5),
    "round_prefer_ceil": lambda position: op("floor", position + 0.5),
    "floor": lambda position: op("floor", position),
    "ceil": lambda position: op("ceil", position),
}
_BY_DIRECTION = "by direction"
"""The rounding of opset 10: up along an axis that shrinks, and down along one that grows."""
_REACH = {"nearest": 0, "linear": 1, "cubic": 2}


class _Scaling(NamedTuple):
    """What becomes of one axis."""

    old: Size
    new: Size
    span: OptionalExpr = None
    """`old * scale` as a float64, unless that is known to be `new`."""


class _Filter(NamedTuple):
    mode: str
    rounding: str
    alpha: float
    excludes_outside: bool
    antialiases: bool


def _real(size: Size) -> ShapedExpr:
    return scalar(size, "float64")


def _scale_axis(old: Size, scale: ShapedExpr) -> _Scaling:
    if scale.array is not None:
        factor = scale.array.item()
        expect(0 < factor < math.inf, f"a scale must be positive, not {factor}")
        if (factor * old if isinstance(old, int) else factor).is_integer():
            return _Scaling(old, int(factor * old) if isinstance(old, int) else old * int(factor))
    # Runtimes find the size in float32, where 10 * 0.7 is 7.
    return _Scaling(old, (scalar(old, "float32") * scale).item(), _real(old) * scale.cast("float64"))


def _sized(olds: list[Size], sizes: Sizes, policy: str) -> list[_Scaling]:
    if policy == "stretch":
        return list(map(_Scaling, olds, sizes))
    expect(policy in ("not_larger", "not_smaller"), f"keep_aspect_ratio_policy cannot be {policy!r}")
    ratios = (_real(new) / old for old, new in zip(olds, sizes))
    scale = reduce(lambda a, b: op("minimum" if policy == "not_larger" else "maximum", a, b), ratios)
    return [_Scaling(old, (scale * old + 0.5).item(), scale * old) for old in olds]


def _positions(axis: _Scaling, mode: str, region: tuple[ShapedExpr, ShapedExpr] | None) -> ShapedExpr:
    """Where in the input each element of the result lies. Dividing last keeps whole and half positions exact."""
    index, span, old = iota(axis.new, "float64"), axis.span or _real(axis.new), _real(axis.old)
    if region:
        (start, end), steps = region, _real(axis.new) - 1
        # The ends are exact, or the edge of the input might count as outside it.
        between = (start * (steps - index) + end * index) * (old - 1) / op("maximum", steps, 1)
        return where(steps > 0, between, (start + end) * (old - 1) / 2)
    if mode == "align_corners":
        return index * (old - 1) / op("maximum", _real(axis.new) - 1, 1)
    if mode in ("asymmetric", "tf_half_pixel_for_nn"):
        return (index if mode == "asymmetric" else index + 0.5) * old / span
    centred = (index + 0.5) * old / span - 0.5
    if mode == "half_pixel_symmetric":
        return centred + old / 2 * (1 - axis.new / span)
    expect(mode in _RELAY_MODES, f"coordinate_transformation_mode cannot be {mode!r}")
    return where(_real(axis.new) > 1, centred, 0) if mode == "pytorch_half_pixel" else centred


def _weights(distance: ShapedExpr, how: _Filter) -> ShapedExpr:
    if how.mode == "linear":
        return op("maximum", 1 - distance, 0)
    return where(distance < 2, weigh_cubic(distance, how.alpha, op), 0)


def _resample_axis(data: ShapedExpr, index: int, axis: _Scaling, positions: ShapedExpr, how: _Filter) -> ShapedExpr:
    def pixels(places: ShapedExpr) -> ShapedExpr:
        return take(data, clamp(places.cast("int64"), 0, axis.old - 1), index)

    if how.mode == "nearest":
        # In float32, where a scale such as 0.6 is not off by the last bits that would move a position past a pixel.
        positions = positions.cast("float32")
        if how.rounding == _BY_DIRECTION:
            shrinks = (axis.span or _real(axis.new)) < axis.old
            return pixels(where(shrinks, op("ceil", positions), op("floor", positions)))
        return pixels(_ROUNDINGS[how.rounding](positions))
    shrink = op("minimum", (axis.span or _real(axis.new)) / axis.old, 1) if how.antialiases else _real(1)
    reach = op("ceil", _REACH[how.mode] / shrink).item()
    places = unsqueeze(op("floor", positions), 1) + (iota(2 * reach, "float64") - (reach - 1))
    weights = _weights(op("abs", places - unsqueeze(positions, 1)) * shrink, how)
    if how.excludes_outside:
        weights = where((places >= 0) & (places < axis.old), weights, 0)
    if how.excludes_outside or how.antialiases:
        sums = op("sum", weights, axis=[1], keepdims=True)
        weights /= where(equal(sums, 0), 1, sums)
    return op("sum", pixels(places) * align_to_axis(weights.cast(data.dtype), index, data.rank + 1), axis=[index + 1])


def _relay_resize(x: ShapedExpr, axes: dict[int, _Scaling], mode: str, how: _Filter) -> OptionalExpr:
    """Relay's own operator, if it can say the same."""
    goes_by_sizes = mode == "align_corners" or not any(axis.span for axis in axes.values())
    is_plain = mode in _RELAY_MODES and goes_by_sizes and not how.antialiases and how.rounding in _ROUNDINGS
    if not (is_plain and 3 <= x.rank <= 5 and (how.mode == "nearest" or dtypes.is_float(x.dtype))):
        return None
    is_last = min(axes) < 2
    if is_last and axes.keys() & {0, x.rank - 1}:
        return None
    shape = [axes[index].new if index in axes else size for index, size in enumerate(x.shape)]
    size, letters = shape[1:-1] if is_last else shape[2:], spatial_axes(x.rank - 2)
    attrs = {
        "layout": f"N{letters}C" if is_last else f"NC{letters}",
        "method": "nearest_neighbor" if how.mode == "nearest" else how.mode,
        "coordinate_transformation_mode": mode,
        "rounding_method": how.rounding,
        "cubic_alpha": how.alpha,
        "cubic_exclude": int(how.excludes_outside),
    }
    if is_static(size):
        return op(f"image.resize{len(size)}d", x, size=size, roi=None, **attrs)
    if x.rank == 4:
        return op("dyn.image.resize2d", x, vector(size), constant([0] * 4, "float32"), sizes=shape, **attrs)
    return None


@converts("Resize")
def resize(
    x: ShapedExpr,
    roi: OptionalExpr = None,
    scales: OptionalExpr = None,
    sizes: Sizes | None = None,
    *,
    opset: int,
    mode: str,
    coordinate_transformation_mode: str = "asymmetric",
    nearest_mode: str = "floor",
    cubic_coeff_a: float = -0.75,
    exclude_outside: int = 0,
    extrapolation_value: float = 0.0,
    antialias: int = 0,
    axes: Ints | None = None,
    keep_aspect_ratio_policy: str = "stretch",
) -> ShapedExpr:
    if opset < 11:
        roi, scales = None, roi
    expect(mode in _REACH and nearest_mode in _ROUNDINGS, f"the modes cannot be {mode!r} and {nearest_mode!r}")
    how = _Filter(mode, nearest_mode, cubic_coeff_a, bool(exclude_outside), bool(antialias) and mode != "nearest")
    chosen, placement = dims.normalize_axes(axes or range(x.rank), x.rank), coordinate_transformation_mode
    olds, crops = [x.shape[index] for index in chosen], placement == "tf_crop_and_resize"
    if sizes:
        expect(len(sizes) == len(olds), f"sizes must have {len(olds)} entries, not {len(sizes)}")
        every = _sized(olds, sizes, keep_aspect_ratio_policy)
    else:
        expect(scales and dims.shapes_may_equal(scales.shape, (len(olds),)), f"it needs {len(olds)} scales or sizes")
        assert scales
        every = [_scale_axis(old, take(scales, number)) for number, old in enumerate(olds)]
    changed = {index: axis for index, axis in zip(chosen, every) if crops or axis.span or axis.old != axis.new}
    if opset < 11 and mode == "nearest" and scales:
        factors = scales.array
        if factors is None or factors.min() < 1:
            how = how._replace(rounding=_BY_DIRECTION if factors is None or factors.max() > 1 else "ceil")
    if not changed:
        return x
    if result := _relay_resize(x, changed, placement, how):
        return result

    result = x if mode == "nearest" else x.widen_float() if dtypes.is_float(x.dtype) else x.cast("float64")
    insides = []
    for index, axis in changed.items():
        region = None
        if crops:
            if not roi:
                raise RelayTypeError("tf_crop_and_resize needs roi")
            bounds, number = roi.cast("float64"), chosen.index(index)
            region = take(bounds, number), take(bounds, number + len(olds))
        positions = _positions(axis, placement, region)
        result = _resample_axis(result, index, axis, positions, how)
        insides += [align_to_axis((positions >= 0) & (positions <= axis.old - 1), index, x.rank)] if crops else []
    if insides:
        outside = constant(extrapolation_value, "float64").cast(result.dtype)
        result = where(reduce(ShapedExpr.__and__, insides), result, outside)
    if result.dtype != x.dtype and not dtypes.is_float(x.dtype):
        result = clamp(round_half_even(result), *dtypes.integer_range(x.dtype))
    return result.cast(x.dtype)


@converts("Upsample")
def upsample(x: ShapedExpr, scales: ShapedExpr, *, mode: str) -> ShapedExpr:
    return resize(x, None, scales, opset=11, mode="linear" if mode == "bilinear" else mode)
