"""Well-known networks with random weights. Their layers and parameters have the names that TVM gives them."""

import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from relay.ir import dtypes
from relay.ir.builders import make
from relay.ir.errors import RelayError, require
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Expr, Function, TupleGetItem, Var
from relay.ir.tensor import Array, Tensor
from relay.ir.types import TensorType
from relay.ir.variables import as_function

Workload: TypeAlias = tuple[IRModule, dict[str, Tensor]]

_RESNET_UNITS = {
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
    200: (3, 24, 36, 3),
    269: (3, 30, 48, 8),
}
_MOBILENET_BLOCKS = ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1))
"""The channels and the stride of each."""
_VGG_CONVOLUTIONS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}
_FILLS = {"bias": 0, "beta": 0, "mean": 0, "gamma": 1, "var": 1}


class _Layers:
    """Layers for one layout. Each makes its own parameters, and leaves their types to inference."""

    def __init__(self, layout: str = "NCHW", epsilon: float = 1e-5) -> None:
        require(layout in ("NCHW", "NHWC"), f"the layout must be NCHW or NHWC, not {layout}")
        self.layout, self.epsilon = layout, epsilon

    def conv(self, data: Expr, name: str, channels: int, size: int, stride: int = 1) -> Expr:
        kernel_layout = "OIHW" if self.layout == "NCHW" else "HWIO"
        return self._conv(data, Var(f"{name}_weight"), channels, size, stride, kernel_layout=kernel_layout)

    def depthwise(self, data: Expr, name: str, channels: int, stride: int, dtype: str) -> Expr:
        layout, shape = ("OIHW", (channels, 1, 3, 3)) if self.layout == "NCHW" else ("HWOI", (3, 3, channels, 1))
        weight = Var(f"{name}_weight", TensorType(shape, dtype))
        return self._conv(data, weight, channels, 3, stride, groups=channels, kernel_layout=layout)

    def _conv(self, data: Expr, weight: Var, channels: int, size: int, stride: int, **more: Any) -> Expr:
        window = {"kernel_size": size, "strides": stride, "padding": size // 2}
        return make("nn.conv2d", data, weight, channels=channels, data_layout=self.layout, **window, **more)

    def norm(self, data: Expr, name: str, scale: bool = True) -> Expr:
        weights = [Var(f"{name}_{role}") for role in ("gamma", "beta", "moving_mean", "moving_var")]
        axis = self.layout.index("C")
        return TupleGetItem(make("nn.batch_norm", data, *weights, axis=axis, epsilon=self.epsilon, scale=scale), 0)

    def norm_relu(self, data: Expr, name: str) -> Expr:
        return make("nn.relu", self.norm(data, name))

    def pool_globally(self, data: Expr) -> Expr:
        return make("nn.batch_flatten", make("nn.global_avg_pool2d", data, layout=self.layout))


def _data(shape: Sequence[int], dtype: str) -> Expr:
    return Var("data", TensorType(shape, dtype))


def _dense(data: Expr, name: str, units: int, axis: int = -1) -> Expr:
    return make(
        "nn.bias_add", make("nn.dense", data, Var(f"{name}_weight"), units=units), Var(f"{name}_bias"), axis=axis
    )


def _classifier(scores: Expr) -> Function:
    return as_function(make("nn.softmax", scores))


def mlp(shape: Sequence[int], classes: int, dtype: str) -> Function:
    x: Expr = make("nn.batch_flatten", _data(shape, dtype))
    for name, units in (("fc1", 128), ("fc2", 64)):
        x = make("nn.relu", _dense(x, name, units))
    return _classifier(_dense(x, "fc3", classes))


def mobilenet(shape: Sequence[int], classes: int, dtype: str, layout: str) -> Function:
    """MobileNet v1."""
    layers, channels = _Layers(layout), 32
    x = layers.norm_relu(layers.conv(_data(shape, dtype), "conv_block_1_conv", channels, 3, 2), "conv_block_1_bn")
    for number, (widened, stride) in enumerate(_MOBILENET_BLOCKS, 1):
        name = f"separable_conv_block_{number}"
        x = layers.norm_relu(layers.depthwise(x, name, channels, stride, dtype), f"{name}_bn1")
        x = layers.norm_relu(layers.conv(x, f"{name}_conv2", widened, 1), f"{name}_bn2")
        channels = widened
    return _classifier(_dense(layers.pool_globally(x), "fc", classes, axis=1))


def resnet(shape: Sequence[int], classes: int, depth: int, dtype: str, layout: str) -> Function:
    """ResNet v2, whose units normalise before they convolve. Images up to 28 high get the three stages of CIFAR."""
    layers = _Layers(layout, epsilon=2e-5)
    height = shape[layout.index("H")]
    stem, stages, has_bottleneck = _resnet_plan(depth, height)
    x = layers.norm(_data(shape, dtype), "bn_data", scale=False)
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
    return _classifier(_dense(layers.pool_globally(layers.norm_relu(x, "bn1")), "fc1", classes))


def _resnet_plan(depth: int, height: int) -> tuple[int, Sequence[int], bool]:
    """The channels of the first convolution, the units of each stage, and whether they are bottlenecks."""
    if height > 28:
        require(depth in _RESNET_UNITS, f"a ResNet has {', '.join(map(str, _RESNET_UNITS))} layers, not {depth}")
        return 64, _RESNET_UNITS[depth], depth >= 50
    step = 9 if depth >= 164 else 6
    require(depth > 2 and (depth - 2) % step == 0, f"a ResNet for small images has {step}n + 2 layers, not {depth}")
    return 16, [(depth - 2) // step] * 3, depth >= 164


def vgg(shape: Sequence[int], classes: int, depth: int, dtype: str, batch_norm: bool) -> Function:
    require(depth in _VGG_CONVOLUTIONS, f"a VGG has 11, 13, 16 or 19 layers, not {depth}")
    layers, x = _Layers(), _data(shape, dtype)
    for stage, count in enumerate(_VGG_CONVOLUTIONS[depth], 1):
        for name in (f"{stage}_{n + 1}" for n in range(count)):
            x = make("nn.bias_add", layers.conv(x, f"conv{name}", min(32 << stage, 512), 3), Var(f"conv{name}_bias"))
            x = layers.norm_relu(x, f"bn{name}") if batch_norm else make("nn.relu", x)
        x = make("nn.max_pool2d", x, pool_size=2, strides=2)
    x = make("nn.batch_flatten", x)
    for name in ("fc6", "fc7"):
        x = TupleGetItem(make("nn.dropout", make("nn.relu", _dense(x, name, 4096)), rate=0.5), 0)
    return _classifier(_dense(x, "fc8", classes))


def create_workload(net: Expr, initializer: Callable[[str, Array], object] | None = None, seed: int = 0) -> Workload:
    """A typed module of `net`, and values for all its parameters but "data".

    `initializer(name, array)` fills each. By default, weights are Xavier's. As in TVM, they come from NumPy's global
    generator, which is seeded first, so an initializer and whatever a script draws next repeat too.
    """
    module, params = infer_module(IRModule.from_expr(net)), {}
    np.random.seed(seed)
    for param in module["main"].params:
        if (name := param.name_hint) != "data":
            array = np.zeros(param.checked_type.concrete_shape, dtypes.to_numpy(param.checked_type.dtype))
            if initializer:
                initializer(name, array)
            else:
                array[...] = _first_value(name, array.shape)
            params[name] = array.view(Tensor)
    return module, params


def _first_value(name: str, shape: tuple[int, ...]) -> Any:
    if name.endswith("weight") and len(shape) > 1:
        fan = math.prod(shape[2:]) * (1 if "depthwise" in name else (shape[0] + shape[1]) / 2)
        return np.random.uniform(-math.sqrt(3 / fan), math.sqrt(3 / fan), shape)
    for ending, value in _FILLS.items():
        if name.endswith(ending):
            return value
    raise RelayError(f"%{name} needs an initializer: it is no matrix called weight, nor a {', '.join(_FILLS)}")
