"""ResNet, with the signatures of `tvm.relay.testing.resnet`."""

from collections.abc import Sequence

from relay.ir.builders import make
from relay.ir.errors import require
from relay.ir.nodes import Function, Var
from relay.ir.types import TensorType
from relay.testing.networks import Layers, Workload, apply_dense, create_workload, make_classifier

_UNITS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 24, 36, 3),
    269: (3, 30, 48, 8),
}


def get_net(
    batch_size: int,
    num_classes: int,
    num_layers: int = 50,
    image_shape: Sequence[int] = (3, 224, 224),
    layout: str = "NCHW",
    dtype: str = "float32",
) -> Function:
    """ResNet v2, whose units normalise before they convolve. Images up to 28 high get the three stages of CIFAR."""
    data = Var("data", TensorType((batch_size, *image_shape), dtype))
    layers = Layers(layout, epsilon=2e-5)
    height = image_shape[layout.index("H") - 1]
    stem, stages, has_bottleneck = _plan_stages(num_layers, height)
    x = layers.norm(data, "bn_data", scale=False)
    if height <= 32:
        x = layers.conv(x, "conv0", stem, 3)
    else:
        x = layers.norm_relu(layers.conv(x, "conv0", stem, 7, 2), "bn0")
        x = make("nn.max_pool2d", x, pool_size=3, strides=2, padding=1, layout=layout)
    for stage, units in enumerate(stages):
        narrow = stem << stage
        convolutions = [(narrow, 1), (narrow, 3), (4 * narrow, 1)] if has_bottleneck else [(narrow, 3)] * 2
        for unit in range(units):
            name, stride = f"stage{stage + 1}_unit{unit + 1}", 2 if stage and not unit else 1
            path = activated = layers.norm_relu(x, f"{name}_bn1")
            for n, (channels, size) in enumerate(convolutions, 1):
                path = path if n == 1 else layers.norm_relu(path, f"{name}_bn{n}")
                path = layers.conv(path, f"{name}_conv{n}", channels, size, stride if n == 1 else 1)
            x = make("add", path, x if unit else layers.conv(activated, f"{name}_sc", channels, 1, stride))
    return make_classifier(apply_dense(layers.pool_globally(layers.norm_relu(x, "bn1")), "fc1", num_classes))


def _plan_stages(depth: int, height: int) -> tuple[int, Sequence[int], bool]:
    """The channels of the first convolution, the units of each stage, and whether they are bottlenecks."""
    if height > 28:
        require(depth in _UNITS, f"a ResNet has {', '.join(map(str, _UNITS))} layers, not {depth}")
        return 64, _UNITS[depth], depth >= 50
    step = 9 if depth >= 164 else 6
    require(depth > 2 and (depth - 2) % step == 0, f"a ResNet for small images has {step}n + 2 layers, not {depth}")
    return 16, [(depth - 2) // step] * 3, depth >= 164


def get_workload(
    batch_size: int = 1,
    num_classes: int = 1000,
    num_layers: int = 18,
    image_shape: Sequence[int] = (3, 224, 224),
    layout: str = "NCHW",
    dtype: str = "float32",
) -> Workload:
    return create_workload(get_net(batch_size, num_classes, num_layers, image_shape, layout, dtype))
