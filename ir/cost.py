"""Multiply-accumulates: the usual measure of a network's work."""

from relay.ir import dims
from relay.ir.dims import Dim
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, GlobalVar, Let
from relay.ir.op import op_name
from relay.ir.ops.layout import parse_layout
from relay.ir.traversal import post_order, reachable
from relay.ir.types import TensorType

_MATRIX_PRODUCTS = ("dense", "matmul", "batch_matmul", "contrib_dense_pack")


def call_macs(call: Call) -> Dim:
    """Those of one typed call of a convolution or a dense matrix product. Other operators count as none."""
    name, attrs = op_name(call) or "", call.attrs
    tensors = [node.known_type for node in (call, *call.args) if isinstance(node.known_type, TensorType)]
    if name.partition(".")[2] in _MATRIX_PRODUCTS and len(tensors) > 2:
        result, data = tensors[:2]
        return dims.product(result.shape) * data.shape[-2 if attrs.get("transpose_a") else -1]
    if "conv" not in name or "data_layout" not in attrs or "transform" in name or len(tensors) < 3:
        return 0
    result, data, weight = tensors[0], tensors[1], tensors[3 if "deformable" in name else 2]
    if name.endswith("backward_weight"):
        result, weight = data, result
    # Every weight meets every position of the result, or of the input if the convolution is transposed.
    is_transposed = name.endswith("_transpose")
    layout = attrs.data_layout if is_transposed else attrs.get("out_layout") or attrs.data_layout
    sizes = zip(parse_layout(layout).letters, (data if is_transposed else result).shape)
    return dims.product(size for axis, size in sizes if axis not in "Cc") * dims.product(weight.shape)


def function_macs(module: IRModule, name: str) -> Dim:
    """Those of one call of a typed global. Both branches of an `if` count, and a loop's body counts once."""
    named = {node.var: node.value for node in post_order(*module.functions.values()) if isinstance(node, Let)}

    def calls(function: Expr) -> list[Call]:
        own = reachable(function.children, lambda node: () if isinstance(node, Function) else node.children)
        return [node for node in own if isinstance(node, Call)]

    def callee(call: Call) -> Expr:
        return module[call.op] if isinstance(call.op, GlobalVar) else named.get(call.op, call.op)  # type: ignore[call-overload]

    def callees(function: Expr) -> list[Expr]:
        return [each for each in map(callee, calls(function)) if isinstance(each, Function)]

    totals: dict[Expr, Dim] = {}
    roots: list[Expr] = [module[name]]
    for function in reachable(roots, callees):
        totals[function] = sum(call_macs(call) + totals.get(callee(call), 0) for call in calls(function))
    return totals[module[name]]
