"""What the import and the export share: the types and operators of both ONNX and Relay, and the keys of metadata."""

from onnx import TensorProto

from relay.ir.errors import RelayError

STATE_KEY = "relay.state"
"""The entry of a model's `metadata_props` that lists, in JSON, the inputs that are state."""
METADATA_FIELDS = (
    "producer_name",
    "producer_version",
    "domain",
    "model_version",
    "doc_string",
    "graph.name",
    "graph.doc_string",
)
"""The fields of a ModelProto that `Metadata.fields` may have."""
ELEMENT_TYPES: dict[str, int] = {
    "bool": TensorProto.BOOL,
    "int4": TensorProto.INT4,
    "int8": TensorProto.INT8,
    "int16": TensorProto.INT16,
    "int32": TensorProto.INT32,
    "int64": TensorProto.INT64,
    "uint4": TensorProto.UINT4,
    "uint8": TensorProto.UINT8,
    "uint16": TensorProto.UINT16,
    "uint32": TensorProto.UINT32,
    "uint64": TensorProto.UINT64,
    "e4m3_float8": TensorProto.FLOAT8E4M3FN,
    "e5m2_float8": TensorProto.FLOAT8E5M2,
    "bfloat16": TensorProto.BFLOAT16,
    "float16": TensorProto.FLOAT16,
    "float32": TensorProto.FLOAT,
    "float64": TensorProto.DOUBLE,
}
"""ONNX's number for each Relay dtype that it has."""
_DTYPES = {number: dtype for dtype, number in ELEMENT_TYPES.items()}
ARITHMETIC = {
    "Abs": "abs",
    "Add": "add",
    "Equal": "equal",
    "Greater": "greater",
    "GreaterOrEqual": "greater_equal",
    "Less": "less",
    "LessOrEqual": "less_equal",
    "Mul": "multiply",
    "Neg": "negative",
    "Sign": "sign",
    "Sub": "subtract",
}
"""ONNX's operators that mean the same as one of Relay's on every dtype."""
LOGIC = ("And", "Not", "Or", "Xor")
"""`And` is Relay's `logical_and`, and `BitwiseAnd` its `bitwise_and`."""
FLOAT_FUNCTIONS = (
    *("Cos", "Sin", "Tan", "Acos", "Asin", "Atan"),
    *("Cosh", "Sinh", "Tanh", "Acosh", "Asinh", "Atanh"),
    *("Erf", "Exp", "Log", "Sigmoid", "Sqrt"),
)
"""Relay has these names in lower case, and also takes integers."""


def to_element_type(dtype: str) -> int:
    if dtype not in ELEMENT_TYPES:
        raise RelayError(f"ONNX has no element type for {dtype}")
    return ELEMENT_TYPES[dtype]


def to_dtype(element_type: int) -> str:
    if element_type not in _DTYPES:
        is_named = element_type in TensorProto.DataType.values()
        name = TensorProto.DataType.Name(element_type) if is_named else f"element type {element_type}"
        raise RelayError(f"Relay has no dtype for ONNX's {name}")
    return _DTYPES[element_type]
