"""Operators on the low bits of integers. A sum of products of bit planes is a plain product of what the bits spell."""

from typing import Any

import numpy as np

from relay.ir import dims, dtypes
from relay.ir.build import call, const, const_like, tensor_type
from relay.ir.composite import composite
from relay.ir.composites.shapes import cast_to, reshape_to
from relay.ir.nodes import Expr


def _make_axis_constant(values: Any, axis: int, like: Expr) -> Expr:
    """`values` as a constant that runs along `axis` of `like`."""
    return const_like(np.reshape(values, (-1, *(1,) * (tensor_type(like).rank - 1 - axis))), like)


def _bits_at(data: Expr, positions: Any, axis: int) -> Expr:
    """The bits of `data` at `positions`, along a new `axis`."""
    data = call("expand_dims", data, axis=axis)
    return call(
        "bitwise_and", call("right_shift", data, _make_axis_constant(positions, axis, data)), const_like(1, data)
    )


def _from_bits(bits: Expr, positions: Any, axis: int) -> Expr:
    """The inverse of `_bits_at`."""
    return call("sum", call("left_shift", bits, _make_axis_constant(positions, axis, bits)), axis=[axis])


@composite("nn.bitpack")
def bitpack(data: Expr, *, bits: int, pack_axis: int, bit_axis: int, pack_type: str, name: str) -> Expr:
    rank, width = tensor_type(data).rank, dtypes.bits(pack_type)
    pack_axis, bit_axis = dims.normalize_axis(pack_axis, rank), dims.normalize_axis(bit_axis, rank + 1)
    planes = _bits_at(cast_to(data, pack_type), range(bits), bit_axis)
    pack_axis += bit_axis <= pack_axis
    shape = list(tensor_type(planes).concrete_shape)
    shape[pack_axis : pack_axis + 1] = shape[pack_axis] // width, width
    return _from_bits(reshape_to(planes, shape), range(width)[::-1], pack_axis + 1)


def _unpack_bits(weight: Expr) -> Expr:
    """The matrix that `nn.bitpack` with `pack_axis=1` and `bit_axis=1` makes `weight` from."""
    units, bits, words = tensor_type(weight).concrete_shape
    width = dtypes.bits(tensor_type(weight).dtype)
    return reshape_to(_from_bits(_bits_at(weight, range(width)[::-1], 3), range(bits), 1), [units, words * width])


def _operand(data: Expr, bits: int, *, signed: bool = False) -> Expr:
    """The number that the low `bits` spell. If `signed`, a clear bit counts as -1 where it would be 0."""
    mask = 2**bits - 1
    value = call("bitwise_and", cast_to(data, "int16"), const(mask, "int16"))
    return value * 2 - mask if signed else value


@composite("nn.bitserial_dense")
def dense(data: Expr, weight: Expr, *, data_bits: int, weight_bits: int, unipolar: bool, **attrs: Any) -> Expr:
    weight = _operand(_unpack_bits(weight) if tensor_type(weight).rank == 3 else weight, weight_bits, signed=unipolar)
    product = call("nn.dense", _operand(data, data_bits), weight, out_dtype="int64")
    return cast_to(product, attrs["out_dtype"] or tensor_type(data).dtype)


@composite("nn.bitserial_conv2d")
def conv2d(data: Expr, weight: Expr, *, activation_bits: int, weight_bits: int, unipolar: bool, **attrs: Any) -> Expr:
    operands = _operand(data, activation_bits), _operand(weight, weight_bits, signed=unipolar)
    geometry = {name: value for name, value in attrs.items() if not name.endswith("dtype")}
    product = call("nn.conv2d", *operands, out_dtype="int64", **geometry)
    return cast_to(product, attrs["out_dtype"] or tensor_type(data).dtype)
