"""VGG, with the signatures of `tvm.relay.testing.vgg`."""

from collections.abc import Sequence

from relay.ir.builders import make
from relay.ir.errors import require
from relay.ir.nodes import Expr, Function, TupleGetItem, Var
from relay.ir.types import TensorType
from relay.testing.networks import Layers, Workload, apply_dense, create_workload, make_classifier

_CONVOLUTIONS = {11: (1, 1, 2, 2, 2), 13: (2, 2, 2, 2, 2), 16: (2, 2, 3, 3, 3), 19: (2, 2, 4, 4, 4)}


def get_net(
    batch_size: int,
    image_shape: Sequence[int],
    num_classes: int,
    dtype: str,
    num_layers: int = 11,
    batch_norm: bool = False,
) -> Function:
    require(num_layers in _CONVOLUTIONS, f"a VGG has 11, 13, 16 or 19 layers, not {num_layers}")
    layers = Layers()
    x: Expr = Var("data", TensorType((batch_size, *image_shape), dtype))
    for stage, count in enumerate(_CONVOLUTIONS[num_layers], 1):
        for name in (f"{stage}_{n + 1}" for n in range(count)):
            x = make("nn.bias_add", layers.conv(x, f"conv{name}", min(32 << stage, 512), 3), Var(f"conv{name}_bias"))
            x = layers.norm_relu(x, f"bn{name}") if batch_norm else make("nn.relu", x)
        x = make("nn.max_pool2d", x, pool_size=2, strides=2)
    x = make("nn.batch_flatten", x)
    for name in ("fc6", "fc7"):
        x = TupleGetItem(make("nn.dropout", make("nn.relu", apply_dense(x, name, 4096)), rate=0.5), 0)
    return make_classifier(apply_dense(x, "fc8", num_classes))


def get_workload(
    batch_size: int,
    num_classes: int = 1000,
    image_shape: Sequence[int] = (3, 224, 224),
    dtype: str = "float32",
    num_layers: int = 11,
    batch_norm: bool = False,
) -> Workload:
    return create_workload(get_net(batch_size, image_shape, num_classes, dtype, num_layers, batch_norm))
