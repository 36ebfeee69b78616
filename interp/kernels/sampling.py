"""Kernels that interpolate an image at given places. They work with the channels last, so that a pixel is one read."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np

from relay.interp.kernel import convert_array, is_float, kernel, widen_float
from relay.interp.kernels.shapes import relayout
from relay.interp.summation import sum_axes
from relay.ir.attrs import Ints
from relay.ir.composites.interpolation import (
    SLACK,
    Tap,
    clamp_pixel,
    compute_taps,
    crop_positions,
    is_within,
    round_position,
)
from relay.ir.errors import require
from relay.ir.limits import limits
from relay.ir.tensor import Array


def as_float(array: Array) -> Array:
    return widen_float(array) if is_float(array) else array.astype(np.float32)


def interpolate(images: Array, image: Array | int, axes: Sequence[list[Tap]]) -> Array:
    """Samples `images[image]`, given the taps along each spatial axis. The image's index and the taps broadcast.

    The result has their shape, and then the channels. Edge pixels extend outwards.
    """
    extents = images.shape[1:-1]

    def term(corner: Sequence[Tap]) -> Array:
        values = images[image, *(clamp_pixel(tap.pixel, extent) for tap, extent in zip(corner, extents))]
        if all(len(terms) == 1 for terms in axes):
            return values
        return as_float(values) * np.expand_dims(math.prod(tap.weight for tap in corner), -1)

    first, *others = product(*axes)
    return sum(map(term, others), term(first))


def _image_indices(indices: Array, images: Array) -> Array:
    is_valid = (indices >= 0) & (indices < len(images))
    require(is_valid.all(), f"a box is in image {indices[~is_valid][:1].sum()}, but the batch has {len(images)}")
    return indices.astype(np.intp)


@kernel("image.crop_and_resize")
def crop_and_resize(
    data: Array,
    boxes: Array,
    box_indices: Array,
    *,
    crop_size: Ints,
    layout: str,
    method: str,
    extrapolation_value: float,
    out_dtype: str,
) -> Array:
    images = relayout(data, layout, "NHWC")
    height, width = images.shape[1:3]
    top, left, bottom, right = as_float(boxes).T
    y = crop_positions(height, crop_size[0], top, bottom)[:, :, None]
    x = crop_positions(width, crop_size[1], left, right)[:, None, :]
    crops = interpolate(
        images, _image_indices(box_indices, images)[:, None, None], [compute_taps(y, method), compute_taps(x, method)]
    )
    crops = convert_array(crops, out_dtype)
    crops[~(is_within(y, 0, height - 1) & is_within(x, 0, width - 1))] = np.array(extrapolation_value)
    return relayout(crops, "NHWC", layout)


def _regions(rois: Array, images: Array, spatial_scale: float) -> tuple[Array, Array, Array]:
    """For each region its image, its first corner and its last, the corners as (y, x) in pixels."""
    corners = as_float(rois)[:, 1:] * spatial_scale
    require(np.isfinite(corners).all(), "a region has a corner that is not finite")
    return _image_indices(rois[:, 0], images), corners[:, [1, 0]], corners[:, [3, 2]]


def _pool_first_axis(image: Array, first: Array, last: Array, bins: int) -> Array:
    """The maxima of `bins` bins from pixel `first` to `last`, with the first two axes swapped. An empty bin is 0."""
    edges = np.arange(bins + 1, dtype=np.float32) * (np.float32(max(last - first + 1, 1)) / bins)
    starts = clamp_pixel(first + np.floor(edges[:-1] + SLACK), len(image) + 1)
    ends = clamp_pixel(first + np.ceil(edges[1:] - SLACK), len(image) + 1)
    empty = np.zeros(image.shape[1:], image.dtype)
    return np.stack([image[start:end].max(axis=0) if start < end else empty for start, end in zip(starts, ends)], 1)


@kernel("vision.roi_pool")
def roi_pool(data: Array, rois: Array, *, pooled_size: Ints, spatial_scale: float, layout: str) -> Array:
    images = np.ascontiguousarray(relayout(data, layout, "NHWC"))
    indices, firsts, lasts = _regions(rois, images, spatial_scale)
    result = np.empty((len(rois), *pooled_size, images.shape[-1]), data.dtype)
    for region, (index, first, last) in enumerate(zip(indices, *map(round_position, (firsts, lasts)))):
        bands = _pool_first_axis(images[index], first[0], last[0], pooled_size[0])
        result[region] = _pool_first_axis(bands, first[1], last[1], pooled_size[1])
    return relayout(result, "NHWC", layout)


def _bin_samples(start: Array, bin_size: Array, bins: int, count: int) -> Array:
    """The (bins, count) positions that lie evenly in each bin."""
    steps = np.arange(count, dtype=np.float32) + 0.5
    return start + np.arange(bins, dtype=np.float32)[:, None] * bin_size + steps * bin_size / count


@kernel("vision.roi_align")
def roi_align(
    data: Array, rois: Array, *, pooled_size: Ints, spatial_scale: float, sample_ratio: int, layout: str, mode: str
) -> Array:
    images = np.ascontiguousarray(as_float(relayout(data, layout, "NHWC")))
    _, height, width, channels = images.shape
    result = np.empty((len(rois), *pooled_size, channels), images.dtype)
    for region, (index, first, last) in enumerate(zip(*_regions(rois, images, spatial_scale))):
        bin_sizes = np.maximum(last - first, 1) / np.array(pooled_size, np.float32)
        counts = [sample_ratio if sample_ratio > 0 else math.ceil(size) for size in bin_sizes]
        # Interpolation holds several arrays of the samples' size at once.
        limits.check("tensor_bytes", 32 * math.prod([*counts, *pooled_size, channels or 1]), "a region's sampling")
        y, x = map(_bin_samples, first, bin_sizes, pooled_size, counts)
        y = y[:, :, None, None]
        samples = interpolate(images, index, [compute_taps(y, "linear"), compute_taps(x, "linear")])
        samples[~(is_within(y, -1, height) & is_within(x, -1, width))] = 0
        result[region] = sum_axes(samples, (1, 3)) / math.prod(counts) if mode == "avg" else samples.max(axis=(1, 3))
    return relayout(result, "NHWC", layout)
