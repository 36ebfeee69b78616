"""Facts and hooks that passes read from an operator: `register_op_attr`, under each of TVM's keys."""

from collections.abc import Callable
from typing import Any

from relay.ir.gradient.custom import register_gradient
from relay.ir.op import Fusion, Op, register_op_attr
from relay.left_out import advise

__all__ = [
    "OpPattern",
    "get",
    "register_convert_op_layout",
    "register_fake_quantization_to_integer",
    "register_gradient",
    "register_legalize",
    "register_pattern",
]

get = Op.get


class OpPattern:
    """The values of an operator's `TOpPattern`."""

    ELEMWISE = Fusion.ELEMENTWISE
    BROADCAST = Fusion.BROADCAST
    INJECTIVE = Fusion.INJECTIVE
    COMM_REDUCE = Fusion.REDUCTION
    OUT_ELEMWISE_FUSABLE = Fusion.ANCHOR
    OPAQUE = Fusion.OPAQUE


def register_pattern(op_name: str, pattern: int, level: int = 10) -> Any:
    """Sets the operator's `OpPattern`, for `FuseOps` and for dataflow patterns."""
    return register_op_attr(op_name, "TOpPattern", pattern, level)


def register_legalize(op_name: str, legal_op: Callable[..., Any] | None = None, level: int = 10) -> Any:
    """`legal_op(attrs, args, types)` gives what `Legalize` puts in place of a call, or None."""
    return register_op_attr(op_name, "FTVMLegalize", legal_op, level)


def register_convert_op_layout(op_name: str, convert_layout: Callable[..., Any] | None = None, level: int = 10) -> Any:
    """`convert_layout(attrs, args, types, desired_layouts)` gives the call that `ConvertLayout` is to make."""
    return register_op_attr(op_name, "FTVMConvertOpLayout", convert_layout, level)


def register_fake_quantization_to_integer(op_name: str, func: Callable[..., Any] | None = None, level: int = 10) -> Any:
    """`func(call, type_map)` gives the integer form of a call and its affine type, for `FakeQuantizationToInteger`."""
    return register_op_attr(op_name, "FTVMFakeQuantizationToInteger", func, level)


advise(globals(), "relay.op")
