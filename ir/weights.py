"""Which of a model's parameters are its data, and which its weights. Relay does not say."""

from collections.abc import Sequence
from itertools import takewhile

from relay.ir.nodes import Var
from relay.ir.types import TensorType


def usual_data(params: Sequence[Var]) -> list[Var]:
    """The first parameter, and the int32 and int64 tensors that directly follow it, such as token ids and masks."""
    return [*params[:1], *takewhile(_holds_indices, params[1:])]


def _holds_indices(param: Var) -> bool:
    return isinstance(param.known_type, TensorType) and param.known_type.dtype in ("int32", "int64")
