"""Matrix products."""

from string import ascii_letters
from typing import Any

import numpy as np

from relay.frontend.onnx_export.graph import find_producer, find_source
from relay.frontend.onnx_export.rule import BYTES, dtype_of, flip_top_bit, holds_floats, node, rank_of, rule
from relay.frontend.onnx_export.rules.quantization import narrow_zero_point
from relay.ir import dtypes
from relay.ir.build import const, tensor_type
from relay.ir.composites.shapes import cast_to, fields_of, transpose_to
from relay.ir.errors import require
from relay.ir.nodes import Constant, Expr
from relay.ir.ops.einsum import read_equation
from relay.ir.types import TensorType

NO_OFFSET = const(0, "int32")


def prepare_byte_operands(dtype: str, lhs: Expr, rhs: Expr, *zero_points: Expr) -> list[Expr] | None:
    """The inputs of MatMulInteger or ConvInteger, if that gives the result in `dtype`.

    ONNX Runtime's products of uint8 and int8 saturate on x86 processors that lack VNNI, so int8 is moved to uint8. A
    zero point that is computed as a byte comes from an ONNX model, whose operands keep their dtypes and so their speed.
    """
    if not dtypes.is_integer(dtype) or dtypes.bits(dtype) > 32 or {dtype_of(lhs), dtype_of(rhs)} - {*BYTES}:
        return None
    offsets = [narrow_zero_point(each, dtype_of(x)) for x, each in zip((lhs, rhs), zero_points or [NO_OFFSET] * 2)]
    if not (offsets[0] and offsets[1]):
        return None
    inputs = [lhs, rhs, *(_merge_equal(each) for each in offsets if each)]
    if not all(isinstance(each, Constant) for each in offsets):
        return inputs
    return [flip_top_bit(cast_to(each, "uint8")) if dtype_of(each) == "int8" else each for each in inputs]


def _merge_equal(zero_point: Expr) -> Expr:
    is_uniform = isinstance(zero_point, Constant) and len(values := np.unique(zero_point.array)) == 1
    return Constant(values[0]) if is_uniform else zero_point


def transpose_matrices(matrices: Expr) -> Expr:
    rank = rank_of(matrices)
    return transpose_to(matrices, [*range(rank - 2), rank - 1, rank - 2])


def _byte_product(
    result: TensorType,
    a: Expr,
    b: Expr,
    *quantization: Expr,
    transpose_a: bool = False,
    transpose_b: bool = True,
    units: object = None,
    out_dtype: str,
) -> Expr | None:
    a, b = transpose_matrices(a) if transpose_a else a, transpose_matrices(b) if transpose_b else b
    inputs = prepare_byte_operands(result.dtype, a, b, *quantization[:2])
    return cast_to(node("MatMulInteger", *inputs, ty=result.with_dtype("int32")), result.dtype) if inputs else None


rule("qnn.dense", "qnn.batch_matmul")(_byte_product)


def _keep_unfused(data: Expr, weight: Expr) -> Expr:
    """ONNX Runtime turns a product by a dequantized weight into one of bytes, which rounds the other factor.

    A Sum of one input prevents that. The layers of an imported model go out as they came: a MatMul's weight arrives
    transposed, and in the QDQ form both factors are dequantized.
    """
    transposed = find_producer(weight, "Transpose")
    stored = transposed.inputs[0] if transposed else weight
    if not (find_source(stored, "qnn.dequantize") and (made := find_producer(stored, "DequantizeLinear"))):
        return weight
    return weight if made.layer and (transposed or find_producer(data, "DequantizeLinear")) else node("Sum", weight)


@rule("nn.dense", "nn.matmul", "nn.batch_matmul")
def product(
    result: TensorType, a: Expr, b: Expr, *, transpose_a: bool = False, transpose_b: bool = True, **attrs: Any
) -> Expr:
    if of_bytes := _byte_product(result, a, b, transpose_a=transpose_a, transpose_b=transpose_b, **attrs):
        return of_bytes
    a, b = cast_to(a, result.dtype), _keep_unfused(a, cast_to(b, result.dtype))
    if result.rank == 2 and holds_floats(a) and (transpose_a or (transpose_b and not find_producer(b, "Transpose"))):
        return node("Gemm", a, b, ty=result, transA=int(transpose_a), transB=int(transpose_b))
    a, b = transpose_matrices(a) if transpose_a else a, transpose_matrices(b) if transpose_b else b
    return node("MatMul", a, b, ty=result)


@rule("einsum")
def einsum(result: TensorType, data: Expr, *, equation: str) -> Expr | None:
    if data.checked_type.is_static:
        return None
    tensors = fields_of(data)
    inputs, output, _ = read_equation(equation, [tensor_type(tensor).shape for tensor in tensors])
    letters = dict(zip(dict.fromkeys(label for labels in inputs for label in labels), ascii_letters))
    *terms, last = ("".join(letters[label] for label in labels) for labels in (*inputs, output))
    require(holds_floats(tensors[0]), "the shapes of integers must be known")
    return node("Einsum", *tensors, ty=result, equation=f"{','.join(terms)}->{last}")
