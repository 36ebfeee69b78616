"""Fourier transforms, computed in float64."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from relay.interp.kernel import kernel
from relay.ir.tensor import Array


@kernel("dft")
def dft(real: Array, imaginary: Array, *, inverse: bool) -> tuple[Array, Array]:
    if not real.size:
        return real, imaginary
    signal = real.astype(np.float64) + 1j * imaginary.astype(np.float64)
    spectrum = np.fft.ifft(signal) if inverse else np.fft.fft(signal)
    return spectrum.real, spectrum.imag


@kernel("stft")
def stft(
    data: Array, window: Array, *, n_fft: int, hop_length: int, win_length: int, normalized: bool, onesided: bool
) -> Array:
    frames = sliding_window_view(data.astype(np.float64), n_fft, axis=-1)[..., ::hop_length, :win_length]
    frequencies = np.arange(n_fft // 2 + 1 if onesided else n_fft)
    spectra = np.fft.fft(frames * window[:win_length].astype(np.float64))[..., frequencies % win_length]
    spectra = spectra.swapaxes(-1, -2) / (np.sqrt(n_fft) if normalized else 1)
    return np.stack([spectra.real, spectra.imag], axis=-1)
