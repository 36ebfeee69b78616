"""Passes keep the results, the types and the layers of random convolutional networks."""

import os
import random

import numpy as np
import pytest
from pass_checks import EVERY_PASS, evaluate, operators, random_inputs

import relay
from relay import transform
from relay.ir.build import call, const, project, tuple_of
from relay.ir.op import op_name
from relay.ir.passes.pipeline.sequential import make_standard_pipeline
from relay.ir.source import Label
from relay.ir.traversal import hand_down_span, post_order

SEEDS = range(int(os.environ.get("RELAY_SEEDS", "20")))
NAMES = "SimplifyExpr FoldScaleAxis FoldExplicitPadding CombineParallelConv2D CanonicalizeOps DivToMul ConvertLayout"
PIPELINES = {name: EVERY_PASS[name] for name in NAMES.split()} | {
    "NHWC": transform.ConvertLayout({"nn.conv2d": ["NHWC", "default"]}),
    "blocks": transform.ConvertLayout({"nn.conv2d": ["NCHW2c", "OIHW2i2o"]}),
    "standard": make_standard_pipeline(),
}


class Network:
    """Layers in NCHW, each of which takes one of the last few results."""

    def __init__(self, seed):
        self.random, self.generator = random.Random(seed), np.random.default_rng(seed)
        self.input = relay.var("x", shape=(relay.Any() if seed % 3 == 0 else 2, 4, 6, 6))
        self.made = [self.input]

    def module(self):
        existing = {self.input}
        for number in range(14):
            data = self.random.choice(self.made[-2:] if self.random.random() < 0.2 else self.made[-1:])
            layer = self.convolution(data) if self.random.random() < 0.3 else self.layer(data)
            named = relay.Tuple([], Label.of_layer("random", f"layer{number}"))
            self.made.append(hand_down_span(named, layer, existing))
        last = hand_down_span(named, self.last_layer(self.made[-1]), existing)
        return transform.InferType()(relay.IRModule.from_expr(relay.Tuple([last, self.random.choice(self.made)])))

    def weights(self, *shape, low=-1):
        return const(self.generator.uniform(low, 1, shape), "float32")

    def convolution(self, data, channels=None):
        inputs, size = data.checked_type.shape[1], self.random.choice([1, 3])
        groups = 1 if channels else self.random.choice([1, 1, inputs, 2 - inputs % 2])
        channels = channels or (self.random.choice([2, 3, 4]) if groups == 1 else groups * self.random.choice([1, 2]))
        weight = self.weights(channels, inputs // groups, size, size)
        return call("nn.conv2d", data, weight, padding=size // 2, groups=groups)

    def layer(self, data):
        choice, (_, channels, height, width) = self.random.choice, data.checked_type.shape
        axis = choice([1, 2, 3, -1, -3])
        size = data.checked_type.shape[axis]
        operand = self.weights(*choice([(), (channels, 1, 1), (1, channels, 1, 1), (width,)]), low=choice([-1, 0.2]))
        alike = choice([each for each in self.made if each.checked_type == data.checked_type] or [data])
        widths = [(0, 0), (0, choice([0, 0, 0, 2])), (1, choice([0, 1])), (choice([0, 2]), 0)]
        pool = {"pool_size": 2, "padding": choice([0, 1]) if min(height, width) > 1 else 1, "ceil_mode": choice([0, 1])}
        statistics = [self.weights(channels, low=0.5) for _ in range(4)]
        branches = (call("nn.relu", self.convolution(data, 2) + self.weights(2, 1, 1)) for _ in range(3))
        return choice(
            [
                lambda: data * operand,
                lambda: operand * data,
                lambda: data + operand,
                lambda: operand - data,
                lambda: data / self.weights(channels, 1, 1, low=0.5),
                lambda: data + alike,
                lambda: call("nn.relu", data),
                lambda: call("nn.leaky_relu", data),
                lambda: call("nn.bias_add", data, self.weights(size), axis=axis),
                lambda: call("nn.prelu", data, self.weights(size), axis=axis),
                lambda: project(call("nn.batch_norm", data, *statistics), 0),
                lambda: call("nn.layer_norm", data, self.weights(size), self.weights(size), axis=axis, epsilon=0.1),
                lambda: call("nn.instance_norm", data, *statistics[:2], epsilon=0.1),
                lambda: call("nn.softmax", data, axis=axis),
                lambda: call("nn.lrn", data, size=3),
                lambda: call("cumsum", data, axis=axis),
                lambda: call("nn.pad", data, const(choice([0, 0, 1]), "float32"), pad_width=widths),
                lambda: call("nn.max_pool2d", data, **pool, strides=choice([1, 2])),
                lambda: call("nn.avg_pool2d", data, **pool, count_include_pad=choice([0, 1])),
                lambda: call("nn.global_avg_pool2d", data) * data,
                lambda: call("image.resize2d", data, size=[5, 4], method=choice(["linear", "nearest_neighbor"])),
                lambda: call("nn.upsampling", data, scale_h=1.0, scale_w=2.0),
                lambda: call("nn.depth_to_space", data, block_size=2 if channels % 4 == 0 else 1),
                lambda: call("concatenate", tuple_of([data, alike]), axis=axis),
                lambda: call("concatenate", tuple_of(branches), axis=1),
                lambda: project(call("split", data, indices_or_sections=[size // 2], axis=axis), 1),
                lambda: call("strided_slice", data, begin=[size // 2], end=[size], axes=[axis]),
                lambda: call("strided_slice", data, begin=[0, 0, -1], end=[9, 3, -99], strides=[1, 1, -2]),
                lambda: data - call("mean", data, axis=[axis], keepdims=True),
                lambda: call("transpose", data, axes=[0, 1, 3, 2]),
                lambda: call("trilu", data, const(0, "int32")),
                lambda: call("where", data > operand, data, operand),
            ]
        )()

    def last_layer(self, data):
        axes = self.random.sample([1, 2, 3], 2)
        return self.random.choice(
            [
                lambda: call("nn.batch_flatten", data),
                lambda: call("sum", data, axis=axes, exclude=self.random.random() < 0.5),
                lambda: call("squeeze", call("max", data, axis=axes, keepdims=True), axis=axes[:1]),
                lambda: project(call("topk", data, k=1, axis=axes[0], dtype="int32"), 0),
            ]
        )()


@pytest.mark.parametrize("seed", SEEDS)
def test_random_networks(seed):
    module = Network(seed).module()
    inputs = random_inputs(module)
    expected = evaluate(module, *inputs)
    chain = transform.Sequential(random.Random(seed).sample([PIPELINES[name] for name in [*NAMES.split(), "NHWC"]], 4))
    for name, pipeline in (PIPELINES | {"chain": chain}).items():
        with transform.PassContext(opt_level=3):
            result = pipeline(module)
        assert result["main"].checked_type == module["main"].checked_type, name
        assert all(node.span.layer for node in post_order(result["main"]) if op_name(node)), name
        for actual, wanted in zip(evaluate(result, *inputs), expected):
            np.testing.assert_allclose(actual, wanted, 0, 1e-4 * np.abs(wanted).max(initial=1), err_msg=name)


def test_resnet_changes_its_layout_only_at_its_ends():
    module, params = relay.testing.resnet.get_workload(num_layers=18, image_shape=(3, 64, 64))
    module["main"] = relay.build_module.bind_params_by_name(module["main"], params)
    steps = [
        transform.SimplifyInference(),
        transform.FoldConstant(),
        transform.FoldScaleAxis(),
        transform.SimplifyExpr(),
    ]
    with transform.PassContext(opt_level=3):
        result = transform.Sequential([*steps, PIPELINES["NHWC"], transform.FoldConstant()])(module)
    left = operators(result["main"])
    assert left.count("nn.conv2d") == 21 and left.count("layout_transform") == 2
    assert left.count("multiply") < operators(module["main"]).count("nn.batch_norm") // 2
