"""Bit packing against `numpy.packbits`, and bitserial products against sums over pairs of bit planes."""

import itertools

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from support import apply

import relay


def by_planes(product, data, weight, data_bits, weight_bits, unipolar):
    total = 0
    for i, j in itertools.product(range(data_bits), range(weight_bits)):
        planes = (data >> i) & 1, np.where((weight >> j) & 1, 1, -unipolar)
        total += product(*(torch.tensor(plane.astype(float)) for plane in planes)) * 2 ** (i + j)
    return total.numpy()


@pytest.mark.parametrize("width", [8, 16, 32, 64])
@pytest.mark.parametrize(("pack_axis", "bit_axis"), [(0, 0), (0, 2), (1, 0), (1, 1), (-1, -1)])
def test_bitpack(width, pack_axis, bit_axis):
    data = np.random.default_rng(width).integers(-99, 99, (64, 128), np.int16)
    planes = [np.packbits((np.moveaxis(data, pack_axis, -1) >> bit) & 1, axis=-1) for bit in range(3)]
    words = [np.moveaxis(np.ascontiguousarray(plane).view(f">u{width // 8}"), -1, pack_axis) for plane in planes]
    result = apply("nn.bitpack", data, bits=3, pack_axis=pack_axis, bit_axis=bit_axis, pack_type=f"uint{width}")
    assert np.array_equal(result, np.stack(words, bit_axis))


@pytest.mark.parametrize("unipolar", [False, True])
@pytest.mark.parametrize(("data_bits", "weight_bits"), [(1, 1), (2, 3), (8, 8)])
def test_products(unipolar, data_bits, weight_bits):
    rng = np.random.default_rng(0)
    attrs = {"weight_bits": weight_bits, "unipolar": unipolar, "pack_dtype": "uint8", "out_dtype": "int32"}
    data, weight = rng.integers(0, 999, (3, 16), np.uint32), rng.integers(0, 999, (4, 16), np.uint32)
    expected = by_planes(F.linear, data, weight, data_bits, weight_bits, unipolar)
    for form in (weight, apply("nn.bitpack", weight, bits=weight_bits, bit_axis=1, pack_type="uint8")):
        assert np.array_equal(apply("nn.bitserial_dense", data, form, units=4, data_bits=data_bits, **attrs), expected)

    data, weight = rng.integers(0, 256, (2, 8, 4, 5), np.uint8), rng.integers(0, 256, (2, 8, 3, 3), np.uint8)
    expected = by_planes(lambda x, w: F.conv2d(x, w, padding=1), data, weight, data_bits, weight_bits, unipolar)
    result = apply("nn.bitserial_conv2d", data, weight, padding=(1, 1), activation_bits=data_bits, **attrs)
    assert np.array_equal(result, expected)


@pytest.mark.parametrize(
    ("attrs", "message"),
    [({"pack_type": "uint16"}, "do not fill"), ({"pack_type": "int8"}, "pack_type"), ({"bits": 9}, "from 1 to 8")],
)
def test_refusals(attrs, message):
    with pytest.raises(relay.RelayError, match=message):
        apply("nn.bitpack", np.zeros((1, 8), np.uint8), **attrs)
