"""Padding."""

import math
from collections.abc import Sequence

import numpy as np

from relay.interp.kernel import kernel
from relay.interp.kernels.elementwise import cast_like
from relay.ir.composites.padding import source_indices
from relay.ir.errors import require
from relay.ir.limits import limits
from relay.ir.ops.padding import Widths
from relay.ir.tensor import Array


def pad_array(data: Array, widths: Sequence[Sequence[int]], value: Array | int = 0) -> Array:
    """`data` with `value` before and after its last axes, one for each pair of `widths`. A negative width cuts."""
    if not any(map(any, widths)):
        return data
    first = data.ndim - len(widths)
    shape, source, target = list(data.shape), [slice(None)] * first, [slice(None)] * first
    for axis, (before, after) in enumerate(widths, first):
        start = max(-before, 0)
        stop = max(start, shape[axis] + min(after, 0))
        source.append(slice(start, stop))
        target.append(slice(start + before, stop + before))
        shape[axis] += before + after
    limits.check("tensor_bytes", math.prod(filter(None, shape)) * data.itemsize, "the size of the padded tensor")
    result = np.full(shape, value, data.dtype)
    result[*target] = data[*source]
    return result


@kernel("nn.pad")
def pad(data: Array, pad_value: Array, *, pad_width: Widths, pad_mode: str) -> Array:
    if pad_mode == "constant":
        return pad_array(data, pad_width, cast_like(np.reshape(pad_value, ()), data))
    for axis in sorted(range(data.ndim), key=lambda axis: sum(pad_width[axis])):  # Cuts go first, to save memory.
        if any(pad_width[axis]):
            require(max(map(abs, pad_width[axis])) < 2**62, "the padding is too large for 64 bits")
            data = data.take(source_indices(data.shape[axis], pad_width[axis], pad_mode), axis)
    return data
