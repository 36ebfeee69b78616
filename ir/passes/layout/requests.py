"""Plans for the operators whose layouts the user has chosen."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, ClassVar, Self

from relay.ir.builders import require_declaration
from relay.ir.errors import RelayError, require
from relay.ir.nodes import Call
from relay.ir.op import Op, op_name
from relay.ir.ops.layout import parse_layout, transform_shape
from relay.ir.passes.layout.change import Change, LayoutPlan

_KERNELS = {
    "NCW": "OIW",
    "NWC": "WIO",
    "NCHW": "OIHW",
    "NHWC": "HWIO",
    "HWNC": "HWOI",
    "NCDHW": "OIDHW",
    "NDHWC": "DHWIO",
}
"""What "default" means for each layout of the data."""
_TRANSPOSED_KERNELS = _KERNELS | {"NCW": "IOW", "NCHW": "IOHW", "NCDHW": "IODHW", "NDHWC": "DHWOI"}
_DEPTHWISE_KERNELS = _KERNELS | {"NHWC": "HWOI"}
_UNCONVERTIBLE = ("nn.conv2d_backward_weight", "nn.correlation", "nn.max_pool2d_grad", "nn.avg_pool2d_grad")
"""Their attributes name the layouts of other tensors than the first input and the weight."""


class LayoutConfig:
    """Within `with LayoutConfig(skip_layers=[0]):`, `ConvertLayout` leaves each function's first `nn.conv2d`."""

    current: ClassVar[LayoutConfig | None] = None

    def __init__(self, skip_layers: Iterable[int] | None = None) -> None:
        self.skip_layers = set(skip_layers or ())

    def __enter__(self) -> Self:
        self._outer, LayoutConfig.current = LayoutConfig.current, self
        return self

    def __exit__(self, *exception: object) -> None:
        LayoutConfig.current = self._outer


def plan_request(node: Call, layouts: Sequence[str]) -> LayoutPlan | None:
    """None if the operator has no layout, or if a tensor would not fill its blocks."""
    assert isinstance(node.op, Op)
    old, key = node.attrs, "data_layout" if "data_layout" in node.attrs else "layout"
    if key not in old or node.op.name in _UNCONVERTIBLE:
        return None
    name, new = _new_call(node, key, layouts)
    changes = {"data": Change(old[key], new[key]), "offset": Change(old[key], new[key])}
    if "kernel_layout" in old:
        changes["weight"] = Change(old.kernel_layout, new["kernel_layout"])
    operands = {n: changes[each] for n, each in enumerate(require_declaration(node.op).inputs) if each in changes}
    result = Change(old.get("out_layout") or old[key], new.get("out_layout") or new[key])
    tensors = [(node.args[n], change) for n, change in operands.items()] + [(node, result)]
    for tensor, change in tensors:
        transform_shape(tensor.checked_type.shape, *change)  # It refuses a layout with other axes.
    is_exact = all(change.is_exact(tensor.checked_type.shape) for tensor, change in tensors)
    return LayoutPlan(operands, result, new, name) if is_exact else None


def _new_call(node: Call, key: str, layouts: Sequence[str]) -> tuple[str, dict[str, Any]]:
    assert isinstance(node.op, Op)
    name, attrs, data = node.op.name, dict(node.attrs), layouts[0]
    if rule := node.op.get_attr("FTVMConvertOpLayout"):
        made = rule(node.attrs, list(node.args), [arg.checked_type for arg in node.args], list(layouts)) or node
        require(op_name(made) and key in made.attrs, f"its rule FTVMConvertOpLayout must give a call with a {key}")
        return str(op_name(made)), dict(made.attrs)
    attrs[key] = data
    if attrs.get("out_layout") or (key == "layout" and "out_layout" in attrs):
        attrs["out_layout"] = data
    if "kernel_layout" in attrs:
        require(len(layouts) == 2, f"it needs two layouts, for the data and the kernel, not {list(layouts)}")
        attrs["kernel_layout"] = _default_kernel(node, data) if layouts[1] == "default" else layouts[1]
    return "nn.contrib_conv2d_NCHWc" if name == "nn.conv2d" and parse_layout(data).blocks else name, attrs


def _default_kernel(node: Call, data: str) -> str:
    channels = parse_layout(node.attrs.data_layout).sizes(node.args[0].checked_type.shape)["C"]
    is_depthwise = 1 < node.attrs.get("groups", 1) == channels
    table = _TRANSPOSED_KERNELS if "output_padding" in node.attrs else _DEPTHWISE_KERNELS if is_depthwise else _KERNELS
    if data not in table:
        raise RelayError(f'there is no default kernel layout for data in "{data}"')
    return table[data]
