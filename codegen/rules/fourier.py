"""The Fourier transform, by Cooley and Tukey's method: a stage for each factor of the length."""

from functools import partial

import numpy as np

from relay.codegen.indices import Point, clamp_index
from relay.codegen.rules import rule
from relay.codegen.scalars import Scalar, get_wide_dtype, operate
from relay.codegen.schedule import Reduction, get_schedule
from relay.codegen.tensors import LazyTensor, Reader, Repeat, Use
from relay.codegen.views import constant, convert, pointwise, reshape
from relay.ir.types import Type

_GREATEST_FACTOR = 512
"""Each element of a stage is a sum of so many terms. Past that, the host is faster."""


def _run_stage(parts: list[LazyTensor], roots: LazyTensor, factor: int) -> list[LazyTensor]:
    """`parts[:, :, r]` are the transforms of the samples from `r` on, at even steps. Joins each `factor` of them."""
    batch, done, rest = parts[0].shape
    length, rest = done * rest, rest // factor

    def term(is_imaginary: bool, read: Reader, point: Point, tap: Point) -> Scalar:
        row, frequency, start = point
        turns = operate("multiply", (frequency * rest).as_element("int32"), tap[0].as_element("int32"))
        angle = clamp_index(operate("mod", turns, length), length)
        cosine, sine = read(roots, [angle]), read(roots, [angle + length])
        real, imaginary = (read(part, (row, frequency % done, start + tap[0] * rest)) for part in parts)
        first, second = (sine, cosine) if is_imaginary else (cosine, sine)
        products = operate("multiply", real, first), operate("multiply", imaginary, second)
        return operate("add" if is_imaginary else "subtract", *products)

    shape, uses = (batch, done * factor, rest), [Use(each, Repeat.OFTEN, copies=2) for each in (*parts, roots)]
    sums = (Reduction("add", partial(term, which), (factor,), shape, roots.dtype, uses) for which in (False, True))
    return list(map(get_schedule().reduce, sums))


@rule("dft")
def dft(result: Type, real: LazyTensor, imaginary: LazyTensor, *, inverse: bool) -> tuple[LazyTensor, ...] | None:
    length, dtype = int(real.shape[-1]), get_wide_dtype(real.dtype)
    if not real.size or length * _GREATEST_FACTOR >= 2**31:
        return None
    angles = np.arange(length) * (2 if inverse else -2) * np.pi / length
    roots = constant(np.concatenate([np.cos(angles), np.sin(angles)]).astype(dtype))
    parts = [reshape(convert(each, dtype), (real.size // length, 1, length)) for each in (real, imaginary)]
    for factor in (4, *range(2, _GREATEST_FACTOR + 1)):
        while parts[0].shape[2] % factor == 0:
            parts = _run_stage(parts, roots, factor)
    if parts[0].shape[2] > 1:
        return None
    parts = [pointwise(lambda value: operate("divide", value, length), each) if inverse else each for each in parts]
    return tuple(reshape(convert(each, real.dtype), real.shape) for each in parts)
