"""Values as text, in Relay's own syntax where they are small enough."""

import numpy as np

from relay.interp.values import DataValue, Reference, Value, is_tensor
from relay.ir import dtypes
from relay.ir.tensor import Array
from relay.ir.text.values import SUFFIXES, format_literal
from relay.ir.types import TensorType

_SHOWN_OF_LARGE = 3


def show(value: Value, most_elements: float = 200, most_parts: float = 2000) -> str:
    """A tensor with more than `most_elements` is summarised, and a value with more than `most_parts` is cut off."""
    pieces: list[str] = []
    pending, parts = [value], 0
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            pieces.append(item)
        elif (parts := parts + 1) > most_parts:
            pieces.append("...")
            break
        elif is_tensor(item):
            array = np.asarray(item)
            pieces.append(_tensor(array) if array.size <= most_elements else summary(array))
        elif isinstance(item, tuple):
            pending += _bracket("(", item, ",)" if len(item) == 1 else ")")
        elif isinstance(item, DataValue):
            name = item.constructor.name_hint
            pending += _bracket(f"{name}(", item.fields, ")") if item.fields else [name]
        elif isinstance(item, Reference):
            pending += _bracket("ref(", (item.value,), ")")
        else:
            pieces.append("<function>")
    return "".join(pieces)


def _bracket(opening: str, fields: tuple[Value, ...], closing: str) -> list[Value]:
    """The pieces, last first."""
    separated = [piece for field in reversed(fields) for piece in (field, ", ")]
    return [closing, *separated[:-1], opening]


def _tensor(array: Array) -> str:
    dtype = dtypes.from_numpy(array.dtype)
    if array.size == 0:
        return f'zeros(shape={list(array.shape)}, dtype="{dtype}")'
    if dtype != "bool" and dtype not in SUFFIXES:
        return f'cast({_tensor(array.astype(np.float32))}, dtype="{dtype}")'
    return _format_rows((array.astype(np.float64) if dtypes.is_float(dtype) else array).tolist(), dtype)


def _format_rows(elements: Value, dtype: str) -> str:
    if isinstance(elements, list):
        return f"[{', '.join(_format_rows(element, dtype) for element in elements)}]"
    return format_literal(elements, dtype)


def summary(array: Array) -> str:
    """The type, a few elements from each end, and the range."""
    first, last = (
        _tensor(np.array(array.flat[part])) for part in (slice(_SHOWN_OF_LARGE), slice(-_SHOWN_OF_LARGE, None))
    )
    with np.errstate(all="ignore"):
        figures = f"min {float(array.min()):g}, max {float(array.max()):g}, mean {array.mean(dtype=np.float64):g}"
    ty = TensorType(array.shape, dtypes.from_numpy(array.dtype))
    return f"<{ty}: {first.removesuffix(']')}, ..., {last.removeprefix('[')}, {figures}>"
