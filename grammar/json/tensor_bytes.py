"""Reading TVM's binary form of a tensor, which metadata sections and `.params` files share."""

import struct

from relay.ir import dtypes
from relay.ir.errors import RelayError
from relay.ir.limits import limits
from relay.ir.text.reflection import DTYPE_CODES, TENSOR_HEADER, TENSOR_MAGIC
from relay.ir.types import TensorType

_KINDS = {code: kind for kind, code in DTYPE_CODES.items()}
GREATEST_RANK = 64
"""As in NumPy."""


def read_tensor(data: memoryview) -> tuple[TensorType, memoryview, memoryview]:
    """The type and the bytes of the tensor at the start of `data`, and what follows it."""
    try:
        magic, _, _, _, rank, code, bits, lanes = TENSOR_HEADER.unpack_from(data)
        if magic != TENSOR_MAGIC or not 0 <= rank <= GREATEST_RANK:
            raise RelayError("a tensor does not start with TVM's header")
        *shape, size = struct.unpack_from(f"<{rank + 1}q", data, TENSOR_HEADER.size)
    except struct.error:
        raise RelayError("a tensor is cut short in its header") from None
    dtype = dtypes.lookup(f"{_KINDS.get(code)}{bits}")
    if dtype is None or lanes != 1 or min(shape, default=0) < 0:
        raise RelayError(
            f"a tensor has the shape {shape} and an unknown dtype (code {code}, {bits} bits, {lanes} lanes)"
        )
    ty, data = TensorType(shape, dtype), data[TENSOR_HEADER.size + 8 * (rank + 1) :]
    if size != ty.nbytes:
        raise RelayError(f"{ty} takes {ty.nbytes} bytes, but its header says {size}")
    limits.check("tensor_bytes", size, f"the size of {ty}")
    if len(data) < size:
        raise RelayError(f"{ty} is cut short: it takes {size} bytes, and {len(data)} are there")
    return ty, data[:size], data[size:]
