"""The stages of the Fourier transform, against NumPy's."""

import numpy as np
import pytest
from support import apply, assert_close


@pytest.mark.parametrize(("length", "inverse"), [(1, False), (32, False), (2 * 9 * 7, True)])
def test_a_transform_is_numpys(target, length, inverse):
    real, imaginary = np.random.default_rng(0).normal(size=(2, 3, length)).astype(np.float32)
    expected = (np.fft.ifft if inverse else np.fft.fft)(real + 1j * imaginary)
    assert_close(apply("dft", real, imaginary, inverse=inverse, target=target), (expected.real, expected.imag))
