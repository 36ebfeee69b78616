"""ONNX operators that an import spells with several calls, put together again so that runtimes find their kernels.

An idiom is tried before the rule of the last of those calls, and looks back through the sources of its operands. It
gives the results of the calls, whoever wrote them, except that it divides again where `DivToMul` multiplied. Their
nodes are dropped unless something else reads them.
"""

from collections.abc import Callable

import numpy as np

from relay.frontend.onnx_export.graph import Node, Wire, find_producer, find_source, origin
from relay.frontend.onnx_export.rule import OnnxNode, dtype_of, node, rank_of
from relay.frontend.onnx_export.rules.products import transpose_matrices
from relay.frontend.onnx_export.rules.quantization import (
    build_linear,
    match_parameters,
    narrow_zero_point,
    squeeze_single,
)
from relay.frontend.onnx_export.sizes import sizes
from relay.ir import dims
from relay.ir.analysis.calls import permute_operands
from relay.ir.build import const, const_like, project, tensor_type
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.op import op_name
from relay.ir.ops.shapes import decode_newshape
from relay.ir.passes.precision.even_rounding import find_rounded_steps, find_unscaled, quantize_dynamically
from relay.ir.types import TupleType

Idiom = Callable[[Call], Expr | None]


def _restore_quantize(last: Call) -> Expr | None:
    """QuantizeLinear, QLinearConv or QLinearMatMul."""
    data, scale, zero_point = last.args
    if steps := find_rounded_steps(last, find_source):
        if product := _restore_product(steps, last):
            return product
        unscaled = find_unscaled(steps, last, find_source)
        data, scale = (unscaled, scale) if unscaled else (steps, const(1, "float32"))
    elif not _is_rounded_weight(last):
        return None
    return build_linear("qnn.quantize_linear", data, scale, zero_point, dtype_of(last), last.attrs.axis)


def _is_rounded_weight(quantize: Call) -> bool:
    """The rounding of a constant is folded, which leaves whole multiples of the scale."""
    data, scale, _ = quantize.args
    if not (isinstance(data, Constant) and isinstance(scale, Constant) and rank_of(data) > 1):
        return False
    values = np.moveaxis(data.array, quantize.attrs.axis, -1) if scale.array.size > 1 else data.array
    return np.array_equal(np.rint(values / scale.array) * scale.array, values)


def _restore_product(steps: Expr, quantize: Call) -> Expr | None:
    """The steps are the sums of a product, with any bias, times the ratio of the scales."""
    if not ((scaled := find_source(steps, "multiply")) and (cast := find_source(scaled.args[0], "cast"))):
        return None
    biased = find_source(cast.args[0], "nn.bias_add")
    sums, *bias = biased.args if biased and biased.attrs.axis == 1 else cast.args
    product = find_source(sums, "qnn.conv2d", "qnn.dense", "qnn.batch_matmul")
    if not (product and (made := find_producer(sums, "ConvInteger", "MatMulInteger"))):
        return None
    a, b, a_zero, b_zero, a_scale, b_scale = product.args
    attrs, is_matrix = product.attrs, made.op_type == "MatMulInteger"
    if is_matrix:
        is_plain = not (bias or attrs.get("transpose_a")) and attrs.get("transpose_b", True)
    else:
        is_plain = (attrs.data_layout, attrs.kernel_layout) == ("NCHW", "OIHW") and min(attrs.padding) >= 0
        is_plain &= tensor_type(b) == tensor_type(made.inputs[1]).with_dtype(dtype_of(b))
    scales = [squeeze_single(each) for each in (a_scale, b_scale, quantize.args[1])]
    zero_points = list(map(narrow_zero_point, (a_zero, b_zero, quantize.args[2]), map(dtype_of, (a, b, quantize))))
    known = [each for each in (scaled.args[1], *scales, *zero_points) if isinstance(each, Constant)]
    if not (is_plain and len(known) == 7 and dtype_of(a) == dtype_of(quantize)):
        return None
    ratio, a_scale, b_scale, scale, a_zero, b_zero, zero_point = known
    wanted = a_scale.array * b_scale.array / scale.array
    wanted = wanted.reshape(-1, 1, 1) if wanted.ndim and not is_matrix else wanted
    if rank_of(scale) or rank_of(zero_point) or not np.array_equal(ratio.array, wanted):
        return None
    b = transpose_matrices(b) if is_matrix else b
    inputs = a, a_scale, a_zero, b, *match_parameters(b_scale, b_zero), scale, zero_point, *bias
    return OnnxNode("QLinearMatMul" if is_matrix else "QLinearConv", inputs, quantize.checked_type, made.attrs)


def _is_computed_as(tensor: Expr, template: Expr) -> bool:
    if isinstance(template, Wire):
        return isinstance(tensor, Wire) and tensor.origin is template.origin
    if isinstance(template, Constant):
        return isinstance(tensor, Constant) and (tensor.known_type, tensor.raw) == (template.known_type, template.raw)
    assert isinstance(template, Call)
    source = tensor if isinstance(tensor, Call) else find_source(tensor, str(op_name(template)))
    if not source or source.attrs != template.attrs:
        return False
    return all(map(_is_computed_as, source.args, template.args))


def _follow_sources(last: Call, *names: str) -> Expr | None:
    """The first operand of the first operand, and so on, if they come from these operators."""
    for name in names:
        if not (source := find_source(last.args[0], name)):
            return None
        last = source
    return last.args[0]


def _restore_dynamic_quantize(last: Call) -> Expr | None:
    """The scale of DynamicQuantizeLinear, which its other two results need and so come after."""
    data = _follow_sources(last, "equal", "minimum", "min")
    if not data or dtype_of(data) != "float32":
        return None
    results = quantize_dynamically(data)
    ty = TupleType(each.checked_type for each in results)
    return project(node("DynamicQuantizeLinear", data, ty=ty), 1) if _is_computed_as(last, results[1]) else None


def _restore_dynamic_results(last: Call) -> Expr | None:
    for position, path in ((0, ("clip", "subtract", "add")), (2, ("subtract", "add", "clip"))):
        steps = _follow_sources(last, *path)
        divided = find_source(steps, "divide") if steps else None
        if divided and (made := find_producer(divided.args[1], "DynamicQuantizeLinear")):
            is_same = _is_computed_as(last, quantize_dynamically(made.inputs[0])[position])
            return made.outputs[position] if is_same else None
    return None


def _join_bias(made: Node, bias: Expr, op_type: str) -> Expr | None:
    """A QDQ layer is matched only with its bias as an input."""
    if len(made.inputs) != 2 or not find_producer(made.inputs[1], "DequantizeLinear"):
        return None
    return node(op_type, *made.inputs, bias, ty=made.outputs[0].known_type, **made.attrs)


def _restore_bias(last: Call) -> Expr | None:
    data, bias = last.args
    if last.attrs.axis % rank_of(data) != 1 or tensor_type(bias).shape != tensor_type(data).shape[1:2]:
        return None
    made = find_producer(data, "Conv", "ConvTranspose")
    return _join_bias(made, bias, made.op_type) if made else _restore_gemm(last)


def _restore_gemm(last: Call) -> Expr | None:
    for data, bias in permute_operands(last):
        is_row = rank_of(data) == 2 and tensor_type(bias).shape == tensor_type(data).shape[1:] != (dims.ANY,)
        if is_row and (made := find_producer(data, "Gemm", "MatMul")):
            return _join_bias(made, bias, "Gemm")
    return None


def _restore_square(last: Call) -> Expr | None:
    """Runtimes find a layer norm by the Pow in its variance.

    Given fixed shapes, ONNX Runtime would go on to make it a SkipLayerNormalization, which is slower than the parts.
    """
    centered = find_source(last.args[0], "subtract")
    if not (centered and find_source(centered.args[1], "mean") and origin(last.args[0]) is origin(last.args[1])):
        return None
    is_wanted = dtype_of(last) == "float32" and not last.checked_type.is_static
    return node("Pow", last.args[0], const_like(2, last)) if is_wanted else None


def _keeps_last_axes(reshape: Call, count: int) -> bool:
    old = sizes(reshape.args[0])
    new = decode_newshape(old, reshape.attrs.newshape, reshape.attrs.allowzero)
    return min(len(old), len(new)) >= count and old[-count:] == new[-count:]


def _restore_batches(last: Call) -> Expr | None:
    """A product with any number of leading axes, which an import merges into one and then splits again."""
    if not (made := find_producer(last.args[0], "MatMul", "MatMulInteger", "QLinearMatMul")):
        return None
    inputs, second = list(made.inputs), 3 if made.op_type == "QLinearMatMul" else 1
    kept = 1 if rank_of(inputs[second]) == 2 else 2
    leading = tensor_type(last).shape[:-kept]
    # One unknown size is told by the number of elements, and so is the same in the operands and the result.
    if not _keeps_last_axes(last, kept) or leading.count(dims.ANY) > 1 or 0 in leading:
        return None
    for position in (0, second)[:kept]:
        merged = find_source(inputs[position], "reshape")
        if not (merged and _keeps_last_axes(merged, kept) and rank_of(merged) == kept + 1):
            return None
        inputs[position] = merged.args[0]
        if tensor_type(inputs[position]).shape[:-kept] != leading:
            return None
    return OnnxNode(made.op_type, tuple(inputs), last.checked_type, {})


IDIOMS: dict[str, Idiom] = {
    "add": _restore_gemm,
    "cast": _restore_dynamic_results,
    "multiply": _restore_square,
    "nn.bias_add": _restore_bias,
    "qnn.quantize": _restore_quantize,
    "reshape": _restore_batches,
    "where": _restore_dynamic_quantize,
}
