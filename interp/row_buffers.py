"""Appending a row to a tensor in amortised constant time, so that a loop which collects rows takes linear time.

The result is a view of the start of a buffer that has room to spare. The next row goes into that room, which no
existing value covers, so all earlier views keep their contents. Such a call must stay outside regions: those may
overwrite what their operators give, and would be planned anew for each length.
"""

from collections.abc import Callable

import numpy as np

from relay.interp.values import Value
from relay.ir.limits import limits
from relay.ir.nodes import Call, Expr, Tuple, Var
from relay.ir.op import op_name
from relay.ir.types import TensorType


class _Buffer(bytearray):
    ends: dict[int, bool]
    """The size of the one view that may grow in place. To pop it is atomic, so of two threads only one does."""


def is_appending(node: Expr) -> bool:
    """Whether `node` concatenates a variable of unknown length and one more row, or is the pair of those two."""
    if isinstance(node, Call) and op_name(node) == "concatenate" and node.attrs.axis == 0:
        node = node.args[0]
    match node:
        case Tuple([Var(known_type=TensorType(shape=[length, *_])), Expr(known_type=TensorType(shape=[1, *_]))]):
            return not isinstance(length, int)
    return False


def append_row(concatenate: Callable[..., Value], pair: Value) -> Value:
    """`concatenate` computes the same by copying, and reports what is wrong."""
    rows, row = pair
    size, buffer = rows.nbytes + row.nbytes, rows.base
    if rows.shape[1:] != row.shape[1:] or not 0 < size <= limits.tensor_bytes:
        return concatenate(pair)
    has_room = type(buffer) is _Buffer and size <= len(buffer) and buffer.ends.pop(rows.nbytes, False)
    if not has_room:
        buffer = _Buffer(size + size // 2)
    result = np.ndarray((len(rows) + len(row), *row.shape[1:]), row.dtype, buffer)
    if not has_room:
        result[: len(rows)] = rows
    result[len(rows) :] = row
    buffer.ends = {size: True}
    return result
