"""Builders of elementwise operators, and of those that create, join or describe tensors."""

from typing import Any

from relay.fronts.devices import to_virtual_device
from relay.ir.builders import make
from relay.ir.declaration import REQUIRED
from relay.ir.nodes import Expr
from relay.op.signatures import builder, publish

_UNARY = """abs acos acosh asin asinh atan atanh bitwise_not ceil copy cos cosh erf exp floor isfinite isinf isnan log
log10 log2 logical_not negative round rsqrt sigmoid sign sin sinh sqrt tan tanh trunc"""
_BINARY = """add bitwise_and bitwise_or bitwise_xor divide equal floor_divide floor_mod greater greater_equal
left_shift less less_equal logical_and logical_or logical_xor maximum minimum mod multiply not_equal power right_shift
subtract trunc_divide trunc_mod"""
globals().update({name: builder(name) for name in (*_UNARY.split(), *_BINARY.split())})

clip = builder("clip", "a:data ...")
concatenate = builder("concatenate", axis=REQUIRED)
einsum = builder("einsum")
fixed_point_multiply = builder("fixed_point_multiply")
ndarray_size = builder("ndarray_size", dtype="int32")
ones = builder("ones", dtype=REQUIRED)
ones_like = builder("ones_like")
shape_of = builder("shape_of", dtype="int32")
stack = builder("stack", axis=REQUIRED)
zeros = builder("zeros", dtype=REQUIRED)
zeros_like = builder("zeros_like")


def device_copy(data: Expr, src_device: Any, dst_device: Any) -> Expr:
    """Marks a copy from one device to another. Each is a name such as "cuda", or a `relay.device`."""
    source, destination = to_virtual_device(src_device), to_virtual_device(dst_device)
    return make("device_copy", data, src_virtual_device=source, dst_virtual_device=destination)


__all__ = publish(globals())
