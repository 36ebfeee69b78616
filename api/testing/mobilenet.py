"""MobileNet, with the signatures of `tvm.relay.testing.mobilenet`."""

from collections.abc import Sequence

from relay.ir.nodes import Function
from relay.testing import networks


def get_net(
    batch_size: int = 1,
    num_classes: int = 1000,
    image_shape: Sequence[int] = (3, 224, 224),
    dtype: str = "float32",
    layout: str = "NCHW",
) -> Function:
    return networks.mobilenet((batch_size, *image_shape), num_classes, dtype, layout)


def get_workload(
    batch_size: int = 1,
    num_classes: int = 1000,
    image_shape: Sequence[int] = (3, 224, 224),
    dtype: str = "float32",
    layout: str = "NCHW",
) -> networks.Workload:
    return networks.create_workload(get_net(batch_size, num_classes, image_shape, dtype, layout))
