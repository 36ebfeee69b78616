"""Names that TVM still lists after it has replaced the operator."""

from relay.ir.op import operator
from relay.ir.ops.indexing import scatter_elements
from relay.ir.types import TensorType, Type


@operator("scatter")
def scatter(data: TensorType, indices: TensorType, updates: TensorType, *, axis: int = 0) -> Type:
    """The old name of `scatter_elements`, as which the parser reads it."""
    return scatter_elements(data, indices, updates, axis=axis)
