"""MobileNet v1, with the signatures of `tvm.relay.testing.mobilenet`."""

from collections.abc import Sequence

from relay.ir.nodes import Function, Var
from relay.ir.types import TensorType
from relay.testing.networks import Layers, Workload, apply_dense, create_workload, make_classifier

_BLOCKS = ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1))
"""The channels and the stride of each."""


def get_net(
    batch_size: int = 1,
    num_classes: int = 1000,
    image_shape: Sequence[int] = (3, 224, 224),
    dtype: str = "float32",
    layout: str = "NCHW",
) -> Function:
    data = Var("data", TensorType((batch_size, *image_shape), dtype))
    layers, channels = Layers(layout), 32
    x = layers.norm_relu(layers.conv(data, "conv_block_1_conv", channels, 3, 2), "conv_block_1_bn")
    for number, (widened, stride) in enumerate(_BLOCKS, 1):
        name = f"separable_conv_block_{number}"
        x = layers.norm_relu(layers.depthwise(x, name, channels, stride, dtype), f"{name}_bn1")
        x = layers.norm_relu(layers.conv(x, f"{name}_conv2", widened, 1), f"{name}_bn2")
        channels = widened
    return make_classifier(apply_dense(layers.pool_globally(x), "fc", num_classes, axis=1))


def get_workload(
    batch_size: int = 1,
    num_classes: int = 1000,
    image_shape: Sequence[int] = (3, 224, 224),
    dtype: str = "float32",
    layout: str = "NCHW",
) -> Workload:
    return create_workload(get_net(batch_size, num_classes, image_shape, dtype, layout))
