"""A perceptron of three layers, with the signatures of `tvm.relay.testing.mlp`."""

from collections.abc import Sequence

from relay.ir.builders import make
from relay.ir.nodes import Expr, Function, Var
from relay.ir.types import TensorType
from relay.testing.networks import Workload, apply_dense, create_workload, make_classifier


def get_net(
    batch_size: int, num_classes: int = 10, image_shape: Sequence[int] = (1, 28, 28), dtype: str = "float32"
) -> Function:
    data = Var("data", TensorType((batch_size, *image_shape), dtype))
    x: Expr = make("nn.batch_flatten", data)
    for name, units in (("fc1", 128), ("fc2", 64)):
        x = make("nn.relu", apply_dense(x, name, units))
    return make_classifier(apply_dense(x, "fc3", num_classes))


def get_workload(
    batch_size: int, num_classes: int = 10, image_shape: Sequence[int] = (1, 28, 28), dtype: str = "float32"
) -> Workload:
    return create_workload(get_net(batch_size, num_classes, image_shape, dtype))
