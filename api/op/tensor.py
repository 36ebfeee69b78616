"""Builders of elementwise operators, and of those that create, join or describe tensors."""

from typing import Any

from relay.fronts.devices import to_virtual_device
from relay.ir.builders import make
from relay.ir.declaration import REQUIRED
from relay.ir.nodes import Expr
from relay.op.signatures import builder, publish

abs = builder("abs")
acos = builder("acos")
acosh = builder("acosh")
asin = builder("asin")
asinh = builder("asinh")
atan = builder("atan")
atanh = builder("atanh")
bitwise_not = builder("bitwise_not")
ceil = builder("ceil")
copy = builder("copy")
cos = builder("cos")
cosh = builder("cosh")
erf = builder("erf")
exp = builder("exp")
floor = builder("floor")
isfinite = builder("isfinite")
isinf = builder("isinf")
isnan = builder("isnan")
log = builder("log")
log10 = builder("log10")
log2 = builder("log2")
logical_not = builder("logical_not")
negative = builder("negative")
round = builder("round")
rsqrt = builder("rsqrt")
sigmoid = builder("sigmoid")
sign = builder("sign")
sin = builder("sin")
sinh = builder("sinh")
sqrt = builder("sqrt")
tan = builder("tan")
tanh = builder("tanh")
trunc = builder("trunc")

add = builder("add")
bitwise_and = builder("bitwise_and")
bitwise_or = builder("bitwise_or")
bitwise_xor = builder("bitwise_xor")
divide = builder("divide")
equal = builder("equal")
floor_divide = builder("floor_divide")
floor_mod = builder("floor_mod")
greater = builder("greater")
greater_equal = builder("greater_equal")
left_shift = builder("left_shift")
less = builder("less")
less_equal = builder("less_equal")
logical_and = builder("logical_and")
logical_or = builder("logical_or")
logical_xor = builder("logical_xor")
maximum = builder("maximum")
minimum = builder("minimum")
mod = builder("mod")
multiply = builder("multiply")
not_equal = builder("not_equal")
power = builder("power")
right_shift = builder("right_shift")
subtract = builder("subtract")
trunc_divide = builder("trunc_divide")
trunc_mod = builder("trunc_mod")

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
