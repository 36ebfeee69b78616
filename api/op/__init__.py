"""The operator builders. Those without a prefix, such as `add`, are also in `relay` itself."""

from relay.expr import const as const
from relay.ir.op import Op as Op
from relay.left_out import missing_name
from relay.op import algorithm, annotation, image, nn, random, reduce, tensor, transform, vision
from relay.op import contrib as contrib
from relay.op import op as op
from relay.op.algorithm import *  # noqa: F403
from relay.op.op import *  # noqa: F403
from relay.op.reduce import *  # noqa: F403
from relay.op.tensor import *  # noqa: F403
from relay.op.transform import *  # noqa: F403

__all__ = ["annotation", "image", "nn", "random", "vision"]
__all__ += [*algorithm.__all__, *reduce.__all__, *tensor.__all__, *transform.__all__]
_make = tensor
"""Code written for TVM calls its C++ builders by this name. Those of `tensor` take the same arguments."""


def __getattr__(name: str) -> object:
    raise missing_name(__name__, name)
