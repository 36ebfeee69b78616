"""VGG, with the signatures of `tvm.relay.testing.vgg`."""

from collections.abc import Sequence

from relay.ir.nodes import Function
from relay.testing import networks


def get_net(
    batch_size: int,
    image_shape: Sequence[int],
    num_classes: int,
    dtype: str,
    num_layers: int = 11,
    batch_norm: bool = False,
) -> Function:
    return networks.vgg((batch_size, *image_shape), num_classes, num_layers, dtype, batch_norm)


def get_workload(
    batch_size: int,
    num_classes: int = 1000,
    image_shape: Sequence[int] = (3, 224, 224),
    dtype: str = "float32",
    num_layers: int = 11,
    batch_norm: bool = False,
) -> networks.Workload:
    return networks.create_workload(get_net(batch_size, image_shape, num_classes, dtype, num_layers, batch_norm))
