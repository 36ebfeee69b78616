"""The operator builders. Those without a prefix, such as `add`, are also in `relay` itself."""

from relay.ir.op import Op
from relay.op import algorithm, annotation, image, nn, random, reduce, tensor, transform, vision
from relay.op.algorithm import *  # noqa: F403
from relay.op.reduce import *  # noqa: F403
from relay.op.tensor import *  # noqa: F403
from relay.op.transform import *  # noqa: F403

get = Op.get

__all__ = ["annotation", "image", "nn", "random", "vision"]
__all__ += [*algorithm.__all__, *reduce.__all__, *tensor.__all__, *transform.__all__]
