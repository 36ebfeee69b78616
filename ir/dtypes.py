"""Element types. A dtype is its name, so reading and checking a program needs no NumPy."""

from __future__ import annotations

import re
from functools import lru_cache
from typing import TYPE_CHECKING, Any

from relay.ir.errors import RelayError, suggest_name

if TYPE_CHECKING:
    import numpy as np

_NATIVE = ("bool", *(f"{sign}int{n}" for sign in ("", "u") for n in (8, 16, 32, 64)), "float16", "float32", "float64")
NIBBLES = ("int4", "uint4")
"""Each element is stored in the low half of a byte of its own."""
_ML_DTYPES = {"bfloat16": "bfloat16", "e4m3_float8": "float8_e4m3fn", "e5m2_float8": "float8_e5m2"} | {
    name: name for name in NIBBLES
}
_ALIASES = {"int": "int32", "uint": "uint32", "float": "float32", "uint1": "bool"} | {
    theirs: ours for ours, theirs in _ML_DTYPES.items()
}
_NAME = re.compile(
    r"(?:bool|(?:u?int|custom\[\w+\])([1-9]\d{0,2})|(?:b?float|handle)(16|32|64)|e(?:4m3|5m2)_float(8))(x\d{1,4})?"
)
RUNNABLE = (*_NATIVE, *_ML_DTYPES)


@lru_cache(maxsize=1024)
def lookup(name: str) -> str | None:
    """The usual spelling of the dtype called `name`, if there is one."""
    name = _ALIASES.get(name, name)
    return name if _NAME.fullmatch(name) else None


def canonical(dtype: object) -> str:
    """The name of a dtype given by name, or as a NumPy dtype or scalar class."""
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype)
    found = lookup(name)
    if found is None:
        raise RelayError(f"unknown dtype {name}{suggest_name(name, RUNNABLE)}")
    return found


def is_float(dtype: str) -> bool:
    return "float" in dtype or dtype.startswith("custom")


def is_integer(dtype: str) -> bool:
    return dtype.startswith(("int", "uint"))


def is_unsigned(dtype: str) -> bool:
    return dtype.startswith("uint")


@lru_cache(maxsize=1024)
def bits(dtype: str) -> int:
    """The width of one lane. A bool is stored as a byte."""
    match = _NAME.fullmatch(dtype)
    assert match, dtype
    return int(match[1] or match[2] or match[3] or 8)


def itemsize(dtype: str) -> int:
    return (bits(dtype) + 7) // 8


def integer_range(dtype: str) -> tuple[int, int]:
    """The least and the greatest value of an integer dtype."""
    width = bits(dtype)
    return (0, 2**width - 1) if is_unsigned(dtype) else (-(2 ** (width - 1)), 2 ** (width - 1) - 1)


@lru_cache(maxsize=64)
def to_numpy(dtype: str) -> np.dtype[Any]:
    import numpy as np

    if dtype in _ML_DTYPES:
        import ml_dtypes

        return np.dtype(getattr(ml_dtypes, _ML_DTYPES[dtype]))
    if dtype not in _NATIVE:
        raise RelayError(f"tensors of {dtype} can be read and printed, but not computed with")
    return np.dtype(dtype)


@lru_cache(maxsize=64)
def from_numpy(dtype: np.dtype[Any]) -> str:
    name = lookup(dtype.name)
    if name not in RUNNABLE:
        raise RelayError(f"Relay has no dtype for NumPy's {dtype}")
    return name
