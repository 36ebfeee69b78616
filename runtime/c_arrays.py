"""Tensors as a header of C99 arrays, such as the test vectors of a device."""

import re
from collections.abc import Iterator, Mapping

import numpy as np

from relay.ir import dtypes
from relay.ir.tensor import Array
from relay.ir.types import TensorType

_FLOATS = {"float32": ("float", "f"), "float64": ("double", "")}
_PER_LINE = 8


def format_header(tensors: Mapping[str, Array], prefix: str) -> Iterator[str]:
    """The lines of a header with an array `PREFIX_NAME`, and its length `PREFIX_NAME_SIZE`, for each tensor."""
    prefix = _make_identifier(prefix)
    prefix = prefix if prefix[:1].isalpha() else f"tensors{prefix}"
    guard, taken = f"{prefix.upper()}_H_INCLUDED", set[str]()
    yield f"#ifndef {guard}\n#define {guard}\n\n"
    if any(tensor.dtype.name in _FLOATS and not np.isfinite(tensor).all() for tensor in tensors.values()):
        yield "#include <math.h>\n"
    yield "#include <stdint.h>\n"
    for name, tensor in tensors.items():
        identifier = f"{prefix}_{_make_identifier(name)}"
        while not taken.isdisjoint(names := {identifier.upper(), f"{identifier.upper()}_SIZE"}):
            identifier += "_"
        taken |= names
        yield from _format_array(identifier, np.asarray(tensor))
    yield "\n#endif\n"


def _make_identifier(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "_", name)


def _format_array(identifier: str, tensor: Array) -> Iterator[str]:
    dtype, values = dtypes.from_numpy(tensor.dtype), tensor.ravel()
    note = str(TensorType(tensor.shape, dtype))
    if dtypes.is_float(dtype) and dtype not in _FLOATS:
        values, note = values.view(f"u{values.itemsize}"), f"{note}, as bits"
    elif values.dtype.kind not in "iuf":
        values = values.astype("int8" if dtype.startswith("int") else "uint8")
    element = _FLOATS[dtype][0] if dtype in _FLOATS else f"{values.dtype.name}_t"
    yield f"\n/* {note} */\n#define {identifier.upper()}_SIZE {values.size}\n"
    values = values if values.size else np.zeros(1, values.dtype)  # C has no empty arrays.
    yield f"static const {element} {identifier}[{values.size}] = {{\n"
    for start in range(0, values.size, _PER_LINE):
        yield f"    {', '.join(map(_format_number, values[start : start + _PER_LINE]))},\n"
    yield "};\n"


def _format_number(value: np.generic) -> str:
    if not isinstance(value, np.floating):
        # The least int64 has no literal, as its magnitude is none.
        return "INT64_MIN" if int(value) == -(2**63) else f"{value}u" if value.dtype.kind == "u" else str(value)
    if np.isfinite(value):
        return f"{value!s}{_FLOATS[value.dtype.name][1]}"
    return "NAN" if np.isnan(value) else "INFINITY" if value > 0 else "-INFINITY"
