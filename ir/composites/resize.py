"""Resizing, one axis at a time, as a weighted sum of `take`s whose indices and weights are constants."""

import math
from functools import partial, reduce
from typing import Any

import numpy as np

from relay.ir import dims
from relay.ir.attrs import Dims, Floats
from relay.ir.build import call, const, const_like, tensor_type
from relay.ir.composite import composite
from relay.ir.composites import interpolation
from relay.ir.composites.interpolation import Tap
from relay.ir.composites.shapes import cast_to
from relay.ir.errors import RelayError, require
from relay.ir.limits import limits
from relay.ir.nodes import Expr
from relay.ir.ops.resize import scaled_extent, spatial_positions, spatial_shape, upsampled_size
from relay.ir.tensor import Array


def _along(vector: Array, axis: int, data: Expr) -> Array:
    """`vector` shaped to broadcast along `axis` of `data`."""
    return np.expand_dims(vector, tuple(range(1, tensor_type(data).rank - axis)))


def _mix(data: Expr, axis: int, terms: list[Tap], extent: int) -> Expr:
    def term(tap: Tap) -> Expr:
        pixels = interpolation.clamp_pixel(tap.pixel, extent)
        is_identity = np.array_equal(pixels, np.arange(extent))
        taken = data if is_identity else call("take", data, const(pixels, "int64"), axis=axis)
        if (tap.weight == 1).all():
            return taken
        return call("multiply", taken, const_like(_along(tap.weight, axis, data), data))

    return reduce(partial(call, "add"), map(term, [tap for tap in terms if tap.weight.any()] or terms[:1]))


@composite("image.resize1d", "image.resize2d", "image.resize3d")
def resize(data: Expr, *, size: Dims, **attrs: Any) -> Expr:
    if not dims.is_static(size):
        raise RelayError(f"the size {dims.show(size)} must be known")
    return _resample_axes(data, size=size, **attrs)


def _resample_axes(
    data: Expr,
    *,
    size: Floats,
    roi: Floats | None,
    layout: str,
    method: str,
    coordinate_transformation_mode: str,
    rounding_method: str,
    cubic_alpha: float,
    cubic_exclude: int,
    extrapolation_value: float,
    out_dtype: str,
) -> Expr:
    ty, rank, mode = tensor_type(data), len(size), coordinate_transformation_mode
    extents = spatial_shape(ty, layout, rank)
    if not dims.is_static(extents):
        raise RelayError(f"the size of the input, {dims.show(extents)}, must be known")
    limits.check("tensor_bytes", 8 * int(max(size)), f"the size of the indices of {max(size)} pixels")
    rounding = rounding_method or ("round" if mode == "align_corners" else "floor")
    if method != "nearest_neighbor":
        data = cast_to(data, "float64" if ty.dtype == "float64" else "float32")

    insides = {}
    for index, axis in reversed(list(enumerate(spatial_positions(layout, rank)))):
        extent, count = extents[index], size[index]
        if mode == "tf_crop_and_resize":
            start, end = np.array(roi or (0,) * 2 * rank, np.float32)[index::rank]
            positions = interpolation.crop_positions(extent, count, start, end)
            insides[axis] = interpolation.is_within(positions, 0, extent - 1)
        elif (method, mode) == ("nearest_neighbor", "asymmetric") and count and count % extent == 0:
            positions = np.arange(count) / (count // extent)  # In float32, a far pixel may fall short of its place.
        else:
            positions = interpolation.resize_positions(extent, count, mode)
        terms = interpolation.compute_taps(positions, method, rounding=rounding, alpha=cubic_alpha)
        if cubic_exclude and method.endswith("cubic"):
            terms = interpolation.exclude_outside(terms, extent - 1)
        data = _mix(data, axis, terms, extent)

    data = cast_to(data, out_dtype or ty.dtype)
    for axis, inside in insides.items():
        if not inside.all():
            data = call("where", const(_along(inside, axis, data), "bool"), data, const_like(extrapolation_value, data))
    return data


def _upsample(data: Expr, scales: Floats, layout: str, method: str, mode: str) -> Expr:
    return call(
        f"image.resize{len(scales)}d",
        data,
        size=upsampled_size(tensor_type(data), layout, scales),
        roi=(0.0,) * 2 * len(scales),
        layout=layout,
        method=method.removeprefix("bi").removeprefix("tri"),
        coordinate_transformation_mode=mode,
        rounding_method="",
    )


@composite("nn.upsampling")
def upsampling(data: Expr, *, scale_h: float, scale_w: float, layout: str, method: str, align_corners: bool) -> Expr:
    return _upsample(data, (scale_h, scale_w), layout, method, "align_corners" if align_corners else "asymmetric")


@composite("nn.upsampling3d")
def upsampling3d(data: Expr, *, scale_d: float, scale_h: float, scale_w: float, layout: str, **how: str) -> Expr:
    return _upsample(data, (scale_d, scale_h, scale_w), layout, how["method"], how["coordinate_transformation_mode"])


@composite("dyn.image.resize2d", known=[1, 2])
def dyn_resize2d(data: Expr, new_size: Array, region: Array, **attrs: Any) -> Expr:
    require(np.isfinite(new_size).all(), f"the size {new_size.tolist()} is not finite")
    require((new_size >= 0).all(), f"the size {new_size.tolist()} is negative")
    static = call("image.resize2d", data, **attrs | {"size": tuple(map(int, new_size)), "roi": region.astype(float)})
    if all(size == int(size) for size in new_size):
        return static
    # The static form cannot hold a fraction. The copy is for a resize that changes nothing, which must still be a call.
    attrs |= {"size": tuple(map(float, new_size)), "roi": region.tolist()}
    return call("copy", _resample_axes(data, **attrs))


def _static_upsampling(name: str, data: Expr, *scales: Array, **attrs: Any) -> Expr:
    extents = spatial_shape(tensor_type(data), attrs["layout"], len(scales))
    for axis, extent, scale in zip("dhw"[-len(scales) :], extents, map(float, scales)):
        require(isinstance(extent, int) or scale.is_integer(), f"a scale of {scale} needs the size of the input")
        # The static form rounds a size that ends in a half to even, so it is given the scale of the size rounded up.
        if isinstance(extent, int) and (size := scaled_extent(extent, scale)) % 2 == 0.5:
            scale = math.ceil(size) / extent
        attrs[f"scale_{axis}"] = scale
    return call(name, data, **attrs)


composite("dyn.nn.upsampling", known=[1, 2])(partial(_static_upsampling, "nn.upsampling"))
composite("dyn.nn.upsampling3d", known=[1, 2, 3])(partial(_static_upsampling, "nn.upsampling3d"))
