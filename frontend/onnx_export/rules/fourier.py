"""Fourier transforms, computed in float64."""

import math

from relay.frontend.onnx_export.rule import dtype_of, node, rank_of, rule
from relay.frontend.onnx_export.sizes import scalar, sizes
from relay.frontend.onnx_export.tensors import crop_tensor, gather_elements, make_iota, reshape_tensor, slide_windows
from relay.ir import dims
from relay.ir.build import call, tuple_of
from relay.ir.composites.shapes import cast_to, transpose_to
from relay.ir.nodes import Expr
from relay.ir.types import TensorType, Type


def _transform(real: Expr, imaginary: Expr, inverse: bool) -> Expr:
    """Along the last axis. The result has one more, for the two parts."""
    *outer, length = sizes(real)
    signal = call("stack", tuple_of(cast_to(part, "float64") for part in (real, imaginary)), axis=-1)
    rows = reshape_tensor(signal, (dims.product(outer), length, 2))
    return reshape_tensor(node("DFT", rows, inverse=int(inverse)), sizes(signal))


@rule("dft")
def dft(result: Type, real: Expr, imaginary: Expr, *, inverse: bool) -> Expr:
    spectrum = _transform(real, imaginary, inverse)
    return tuple_of(cast_to(gather_elements(spectrum, scalar(part), axis=-1), dtype_of(real)) for part in range(2))


@rule("stft")
def stft(
    result: TensorType,
    data: Expr,
    window: Expr,
    *,
    n_fft: int,
    hop_length: int,
    win_length: int,
    normalized: bool,
    onesided: bool,
) -> Expr:
    last, count = rank_of(data) - 1, (sizes(data)[-1] - n_fft) // hop_length + 1
    frames = slide_windows(cast_to(data, "float64"), last, count, hop_length, win_length)
    frames = frames * cast_to(crop_tensor(window, [win_length]), "float64")
    spectra = _transform(frames, call("zeros_like", frames), inverse=False)
    spectra = call("take", spectra, make_iota(n_fft // 2 + 1 if onesided else n_fft), axis=-2, mode="wrap")
    spectra = transpose_to(spectra, [*range(last), last + 1, last, last + 2])
    return cast_to(spectra / math.sqrt(n_fft) if normalized else spectra, result.dtype)
