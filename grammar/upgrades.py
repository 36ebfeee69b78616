"""Builds a call from an operator's name, for text and JSON. One of an older version of TVM becomes that of 0.19."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from relay.grammar.devices import make_virtual_device
from relay.ir.attrs import Attrs
from relay.ir.errors import RelaySyntaxError
from relay.ir.nodes import Call, Constant, Expr, Tuple
from relay.ir.op import UnknownOp, operators
from relay.ir.source import Span
from relay.ir.text.reflection import RENAMED
from relay.ir.types import TensorType


@dataclass(slots=True)
class OldCall:
    name: str
    args: list[Expr]
    attrs: dict[str, Any]
    has_old_header: bool


Upgrade = Callable[[OldCall], None]


def _defaults(**attrs: object) -> Upgrade:
    return lambda call: call.attrs.update(attrs | call.attrs)


def _now_inputs(tensors: int, **defaults: float | None) -> Upgrade:
    """Attributes that became inputs, which follow the first `tensors`. Zero points are integers, all else floats."""

    def upgrade(call: OldCall) -> None:
        if len(call.args) == tensors and all(name in call.attrs or defaults[name] is not None for name in defaults):
            for name, default in defaults.items():
                call.args.append(_input(name, call.attrs.pop(name, default)))

    return upgrade


def _input(name: str, value: object) -> Expr:
    if isinstance(value, tuple):
        return Tuple(_input(name, element) for element in value)
    if not isinstance(value, int | float):
        raise RelaySyntaxError(f"{name} must be a number")
    return Constant.scalar(value, "int32" if "zero_point" in name else "float32")


def _repeated_inputs(tensors: int, attribute: str) -> Upgrade:
    """For some months in 2020, constant inputs after the first `tensors` repeated the attributes."""

    def upgrade(call: OldCall) -> None:
        if call.has_old_header and call.attrs.get(attribute) is not None:
            del call.args[tensors:]

    return upgrade


def _upgrade_sampling(call: OldCall) -> None:
    attrs = call.attrs
    if isinstance(attrs.get("method"), str) and attrs["method"].isupper():
        attrs["method"] = attrs["method"].lower()
    if "scale" in attrs:
        attrs["scale_h"] = attrs["scale_w"] = attrs.pop("scale")


def _resize(call: OldCall) -> None:
    attrs = call.attrs
    methods = {"bilinear": "linear", "trilinear": "linear", "bicubic": "cubic"}
    if attrs.get("method") in methods:
        attrs["method"] = methods[attrs["method"]]
    if "align_corners" in attrs:
        attrs["coordinate_transformation_mode"] = "align_corners" if attrs.pop("align_corners") else "asymmetric"
    for old in {"bicubic_alpha", "bicubic_exclude"} & attrs.keys():
        attrs[old.removeprefix("bi")] = attrs.pop(old)


def _region_of_interest(call: OldCall) -> None:
    if len(call.args) == 2:
        call.args.append(Constant.from_bytes(TensorType([4]), bytes(16)))


def _reshape(call: OldCall) -> None:
    if call.attrs.pop("reverse", False) and call.name == "reshape":
        call.name = "contrib_reverse_reshape"


def _arange(call: OldCall) -> None:
    bounds = [call.attrs.pop(name, default) for name, default in (("start", 0), ("stop", None), ("step", 1))]
    if not call.args and all(isinstance(bound, int | float) for bound in bounds):
        call.args += (Constant.scalar(bound, "float64") for bound in bounds)


def _batch_matmul(call: OldCall) -> None:
    if call.has_old_header:
        call.attrs.setdefault("transpose_b", True)


def _devices(**renames: str) -> Upgrade:
    """Devices were once named by their type's number alone."""

    def upgrade(call: OldCall) -> None:
        for old in renames.keys() & call.attrs.keys():
            value = call.attrs.pop(old)
            call.attrs[renames[old]] = make_virtual_device({"device_type": value}) if isinstance(value, int) else value
        if "is_fixed" in call.attrs:
            call.attrs["constrain_result"] = call.attrs.pop("is_fixed")

    return upgrade


_OUTPUT = {"output_scale": None, "output_zero_point": None}
_INPUT = {"input_scale": None, "input_zero_point": None}
_QNN_PRODUCT = _now_inputs(2, input_zero_point=None, kernel_zero_point=None, input_scale=1, kernel_scale=1)
_QNN_BINARY = _now_inputs(2, lhs_scale=None, lhs_zero_point=None, rhs_scale=None, rhs_zero_point=None, **_OUTPUT)

UPGRADES: dict[str, tuple[Upgrade, ...]] = {
    "_contrib_reverse_reshape": (_reshape,),
    "arange": (_arange,),
    "broadcast_to": (_repeated_inputs(1, "shape"),),
    "contrib_reverse_reshape": (_reshape,),
    "device_copy": (
        _devices(src_dev_type="src_virtual_device", dst_dev_type="dst_virtual_device"),
        _devices(src_se_scope="src_virtual_device", dst_se_scope="dst_virtual_device"),
    ),
    "dyn.image.resize": (_resize, _region_of_interest),
    "dyn.reshape": (_reshape,),
    "full": (_repeated_inputs(1, "shape"),),
    "image.resize": (_upgrade_sampling, _resize),
    "nn.batch_matmul": (_batch_matmul,),
    "nn.pad": (_now_inputs(1, pad_value=0),),
    "nn.upsampling": (_upgrade_sampling,),
    "on_device": (_devices(device_type="virtual_device", se_scope="virtual_device"),),
    "ones": (_repeated_inputs(0, "shape"),),
    "qnn.add": (_QNN_BINARY,),
    "qnn.concatenate": (_now_inputs(1, input_scales=None, input_zero_points=None, **_OUTPUT),),
    "qnn.conv2d": (_QNN_PRODUCT,),
    "qnn.dense": (_QNN_PRODUCT,),
    "qnn.dequantize": (_now_inputs(1, **_INPUT), _defaults(out_dtype="float32")),
    "qnn.mul": (_QNN_BINARY,),
    "qnn.quantize": (_now_inputs(1, **_OUTPUT),),
    "qnn.requantize": (_now_inputs(1, **_INPUT, **_OUTPUT),),
    "reshape": (_reshape, _repeated_inputs(1, "newshape")),
    "scatter_add": (_defaults(reduction="add"),),
    "strided_slice": (_repeated_inputs(1, "begin"),),
    "topk": (_repeated_inputs(1, "k"),),
    "vision.get_valid_counts": (_now_inputs(1, score_threshold=0),),
    "zeros": (_repeated_inputs(0, "shape"),),
}
"""What to do, in order, to a call of each name. An upgrade leaves a call of today's form as it is."""


def is_operator(name: str) -> bool:
    return name in operators() or name in RENAMED


def build_operator_call(
    name: str, args: list[Expr], attrs: dict[str, Any], span: Span | None, *, has_old_header: bool = False
) -> Call:
    if name in UPGRADES or name in RENAMED:
        call = OldCall(RENAMED.get(name, name), args, attrs, has_old_header)
        for upgrade in UPGRADES.get(name, ()):
            upgrade(call)
        name = call.name
    if name not in operators():
        return Call(UnknownOp(name), args, Attrs(attrs), span=span)
    attrs.pop("attrs_type_key", None)
    return Call(operators()[name], args, Attrs(attrs), span=span)
