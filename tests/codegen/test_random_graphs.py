"""Random graphs, in which fusion meets shared results, changes of layout and weights in every combination."""

import math
import os
import random as python_random

import pytest
from kernel_checks import random, run_with_weights
from quantized_networks import make_quantized_network
from support import assert_close

import relay
from relay.ir.build import call, const, project, tuple_of

SEEDS = int(os.environ.get("RELAY_TEST_SEEDS", "6"))


def grown(rng, x, others, new_input):
    """One more operator on `x`, a tensor of rank 4."""
    shape = x.checked_type.shape
    axis, size = rng.choice(list(enumerate(shape)))
    peer = rng.choice([other for other in others if other.checked_type.shape == shape])
    vector, outputs = (lambda: new_input(size)), rng.choice([1, 4, 6, 8])
    choices = [
        lambda: x + peer,
        lambda: call("maximum", x * 0.5, peer),
        lambda: call("tanh", x) * x,
        lambda: call("nn.bias_add", x, vector(), axis=axis),
        lambda: call("cast", call("cast", x, dtype="float64") * 0.5, dtype="float32"),
        lambda: call("transpose", x, axes=rng.sample(range(4), 4)),
        lambda: call("reshape", x, newshape=rng.sample(shape, 4)),
        lambda: call("reverse", x, axis=axis),
        lambda: call("strided_slice", x, begin=[size // 3], end=[size], strides=[rng.choice([1, 2])], axes=[axis]),
        lambda: call("concatenate", tuple_of([x, peer]), axis=axis),
        lambda: call("nn.pad", x, const(0.5, "float32"), pad_width=[rng.choices([0, 0, 1, 4], k=2) for _ in shape]),
        lambda: x - call(rng.choice(["mean", "max"]), x, axis=rng.sample(range(4), rng.randint(1, 3)), keepdims=True),
        lambda: call("mean", x, axis=[axis], keepdims=True),
        lambda: call("nn.softmax", x, axis=axis) * peer,
        lambda: call("nn.layer_norm", x, vector(), vector(), axis=axis, epsilon=1.0),
        lambda: project(call("nn.batch_norm", x, *[vector()] * 3, call("exp", vector()), axis=axis), 0),
        lambda: call(
            rng.choice(["nn.max_pool2d", "nn.avg_pool2d"]), x, pool_size=[2, 3], strides=[2, 1], padding=[1, 1]
        ),
        lambda: call("nn.dense", x, new_input(outputs, shape[3]) / shape[3]),
        lambda: call("nn.conv2d", x, new_input(outputs, shape[1], 3, 3) / (3 * shape[1]), padding=[1, 1]),
        lambda: call("nn.conv2d", x, new_input(shape[1], 1, 3, 3) / 3, padding=[1, 1], groups=shape[1]),
        lambda: call("nn.conv2d_transpose", x, new_input(shape[1], outputs, 2, 3) / shape[1], strides=[2, 1]),
    ]
    return rng.choice(choices)()


def random_graph(seed):
    rng, inputs = python_random.Random(seed), {}

    def new_input(*shape):
        variable = relay.Var(f"x{len(inputs)}", relay.TensorType(shape))
        inputs[variable] = random(*shape, seed=len(inputs))
        return variable

    nodes = [new_input(*(rng.choice([1, 3, 4, 7, 8, 12]) for _ in range(4)))]
    while len(nodes) < 14:
        node = grown(rng, rng.choice(nodes[-2:]), nodes, new_input)
        if math.prod(node.checked_type.shape) < 20_000:
            nodes.append(node)
    body = tuple_of([nodes[-1], *rng.sample(nodes, rng.randint(0, 2))])
    return relay.IRModule.from_expr(relay.Function(list(inputs), body)), list(inputs.values())


@pytest.mark.parametrize("seed", range(SEEDS))
def test_random_graphs(target, seed):
    module, inputs = random_graph(seed)
    named = {param.name_hint: value for param, value in zip(module["main"].params, inputs)}
    if seed % 3:
        results = run_with_weights(module, target, named)
    else:
        results = relay.create_executor(mod=module, target=target).evaluate()(*inputs)
    assert_close(results, relay.create_executor(mod=module).evaluate()(*inputs), 1e-3)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_every_layer_of_a_quantized_network(target, seed):
    """Making a layer a result keeps its memory from being used again, so the network also runs with only its last."""
    param, layers, data = make_quantized_network(seed)
    for results in layers, layers[-1:]:
        module = relay.IRModule.from_expr(relay.Function([param], tuple_of(results)))
        expected = relay.create_executor(mod=module).evaluate()(data)
        assert_close(relay.create_executor(mod=module, target=target).evaluate()(data), expected)
