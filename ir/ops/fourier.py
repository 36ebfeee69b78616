"""Fourier transforms."""

from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import common_dtype, require_float, require_rank, require_shape
from relay.ir.types import TensorType, TupleType, Type


@operator("dft")
def dft(real: TensorType, imaginary: TensorType, *, inverse: bool = False) -> Type:
    """The discrete Fourier transform along the last axis, as `(real, imaginary)`. The inverse divides by the length."""
    require_float(real, "real")
    require(real.rank, "a scalar has no axis to transform")
    require_shape(imaginary, real.shape, "imaginary")
    return TupleType((real.with_dtype(common_dtype(real, imaginary)), imaginary))


@operator("stft")
def stft(
    data: TensorType,
    window: TensorType,
    *,
    n_fft: int = -1,
    hop_length: int = -1,
    win_length: int = -1,
    normalized: bool = False,
    onesided: bool = True,
) -> Type:
    """The short-time Fourier transform of a signal, or of a batch of them: `([batch,] frequency, frame, 2)`.

    Frames of `n_fft` samples start `hop_length` apart, with no padding. The first `win_length` samples of each are
    multiplied by `window`, and frequency `f` makes `f` turns over them. `onesided` keeps `n_fft // 2 + 1` of the
    `n_fft` frequencies, and `normalized` divides by `sqrt(n_fft)`.
    """
    require(data.rank in (1, 2), f"data must have rank 1 or 2, but is {data}")
    require_float(data, "data")
    require_rank(window, 1, "window")
    require(hop_length > 0, f"hop_length must be positive, not {hop_length}")
    require(0 < win_length <= n_fft, f"win_length must be from 1 to n_fft, but they are {win_length} and {n_fft}")
    *batch, samples = data.shape
    require(not isinstance(samples, int) or samples >= n_fft, f"{data} is shorter than one frame of {n_fft}")
    (taps,) = window.shape
    require(not isinstance(taps, int) or taps >= win_length, f"window is {window}, but win_length is {win_length}")
    return data.with_shape((*batch, n_fft // 2 + 1 if onesided else n_fft, (samples - n_fft) // hop_length + 1, 2))
