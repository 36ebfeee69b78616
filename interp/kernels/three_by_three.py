"""Shortcuts for the usual window of a convolution: 3 by 3, with a stride and a padding of 1, channels first.

Its result is as wide as its data. So with the rows of an image end to end, what a tap reads is the image shifted, one
long run. Only the elements that come from another row, in place of padding, must be set to zero.
"""

import numpy as np
from numpy.lib.stride_tricks import as_strided

from relay.interp.kernels.padding import pad_array
from relay.interp.weights import cache_per_weight
from relay.ir.tensor import Array

WINDOW = ((3, 1, 1, 1, 1),) * 2
_LARGEST_IMAGE = 1 << 20
"""Elements in an image whose three shifted copies and three sets of sums stay in the last cache."""


def view_wrapping_windows(data: Array) -> Array:
    """A view of (..., H, W) data as (..., 3, 3, H, W). A copy of it needs `clear_sides`."""
    *outer, height, width = data.shape
    flat = pad_array(np.ascontiguousarray(data).reshape(*outer, -1), [(width + 1, width + 1)])
    steps = (width * flat.itemsize, flat.itemsize)
    return as_strided(flat, (*outer, 3, 3, height, width), (*flat.strides[:-1], *steps, *steps))


def clear_sides(windows: Array) -> None:
    """They have the axes (..., tap's column, H, W)."""
    windows[..., 0, :, 0] = windows[..., 2, :, -1] = 0


def gains_by_rows(data: Array, channels: int) -> bool:
    """`convolve_by_rows` writes more sums and rearranges the weight, so it needs enough inputs and positions to pay."""
    _, inputs, height, width = data.shape
    return 16 <= channels <= min(inputs, 2 * height * width) and inputs * height * width <= _LARGEST_IMAGE


def _stacked_rows(weight: Array) -> Array:
    """From (O, C * rows * columns) to (rows * O, columns * C)."""
    return weight.reshape(len(weight), -1, 3, 3).transpose(2, 0, 3, 1).reshape(3 * len(weight), -1)


def convolve_by_rows(data: Array, weight: Array) -> Array:
    """Convolves with each row of the window apart, and adds the sums, shifted. Only a third as much is unfolded."""
    (batch, inputs, height, width), channels = data.shape, len(weight)
    weight = cache_per_weight(_stacked_rows, weight)
    result, columns = np.empty((batch, channels * height * width), data.dtype), np.empty((3, data[0].size), data.dtype)
    for image, total in zip(data, result):
        pixels = image.ravel()
        columns[0, 1:], columns[1], columns[2, :-1] = pixels[:-1], pixels, pixels[1:]
        clear_sides(columns.reshape(3, -1, width))
        sums = (weight @ columns.reshape(3 * inputs, -1)).reshape(3, channels, height, width)
        sums[0, :, -1] = sums[2, :, 0] = 0  # The shift would take these into another channel.
        above, level, below = sums.reshape(3, -1)
        total[:width] = level[:width]
        np.add(above[:-width], level[width:], out=total[width:])
        total[:-width] += below[width:]
    return result
