"""Fourier transforms, against PyTorch."""

import numpy as np
import pytest
import torch
from support import apply, assert_close

import relay


@pytest.mark.parametrize(("inverse", "transform"), [(False, torch.fft.fft), (True, torch.fft.ifft)])
def test_dft(inverse, transform):
    real, imaginary = np.random.default_rng(0).standard_normal((2, 3, 2, 7)).astype("float32")
    want = transform(torch.complex(torch.tensor(real), torch.tensor(imaginary)))
    got = apply("dft", real, imaginary, inverse=inverse)
    assert_close(np.stack(got, axis=-1), torch.view_as_real(want).numpy())


@pytest.mark.parametrize("seed", range(8))
def test_stft(seed):
    rng = np.random.default_rng(seed)
    n_fft, hop_length = rng.integers(2, 10, 2).tolist()
    x = rng.standard_normal((2, 30) if seed & 4 else 30).astype("float32")
    window = rng.random(n_fft).astype("float32")
    attrs = {"n_fft": n_fft, "hop_length": hop_length, "normalized": bool(seed & 1), "onesided": bool(seed & 2)}
    want = torch.stft(torch.tensor(x), window=torch.tensor(window), center=False, return_complex=True, **attrs)
    assert_close(apply("stft", x, window, win_length=n_fft, **attrs), torch.view_as_real(want).numpy())


def test_a_short_window_sets_the_period():
    x = np.array([1, 2, 7, 7], "float32")
    got = apply("stft", x, np.ones(2, "int32"), n_fft=4, hop_length=1, win_length=2)
    assert got.tolist() == [[[3, 0]], [[-1, 0]], [[3, 0]]]


@pytest.mark.parametrize(
    ("n_fft", "hop_length", "win_length", "message"),
    [(4, 0, 4, "hop_length"), (4, 1, 5, "win_length"), (9, 1, 4, "shorter than"), (6, 1, 6, "window is")],
)
def test_stft_refusals(n_fft, hop_length, win_length, message):
    with pytest.raises(relay.RelayError, match=message):
        apply("stft", np.ones(8), np.ones(4), n_fft=n_fft, hop_length=hop_length, win_length=win_length)
