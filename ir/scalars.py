"""One number to and from the little-endian bytes of a dtype. The usual dtypes need no NumPy."""

import math
import struct

from relay.ir import dtypes
from relay.ir.errors import RelayError

_FLOAT_FORMATS = {"float16": "<e", "float32": "<f", "float64": "<d"}


def pack(value: float, dtype: str) -> bytes:
    """The bytes of `value`, rounded to `dtype`.

    A value that the dtype has no room for is an error, except that bfloat16 and the 8-bit floats overflow as in a cast.
    """
    if dtype == "bool":
        return bytes([bool(value)])
    if dtypes.is_integer(dtype):
        low, high = dtypes.integer_range(dtype)
        if not low <= value <= high:
            raise RelayError(f"{value} does not fit {dtype}, which holds {low} to {high}")
        return (int(value) % (high - low + 1)).to_bytes(dtypes.itemsize(dtype), "little")
    try:
        if dtype in _FLOAT_FORMATS:
            return struct.pack(_FLOAT_FORMATS[dtype], float(value))
        return bytes(dtypes.to_numpy(dtype).type(value).tobytes())
    except OverflowError:
        raise RelayError(f"{value} is too large for {dtype}") from None


def unpack(raw: bytes | memoryview, dtype: str) -> float:
    if dtype == "bool":
        return bool(raw[0])
    if dtypes.is_integer(dtype):
        low, high = dtypes.integer_range(dtype)
        return (int.from_bytes(raw, "little") - low) % (high - low + 1) + low
    if dtype in _FLOAT_FORMATS:
        return float(struct.unpack(_FLOAT_FORMATS[dtype], raw)[0])
    import numpy as np

    return float(np.frombuffer(raw, dtypes.to_numpy(dtype))[0])


def format_shortest(value: float, dtype: str) -> str:
    """The fewest decimal digits that read back as `value` in a float `dtype`."""
    text = repr(value)
    if dtype != "float64" and math.isfinite(value):
        raw = pack(value, dtype)
        for digits in range(9):
            candidate = float(f"{value:.{digits}e}")
            try:
                if pack(candidate, dtype) == raw:
                    text = repr(candidate)
                    break
            except RelayError:
                continue  # Rounding up passed the dtype's greatest value.
    return text.removesuffix(".0")
