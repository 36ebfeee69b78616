"""The quantization of a tensor, in TVM's form."""

from typing import NamedTuple

from relay.ir.nodes import Expr


class TensorAffineType(NamedTuple):
    """What a user's rule is told, and tells, of integers: `q` stands for `scale * (q - zero_point)`."""

    scale: Expr
    zero_point: Expr
    dtype: str
    axis: int = -1
