"""The table of rules, and `node`, with which a rule writes ONNX.

A rule is a composite that may also use ONNX's operators. It takes the type of the result, then the operator's inputs
as typed expressions and its attributes, and gives an expression. An input whose value is known is a `Constant`. A rule
that gives None leaves the call to the operator's definition, and one that raises a RelayError refuses it.
"""

from collections.abc import Callable, Mapping
from typing import Any

from relay.frontend.onnx_export.graph import ABSENT
from relay.ir import dtypes
from relay.ir.build import call, const, tensor_type
from relay.ir.composites.shapes import cast_to
from relay.ir.nodes import Expr
from relay.ir.op import OperatorTable
from relay.ir.types import TensorType, Type

RULES = OperatorTable[Callable[..., Expr | None]]("an ONNX rule for", "relay.frontend.onnx_export.rules")
rule = RULES.register

FLOATS = ("float16", "float32", "float64")
BYTES = ("int8", "uint8")
_WIDE = (*FLOATS, "int32", "int64")
_NUMBERS = (*_WIDE, *BYTES, "int16", "uint16", "uint32", "uint64")
_KERNELS = {
    op_type: frozenset(supported)
    for op_types, supported in [
        ("Concat Gather GatherElements GatherND Reshape Slice Split", (*_NUMBERS, "bool", "bfloat16")),
        ("ScatterND Shape Squeeze Transpose Unsqueeze", (*_NUMBERS, "bool", "bfloat16")),
        ("Equal Expand Tile", (*_NUMBERS, "bool")),
        ("Abs Add BitwiseAnd BitwiseNot BitwiseOr BitwiseXor Div Mod Mul Sign Sub", _NUMBERS),
        ("Greater GreaterOrEqual Less LessOrEqual ScatterElements", _NUMBERS),
        ("Clip Max Min Pad", (*_WIDE, *BYTES, "uint32", "uint64")),
        ("ArgMax ArgMin ConvInteger MatMulInteger MaxPool", (*_WIDE, *BYTES)),
        ("DepthToSpace ReduceMax ReduceMin SpaceToDepth", (*_WIDE, *BYTES)),
        ("And NonZero Not Or Xor", ("bool",)),
    ]
    for op_type in op_types.split()
}
"""The dtypes that an operator takes in both ONNX and ONNX Runtime. For one that is not listed, they are `_WIDE`."""
_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


class OnnxNode(Expr):
    __slots__ = ("attrs", "op_type")
    op_type: str
    attrs: Mapping[str, Any]

    def __init__(self, op_type: str, inputs: tuple[Expr, ...], ty: Type, attrs: Mapping[str, Any]) -> None:
        self._initialize(inputs, None, ty)
        object.__setattr__(self, "op_type", op_type)
        object.__setattr__(self, "attrs", attrs)


def node(op_type: str, /, *inputs: Expr, ty: Type | None = None, **attrs: Any) -> Expr:
    """An ONNX operator whose result has the type `ty`, or else that of its data.

    Data of a dtype that the operator lacks is widened, and the result narrowed again. Indices and sizes are int64.
    """
    first = 1 if op_type == "Where" else 0  # Its data follows a condition.
    data = tensor_type(inputs[first])
    ty = ty or data
    if data.dtype in _WIDE or data.dtype in _KERNELS.get(op_type, ()):
        return OnnxNode(op_type, inputs, ty, attrs)
    wide = _wider(data.dtype)
    widened = [cast_to(x, wide) if x is not ABSENT and dtype_of(x) == data.dtype else x for x in inputs[first:]]
    inputs = (*inputs[:first], *widened)
    if not isinstance(ty, TensorType) or ty.dtype != data.dtype or op_type in _COMPARISONS:
        return node(op_type, *inputs, ty=ty, **attrs)
    return cast_to(node(op_type, *inputs, ty=ty.with_dtype(wide), **attrs), ty.dtype)


def _wider(dtype: str) -> str:
    """A dtype that holds the same values. int64 holds only the bits of a uint64; see `make_comparable`."""
    if dtype in dtypes.NIBBLES:
        return "int8"
    return "float32" if dtypes.is_float(dtype) else "int64" if dtype in ("uint32", "uint64") else "int32"


def make_comparable(data: Expr) -> Expr:
    """`data` in a dtype that `node` widens without changing the order of its values."""
    return cast_to(flip_top_bit(data), "int64") if dtype_of(data) == "uint64" else data


def flip_top_bit(data: Expr) -> Expr:
    """Moves unsigned numbers by half their range, which is what tells them from signed ones in the same order."""
    return call("bitwise_xor", data, const(2 ** (dtypes.bits(dtype_of(data)) - 1), dtype_of(data)))


def dtype_of(data: Expr) -> str:
    return tensor_type(data).dtype


def rank_of(data: Expr) -> int:
    return tensor_type(data).rank


def holds_floats(data: Expr) -> bool:
    return dtypes.is_float(dtype_of(data))
