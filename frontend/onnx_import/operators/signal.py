"""Fourier transforms and filter banks."""

from relay.frontend.onnx_import.sizes import Size
from relay.frontend.onnx_import.table import Sizes, converts
from relay.frontend.onnx_import.tensors import (
    axis_of,
    cut,
    equal,
    iota,
    move_axis,
    pad,
    reshape,
    stack,
    take,
    unsqueeze,
    where,
)
from relay.frontend.onnx_import.values import FIX_SHAPES, ShapedExpr, expect, op
from relay.frontend.onnx_types import to_dtype
from relay.ir.errors import require


def _parts(signal: ShapedExpr) -> tuple[ShapedExpr, ShapedExpr]:
    require(signal.shape[-1] in (1, 2), f"the last axis of {signal.type} must have size 1 or 2; {FIX_SHAPES}")
    real = take(signal, 0, -1)
    return real, take(signal, 1, -1) if signal.shape[-1] == 2 else op("zeros_like", real)


def _fit_length(data: ShapedExpr, length: Size) -> ShapedExpr:
    return pad(data, [(0, length - data.shape[-1])])


def _transformed(real: ShapedExpr, imaginary: ShapedExpr, *, inverse: bool = False, is_half: bool) -> ShapedExpr:
    spectrum = stack(
        [part.cast(real.dtype) for part in op("dft", real.widen_float(), imaginary.widen_float(), inverse=inverse)], -1
    )
    return cut(spectrum, -2, 0, real.shape[-1] // 2 + 1) if is_half else spectrum


@converts("DFT")
def dft(
    input: ShapedExpr, dft_length: Sizes | None = None, axis: int = -2, *, inverse: int, onesided: int
) -> ShapedExpr:
    axis = axis_of(input, axis)
    expect(axis < input.rank - 1, "the last axis holds the real and imaginary parts, and cannot be transformed")
    real, imaginary = _parts(move_axis(input, axis, -2))
    if not (inverse and onesided):
        length = dft_length[0] if dft_length else real.shape[-1]
        parts = (_fit_length(part, length) for part in (real, imaginary))
        return move_axis(_transformed(*parts, inverse=bool(inverse), is_half=bool(onesided)), -2, axis)
    # The other half of a real signal's spectrum is the conjugate of the first, backwards.
    length = dft_length[0] if dft_length else 2 * (real.shape[-1] - 1)
    index = iota(length)
    mirrored = op("minimum", index, length - index)
    real, imaginary = (take(_fit_length(part, length // 2 + 1), mirrored, -1) for part in (real, imaginary))
    signal = _transformed(real, where(equal(index, mirrored), imaginary, -imaginary), inverse=True, is_half=False)
    return move_axis(cut(signal, -1, 0, 1), -2, axis)


@converts("STFT")
def stft(
    signal: ShapedExpr,
    frame_step: Sizes,
    window: ShapedExpr | None = None,
    frame_length: Sizes | None = None,
    *,
    onesided: int,
) -> ShapedExpr:
    signal = unsqueeze(signal, 2) if signal.rank == 2 else signal
    expect(not window or window.rank == 1, f"the window must be a vector, not {window and window.type}")
    samples, (step,) = signal.shape[1], frame_step
    length = frame_length[0] if frame_length else window.shape[0] if window else samples
    positions = unsqueeze(iota((samples - length) // step + 1) * step, 1) + iota(length)
    frames = (take(part, positions, 1) for part in _parts(signal))
    return _transformed(*(part * window if window else part for part in frames), is_half=bool(onesided))


@converts("MelWeightMatrix")
def mel_weight_matrix(
    num_mel_bins: Sizes,
    dft_length: Sizes,
    sample_rate: Sizes,
    lower_edge_hertz: ShapedExpr,
    upper_edge_hertz: ShapedExpr,
    *,
    output_datatype: int,
) -> ShapedExpr:
    (bands,), (length,), (rate,) = num_mel_bins, dft_length, sample_rate
    low, high = (
        op("log", reshape(edge, []).cast("float64") / 700 + 1) for edge in (lower_edge_hertz, upper_edge_hertz)
    )
    hertz = (op("exp", iota(bands + 2, "float64") * (high - low) / (bands + 2) + low) - 1) * 700
    edges = op("floor", hertz * (length + 1) / rate)
    left, centre, right = (cut(edges, 0, start, start + bands) for start in range(3))
    bins = unsqueeze(iota(length // 2 + 1, "float64"), 1)
    slope = where(bins < centre, (bins - left) / (centre - left), (right - bins) / (right - centre))
    return where(equal(bins, centre), 1, op("maximum", slope, 0)).cast(to_dtype(output_datatype))
