"""Attribute values, dimensions and constants as text."""

import math
from collections.abc import Iterable
from typing import Any

from relay.ir import dtypes, scalars
from relay.ir.attrs import Attrs, MetaObject, MetaRef
from relay.ir.dims import AnyDim, DimExpr, SizeVar
from relay.ir.errors import RelayError
from relay.ir.nodes import Constant
from relay.ir.text import names
from relay.ir.text.metadata import MetadataWriter

SUFFIXES = {"int32": "", "float32": "f", "float16": "f16", "float64": "f64", "bfloat16": "bf16"} | {
    f"{sign}int{bits}": f"{sign or 'i'}{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64) if sign or bits != 32
}
"""What follows the digits of a literal, by dtype."""
_READ_BY_TVM = frozenset({"bool", "int16", "int32", "int64", "float16", "float32", "float64"})
_FLOAT32_MAX = 3.4028234663852886e38


def format_literal(value: float, dtype: str) -> str:
    """A scalar as a literal of `dtype`, which is bool or has a suffix."""
    if dtype == "bool":
        return str(bool(value))
    return (str(value) if dtypes.is_integer(dtype) else scalars.format_shortest(value, dtype)) + SUFFIXES[dtype]


class ValuePrinter:
    """With `metadata`, what only TVM's metadata can hold goes there. Without, it is shown for people to read."""

    def __init__(self, metadata: MetadataWriter | None = None, *, exact: bool = True) -> None:
        self.metadata = MetadataWriter() if metadata is None else metadata
        self.exact = exact and metadata is not None

    def show(self, value: Any) -> str:
        match value:
            case None | bool() | AnyDim() | MetaRef():
                return str(value)
            case int():
                return str(value) if abs(value) < 2**31 else f"{value}i64"
            case float():
                return scalars.format_shortest(value, "float64") + (
                    "f64" if _FLOAT32_MAX < abs(value) < math.inf else "f"
                )
            case str():
                return names.quote(value)
            case tuple():
                return f"[{', '.join(map(self.show, value))}]"
            case Attrs():
                return f"{{{', '.join(self.fields(value.items()))}}}"
            case SizeVar() if not self.exact:
                return value.name if value.name.isidentifier() else "?"
            case SizeVar() | DimExpr() | MetaObject():
                return self.metadata.reference(value.type_key, value)
            case Constant():
                return self.metadata.reference("relay.Constant", value)
        raise RelayError(f"an attribute cannot hold a {type(value).__name__}")

    def fields(self, fields: Iterable[tuple[str, object]]) -> list[str]:
        return [f"{names.format_attribute(name)}={self.show(value)}" for name, value in fields]

    def scalar(self, constant: Constant) -> str | None:
        """The literal for a constant, unless it needs the metadata section to reach TVM with all its bits."""
        ty = constant.known_type
        if ty.shape or not (ty.dtype == "bool" or ty.dtype in SUFFIXES):
            return None
        value = constant.item()
        if self.exact and not _tvm_reads(value, ty.dtype):
            return None
        return format_literal(value, ty.dtype)


def _tvm_reads(value: float, dtype: str) -> bool:
    if dtype not in _READ_BY_TVM:
        return False
    if dtypes.is_integer(dtype):
        return value > dtypes.integer_range(dtype)[0]  # TVM reads the digits first, and then the sign.
    if dtype == "float64":
        return value == 0 or abs(value) >= 2.2250738585072014e-308
    return not math.isnan(value) and abs(value) != _FLOAT32_MAX
