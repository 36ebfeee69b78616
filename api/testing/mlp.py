"""A perceptron of three layers, with the signatures of `tvm.relay.testing.mlp`."""

from collections.abc import Sequence

from relay.ir.nodes import Function
from relay.testing import networks


def get_net(
    batch_size: int, num_classes: int = 10, image_shape: Sequence[int] = (1, 28, 28), dtype: str = "float32"
) -> Function:
    return networks.mlp((batch_size, *image_shape), num_classes, dtype)


def get_workload(
    batch_size: int, num_classes: int = 10, image_shape: Sequence[int] = (1, 28, 28), dtype: str = "float32"
) -> networks.Workload:
    return networks.create_workload(get_net(batch_size, num_classes, image_shape, dtype))
