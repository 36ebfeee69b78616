"""Elementwise operators."""

from relay.ir import dims, dtypes
from relay.ir.attrs import DType
from relay.ir.declaration import Fusion, Precision
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import common_dtype
from relay.ir.types import TensorType, Type


def _unary(data: TensorType) -> Type:
    return data


def _predicate(data: TensorType) -> Type:
    return data.with_dtype("bool")


def _binary(lhs: TensorType, rhs: TensorType) -> TensorType:
    return TensorType(dims.broadcast(lhs.shape, rhs.shape), common_dtype(lhs, rhs))


def _comparison(lhs: TensorType, rhs: TensorType) -> Type:
    return _binary(lhs, rhs).with_dtype("bool")


_TAME_UNARY = {
    "abs": "The absolute value.",
    "copy": "The input itself.",
    "fast_erf": "`erf`. TVM approximates it.",
    "fast_tanh": "`tanh`. TVM approximates it.",
    "negative": "The negation. Integers wrap.",
    "nn.relu": "`maximum(data, 0)`.",
    "sigmoid": "`1 / (1 + exp(-data))`.",
    "sqrt": "The square root.",
    "tanh": "The hyperbolic tangent.",
}
_UNARY = {
    "acos": "The inverse cosine.",
    "acosh": "The inverse hyperbolic cosine.",
    "asin": "The inverse sine.",
    "asinh": "The inverse hyperbolic sine.",
    "atan": "The inverse tangent.",
    "atanh": "The inverse hyperbolic tangent.",
    "bitwise_not": "Flips every bit of an integer or bool.",
    "ceil": "Rounds up, keeping the dtype.",
    "cos": "The cosine.",
    "cosh": "The hyperbolic cosine.",
    "erf": "The error function.",
    "exp": "The exponential.",
    "fast_exp": "`exp`. TVM approximates it.",
    "floor": "Rounds down, keeping the dtype.",
    "log": "The natural logarithm.",
    "log10": "The logarithm to base 10.",
    "log2": "The logarithm to base 2.",
    "logical_not": "True where the input is zero.",
    "ones_like": "Ones, in the input's type.",
    "round": "Rounds to the nearest whole number, with halves away from zero, keeping the dtype.",
    "rsqrt": "`1 / sqrt(data)`.",
    "sign": "-1, 0 or 1.",
    "sin": "The sine.",
    "sinh": "The hyperbolic sine.",
    "tan": "The tangent.",
    "trunc": "Rounds towards zero, keeping the dtype.",
    "zeros_like": "Zeros, in the input's type.",
}
_PREDICATES = {
    "isfinite": "True where the input is neither infinite nor NaN.",
    "isinf": "True where the input is infinite.",
    "isnan": "True where the input is NaN.",
}
_TAME_BINARY = {
    "add": "The sum. Integers wrap.",
    "divide": "The quotient. For integers it rounds towards zero, and a zero divisor is an error.",
    "maximum": "The greater input. NaN wins.",
    "minimum": "The lesser input. NaN wins.",
    "multiply": "The product. Integers wrap.",
    "subtract": "The difference. Integers wrap.",
}
_BINARY = {
    "floor_divide": "The quotient, rounded down.",
    "floor_mod": "The remainder of `floor_divide`, which has the sign of `rhs`.",
    "logical_and": "True where neither input is zero.",
    "logical_or": "True where either input is not zero.",
    "logical_xor": "True where exactly one input is not zero.",
    "mod": "The remainder of `trunc_divide`, which has the sign of `lhs`.",
    "power": "`lhs` to the power `rhs`.",
    "trunc_divide": "The quotient, rounded towards zero.",
    "trunc_mod": "The same as `mod`.",
    "bitwise_and": "The bits that both inputs have.",
    "bitwise_or": "The bits that either input has.",
    "bitwise_xor": "The bits that exactly one input has.",
    "left_shift": "`lhs` moved left by `rhs` bits.",
    "right_shift": "`lhs` moved right by `rhs` bits, keeping its sign.",
}
_ORDERINGS = {
    "greater": "`lhs > rhs`.",
    "greater_equal": "`lhs >= rhs`.",
    "less": "`lhs < rhs`.",
    "less_equal": "`lhs <= rhs`.",
}
_COMPARISONS = {
    "equal": "`lhs == rhs`.",
    "not_equal": "`lhs != rhs`, which is true for NaN.",
}

# What is tame does not grow quickly, and so is safe in a narrow float.
for _family, _rule, _fusion, _precision in (
    (_TAME_UNARY, _unary, Fusion.ELEMENTWISE, Precision.FOLLOW),
    (_UNARY, _unary, Fusion.ELEMENTWISE, Precision.NEVER),
    (_PREDICATES, _predicate, Fusion.ELEMENTWISE, Precision.NEVER),
    (_TAME_BINARY, _binary, Fusion.BROADCAST, Precision.FOLLOW),
    (_BINARY, _binary, Fusion.BROADCAST, Precision.NEVER),
    (_ORDERINGS, _comparison, Fusion.BROADCAST, Precision.FOLLOW),
    (_COMPARISONS, _comparison, Fusion.BROADCAST, Precision.NEVER),
):
    for _name, _doc in _family.items():
        operator(_name, _fusion, doc=_doc, precision=_precision)(_rule)


@operator("clip", Fusion.ELEMENTWISE, precision=Precision.FOLLOW)
def clip(data: TensorType, *, a_min: float, a_max: float) -> Type:
    """Limits each element to the range from `a_min` to `a_max`."""
    return data


@operator("nn.leaky_relu", Fusion.ELEMENTWISE, precision=Precision.FOLLOW)
def leaky_relu(data: TensorType, *, alpha: float = 0.25) -> Type:
    """`data` where it is positive, and `alpha * data` elsewhere."""
    return data


@operator("cast", Fusion.ELEMENTWISE, precision=Precision.FOLLOW)
def cast(data: TensorType, *, dtype: DType) -> Type:
    """Converts to `dtype`. Floats become integers by rounding towards zero, and integers wrap."""
    require(dtype, "dtype must not be empty")
    return data.with_dtype(dtype)


@operator("cast_like", Fusion.ELEMENTWISE)
def cast_like(data: TensorType, dtype_like: TensorType) -> Type:
    """Converts to the dtype of `dtype_like`."""
    return data.with_dtype(dtype_like.dtype)


@operator("reinterpret", Fusion.ELEMENTWISE)
def reinterpret(data: TensorType, *, dtype: DType) -> Type:
    """The same bits as another dtype of the same width."""
    require(dtype and dtypes.bits(dtype) == dtypes.bits(data.dtype), f"{data.dtype} and {dtype} differ in width")
    return data.with_dtype(dtype)


@operator("where", Fusion.BROADCAST, precision=Precision.FOLLOW)
def where(condition: TensorType, x: TensorType, y: TensorType) -> Type:
    """`x` where `condition`, of any dtype, is not zero, and `y` elsewhere. All three broadcast."""
    return TensorType(dims.broadcast(condition.shape, x.shape, y.shape), common_dtype(x, y))
