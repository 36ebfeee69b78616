"""What the test networks are made of, and their random weights. Parameters have the names that TVM gives them."""

import math
from collections.abc import Callable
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

_FILLS = {"bias": 0, "beta": 0, "mean": 0, "gamma": 1, "var": 1}


class Layers:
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


def apply_dense(data: Expr, name: str, units: int, axis: int = -1) -> Expr:
    product = make("nn.dense", data, Var(f"{name}_weight"), units=units)
    return make("nn.bias_add", product, Var(f"{name}_bias"), axis=axis)


def make_classifier(scores: Expr) -> Function:
    return as_function(make("nn.softmax", scores))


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
                array[...] = _make_first_value(name, array.shape)
            params[name] = array.view(Tensor)
    return module, params


def _make_first_value(name: str, shape: tuple[int, ...]) -> Any:
    if name.endswith("weight") and len(shape) > 1:
        fan = math.prod(shape[2:]) * (1 if "depthwise" in name else (shape[0] + shape[1]) / 2)
        return np.random.uniform(-math.sqrt(3 / fan), math.sqrt(3 / fan), shape)
    for ending, value in _FILLS.items():
        if name.endswith(ending):
            return value
    raise RelayError(f"%{name} needs an initializer: it is no matrix called weight, nor a {', '.join(_FILLS)}")
