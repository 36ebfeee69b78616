"""Matrix products."""

from string import ascii_letters
from typing import Any

import numpy as np

from relay.frontend.onnx_export.rule import BYTES, dtype_of, flip_top_bit, holds_floats, node, rank_of, rule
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

    All are uint8, because ONNX Runtime's products with int8 saturate on x86 processors that lack VNNI.
    """
    if not dtypes.is_integer(dtype) or dtypes.bits(dtype) > 32:
        return None
    operands: list[Expr] = []
    offsets: list[Expr] = []
    for operand, zero_point in zip((lhs, rhs), zero_points or (NO_OFFSET, NO_OFFSET)):
        if dtype_of(operand) not in BYTES or not isinstance(zero_point, Constant):
            return None
        is_signed = dtype_of(operand) == "int8"
        offset = np.unique(zero_point.array).astype(np.int64) + 128 * is_signed
        if len(offset) != 1 or not 0 <= offset[0] <= 255:
            return None
        operands.append(flip_top_bit(cast_to(operand, "uint8")) if is_signed else operand)
        offsets.append(const(int(offset[0]), "uint8"))
    return operands + offsets


def _transpose_matrices(matrices: Expr) -> Expr:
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
    a, b = _transpose_matrices(a) if transpose_a else a, _transpose_matrices(b) if transpose_b else b
    inputs = prepare_byte_operands(result.dtype, a, b, *quantization[:2])
    return cast_to(node("MatMulInteger", *inputs, ty=result.with_dtype("int32")), result.dtype) if inputs else None


rule("qnn.dense", "qnn.batch_matmul")(_byte_product)


@rule("nn.dense", "nn.matmul", "nn.batch_matmul")
def product(
    result: TensorType, a: Expr, b: Expr, *, transpose_a: bool = False, transpose_b: bool = True, **attrs: Any
) -> Expr:
    if of_bytes := _byte_product(result, a, b, transpose_a=transpose_a, transpose_b=transpose_b, **attrs):
        return of_bytes
    a, b = cast_to(a, result.dtype), cast_to(b, result.dtype)
    if result.rank == 2 and holds_floats(a) and (transpose_a or transpose_b):
        return node("Gemm", a, b, ty=result, transA=int(transpose_a), transB=int(transpose_b))
    return node(
        "MatMul", _transpose_matrices(a) if transpose_a else a, _transpose_matrices(b) if transpose_b else b, ty=result
    )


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
