"""ResNet, with the signatures of `tvm.relay.testing.resnet`."""

from collections.abc import Sequence

from relay.ir.nodes import Function
from relay.testing import networks


def get_net(
    batch_size: int,
    num_classes: int,
    num_layers: int = 50,
    image_shape: Sequence[int] = (3, 224, 224),
    layout: str = "NCHW",
    dtype: str = "float32",
) -> Function:
    return networks.resnet((batch_size, *image_shape), num_classes, num_layers, dtype, layout)


def get_workload(
    batch_size: int = 1,
    num_classes: int = 1000,
    num_layers: int = 18,
    image_shape: Sequence[int] = (3, 224, 224),
    layout: str = "NCHW",
    dtype: str = "float32",
) -> networks.Workload:
    return networks.create_workload(get_net(batch_size, num_classes, num_layers, image_shape, layout, dtype))
