"""Fourier transforms and filter banks."""

from relay.frontend.onnx_import.sizes import Size
from relay.frontend.onnx_import.table import converts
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
from relay.frontend.onnx_import.values import FIX_SHAPES, OptionalExpr, ShapedExpr, expect, expect_rank, op
from relay.frontend.onnx_types import to_dtype
from relay.ir.errors import require


def _parts(signal: ShapedExpr) -> tuple[ShapedExpr, ShapedExpr]:
    require(signal.shape[-1] in (1, 2), f"the last axis of {signal.type} must have size 1 or 2; {FIX_SHAPES}")
    real = take(signal, 0, -1)
    return real, take(signal, 1, -1) if signal.shape[-1] == 2 else op("zeros_like", real)


def _fit_length(data: ShapedExpr, length: Size) -> ShapedExpr:
    return pad(data, [(0, length - data.shape[-1])])


def _transformed(real: ShapedExpr, imaginary: ShapedExpr, *, inverse: bool = False, is_half: bool) -> ShapedExpr:
    parts = op("dft", real.widen_float(), imaginary.widen_float(), inverse=inverse)
    spectrum = stack([part.cast(real.dtype) for part in parts], -1)
    return cut(spectrum, -2, 0, real.shape[-1] // 2 + 1) if is_half else spectrum


@converts("DFT")
def dft(
    input: ShapedExpr, dft_length: Size | None = None, axis: int = -2, *, inverse: int, onesided: int
) -> ShapedExpr:
    axis = axis_of(input, axis)
    expect(axis < input.rank - 1, "the last axis holds the real and imaginary parts, and cannot be transformed")
    real, imaginary = _parts(move_axis(input, axis, -2))
    if not (inverse and onesided):
        length = real.shape[-1] if dft_length is None else dft_length
        parts = (_fit_length(part, length) for part in (real, imaginary))
        return move_axis(_transformed(*parts, inverse=bool(inverse), is_half=bool(onesided)), -2, axis)
    # The other half of a real signal's spectrum is the conjugate of the first, backwards.
    length = 2 * (real.shape[-1] - 1) if dft_length is None else dft_length
    index = iota(length)
    mirrored = op("minimum", index, length - index)
    real, imaginary = (take(_fit_length(part, length // 2 + 1), mirrored, -1) for part in (real, imaginary))
    signal = _transformed(real, where(equal(index, mirrored), imaginary, -imaginary), inverse=True, is_half=False)
    return move_axis(cut(signal, -1, 0, 1), -2, axis)


@converts("STFT")
def stft(
    signal: ShapedExpr,
    frame_step: Size,
    window: OptionalExpr = None,
    frame_length: Size | None = None,
    *,
    onesided: int,
) -> ShapedExpr:
    signal = unsqueeze(signal, 2) if signal.rank == 2 else signal
    expect_rank([3], signal=signal)
    expect_rank([1], window=window)
    expect(frame_step != 0, "frame_step cannot be 0")
    samples = signal.shape[1]
    length = frame_length if frame_length is not None else window.shape[0] if window else samples
    positions = unsqueeze(iota((samples - length) // frame_step + 1) * frame_step, 1) + iota(length)
    frames = (take(part, positions, 1) for part in _parts(signal))
    return _transformed(*(part * window if window else part for part in frames), is_half=bool(onesided))


@converts("MelWeightMatrix")
def mel_weight_matrix(
    num_mel_bins: Size,
    dft_length: Size,
    sample_rate: Size,
    lower_edge_hertz: ShapedExpr,
    upper_edge_hertz: ShapedExpr,
    *,
    output_datatype: int,
) -> ShapedExpr:
    low, high = (
        op("log", reshape(edge, []).cast("float64") / 700 + 1) for edge in (lower_edge_hertz, upper_edge_hertz)
    )
    hertz = (op("exp", iota(num_mel_bins + 2, "float64") * (high - low) / (num_mel_bins + 2) + low) - 1) * 700
    edges = op("floor", hertz * (dft_length + 1) / sample_rate)
    left, centre, right = (cut(edges, 0, start, start + num_mel_bins) for start in range(3))
    bins = unsqueeze(iota(dft_length // 2 + 1, "float64"), 1)
    slope = where(bins < centre, (bins - left) / (centre - left), (right - bins) / (right - centre))
    return where(equal(bins, centre), 1, op("maximum", slope, 0)).cast(to_dtype(output_datatype))
