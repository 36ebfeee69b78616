"""The networks of the benchmarks. Each is written once, in layers that Relay builds and that PyTorch runs."""

from __future__ import annotations

import io
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from relay.ir import build
from relay.ir.nodes import Var
from relay.ir.tensor import Array
from relay.ir.types import TensorType


class RelayLayers:
    """Builds expressions, and draws a random value for each weight that they need."""

    def __init__(self, dtype: str) -> None:
        self.dtype = dtype
        self.weights: dict[Var, Array] = {}
        self._random = np.random.default_rng(0)

    def weight(self, *shape: int, mean: float = 0) -> Var:
        spread = 1 / math.sqrt(math.prod(shape[1:])) if shape[1:] else 0.05
        var = Var(f"w{len(self.weights)}", TensorType(shape, self.dtype))
        self.weights[var] = (self._random.standard_normal(shape, np.float32) * spread + mean).astype(self.dtype)
        return var

    def convolve(self, x: Any, kernel: Any, stride: int, padding: int) -> Any:
        return build.call("nn.conv2d", x, kernel, strides=(stride,) * 2, padding=(padding,) * 4)

    def batch_norm(self, x: Any, scale: Any, shift: Any, mean: Any, variance: Any) -> Any:
        return build.project(build.call("nn.batch_norm", x, scale, shift, mean, variance), 0)

    def layer_norm(self, x: Any, scale: Any, shift: Any) -> Any:
        return build.call("nn.layer_norm", x, scale, shift)

    def max_pool(self, x: Any) -> Any:
        return build.call("nn.max_pool2d", x, pool_size=(3, 3), strides=(2, 2), padding=(1,) * 4)

    def average(self, x: Any) -> Any:
        return build.call("nn.batch_flatten", build.call("nn.global_avg_pool2d", x))

    def linear(self, x: Any, matrix: Any, bias: Any) -> Any:
        product = build.call("nn.dense", x, matrix)
        return product if bias is None else product + bias

    def embed(self, tokens: Any, table: Any) -> Any:
        return build.call("take", table, tokens, axis=0)

    def relu(self, x: Any) -> Any:
        return build.call("nn.relu", x)

    def gelu(self, x: Any) -> Any:
        return x * (build.call("erf", x * math.sqrt(0.5)) * 0.5 + 0.5)

    def softmax(self, x: Any) -> Any:
        return build.call("nn.softmax", x, axis=-1)

    def attend(self, query: Any, key: Any, value: Any, heads: int) -> Any:
        *_, length, width = shape = query.checked_type.shape

        def split(x: Any, axes: tuple[int, ...]) -> Any:
            x = build.call("transpose", reshape(x, -1, length, heads, width // heads), axes=axes)
            return reshape(x, -1, *x.checked_type.shape[2:])

        def reshape(x: Any, *shape: int) -> Any:
            return build.call("reshape", x, newshape=shape)

        multiply = partial(build.call, "nn.batch_matmul", transpose_b=True)
        scores = multiply(split(query, (0, 2, 1, 3)), split(key, (0, 2, 1, 3))) / math.sqrt(width / heads)
        mixed = reshape(multiply(self.softmax(scores), split(value, (0, 2, 3, 1))), -1, heads, length, width // heads)
        return reshape(build.call("transpose", mixed, axes=(0, 2, 1, 3)), *shape)

    def attend_to_cache(self, query: Any, key: Any, value: Any, cache: Sequence[Any], heads: int) -> tuple[Any, Any]:
        """For one token. The cache's keys and values are `(head, token, channel)`, and it gives the longer ones."""
        query, *news = (build.call("reshape", x, newshape=(heads, 1, -1)) for x in (query, key, value))
        keys, values = (build.call("concatenate", build.tuple_of(pair), axis=1) for pair in zip(cache, news))
        scores = build.call("nn.batch_matmul", query, keys, transpose_b=True) / math.sqrt(query.checked_type.shape[2])
        mixed = build.call("nn.batch_matmul", self.softmax(scores), values, transpose_b=False)
        return build.call("reshape", mixed, newshape=(1, -1)), (keys, values)


class TorchLayers:
    """PyTorch's own fused layers, on the weights that `RelayLayers` drew."""

    def __init__(self, weights: Sequence[torch.Tensor]) -> None:
        self._weights, self._used = weights, 0

    def weight(self, *shape: int, mean: float = 0) -> torch.Tensor:
        self._used += 1
        return self._weights[self._used - 1]

    def convolve(self, x: Any, kernel: Any, stride: int, padding: int) -> Any:
        return F.conv2d(x, kernel, None, stride, padding)

    def batch_norm(self, x: Any, scale: Any, shift: Any, mean: Any, variance: Any) -> Any:
        return F.batch_norm(x, mean, variance, scale, shift)

    def layer_norm(self, x: Any, scale: Any, shift: Any) -> Any:
        return F.layer_norm(x, scale.shape, scale, shift)

    def max_pool(self, x: Any) -> Any:
        return F.max_pool2d(x, 3, 2, 1)

    def average(self, x: Any) -> Any:
        return x.mean((2, 3))

    def softmax(self, x: Any) -> Any:
        return F.softmax(x, -1)

    def attend(self, query: Any, key: Any, value: Any, heads: int) -> Any:
        split = [x.view(-1, x.shape[-2], heads, x.shape[-1] // heads).transpose(1, 2) for x in (query, key, value)]
        return F.scaled_dot_product_attention(*split).transpose(1, 2).reshape(query.shape)

    def attend_to_cache(self, query: Any, key: Any, value: Any, cache: Sequence[Any], heads: int) -> tuple[Any, Any]:
        longer = [torch.cat((old, new.view(heads, 1, -1)), 1) for old, new in zip(cache, (key, value))]
        mixed = F.scaled_dot_product_attention(query.view(1, heads, 1, -1), *(each[None] for each in longer))
        return mixed.reshape(1, -1), longer

    linear, embed, relu, gelu = map(staticmethod, (F.linear, F.embedding, F.relu, F.gelu))


Layers = RelayLayers | TorchLayers


def build_torch_module(network: Callable[..., Any], *samples: torch.Tensor) -> torch.nn.Module:
    """For inputs like `samples`, with random weights."""
    layers = RelayLayers("float32")
    network(layers, *(Var("input", TensorType(each.shape, each.numpy().dtype.name)) for each in samples))
    module = torch.nn.Module()
    module.weights = torch.nn.ParameterList(map(torch.from_numpy, layers.weights.values())).requires_grad_(False)
    module.forward = lambda *inputs: network(TorchLayers(module.weights), *inputs)
    return module.eval()


def export_network(network: Callable[..., Any], *samples: torch.Tensor, **options: Any) -> bytes:
    """An ONNX file, as PyTorch exports it."""
    torch.onnx.export(build_torch_module(network, *samples), samples, file := io.BytesIO(), dynamo=False, **options)
    return file.getvalue()


def resnet(net: Layers, x: Any, *, depths: Sequence[int], bottleneck: bool, width: int = 64) -> Any:
    def convolution(x: Any, inputs: int, outputs: int, size: int, stride: int = 1) -> Any:
        y = net.convolve(x, net.weight(outputs, inputs, size, size), stride, size // 2)
        return net.batch_norm(y, *[net.weight(outputs, mean=mean) for mean in (1, 0, 0, 1)])

    x, channels = net.max_pool(net.relu(convolution(x, 3, width, 7, 2))), width
    for stage, depth in enumerate(depths):
        inner = width << stage
        outer = 4 * inner if bottleneck else inner
        for block in range(depth):
            stride = 2 if stage and not block else 1
            if bottleneck:
                y = net.relu(convolution(x, channels, inner, 1))
                y = convolution(net.relu(convolution(y, inner, inner, 3, stride)), inner, outer, 1)
            else:
                y = convolution(net.relu(convolution(x, channels, inner, 3, stride)), inner, outer, 3)
            shortcut = x if channels == outer else convolution(x, channels, outer, 1, stride)
            x, channels = net.relu(y + shortcut), outer
    return net.linear(net.average(x), net.weight(1000, channels), net.weight(1000))


RESNETS = {
    18: partial(resnet, depths=(2, 2, 2, 2), bottleneck=False),
    50: partial(resnet, depths=(3, 4, 6, 3), bottleneck=True),
}


def export_resnet(depth: int) -> bytes:
    """TVM misreads a later opset's ReduceMean."""
    return export_network(RESNETS[depth], torch.zeros(1, 3, 224, 224), input_names=["x"], opset_version=17)


def bert(net: Layers, tokens: Any, *, length: int, words: int, layers: int, width: int, heads: int) -> Any:
    def linear(x: Any, inputs: int, outputs: int) -> Any:
        return net.linear(x, net.weight(outputs, inputs), net.weight(outputs))

    x = layer_norm(net, net.embed(tokens, net.weight(words, width)) + net.weight(length, width), width=width)
    for _ in range(layers):
        query, key, value = [linear(x, width, width) for _ in range(3)]
        x = layer_norm(net, x + linear(net.attend(query, key, value, heads), width, width), width=width)
        x = layer_norm(net, x + linear(net.gelu(linear(x, width, 4 * width)), 4 * width, width), width=width)
    return x


DISTILGPT2 = {"words": 50257, "width": 768, "heads": 12}
DISTILGPT2_LAYERS = 6


def decoder(net: Layers, token: Any, position: Any, *cache: Any, words: int, width: int, heads: int) -> list[Any]:
    """One token of GPT-2: its logits, and then the longer cache, which has keys and values for each layer."""

    def linear(x: Any, inputs: int, outputs: int) -> Any:
        return net.linear(x, net.weight(outputs, inputs), net.weight(outputs))

    table, longer = net.weight(words, width), []
    x = net.embed(token, table) + net.embed(position, net.weight(1024, width))
    for pair in zip(cache[::2], cache[1::2]):
        y = layer_norm(net, x, width=width)
        y, pair = net.attend_to_cache(*[linear(y, width, width) for _ in range(3)], pair, heads)
        x = x + linear(y, width, width)
        x = x + linear(net.gelu(linear(layer_norm(net, x, width=width), width, 4 * width)), 4 * width, width)
        longer += pair
    return [net.linear(layer_norm(net, x, width=width), table, None), *longer]


def layer_norm(net: Layers, x: Any, *, width: int) -> Any:
    return net.layer_norm(x, net.weight(width, mean=1), net.weight(width))


def product(net: Layers, x: Any, *, width: int) -> Any:
    return net.linear(x, net.weight(width, width), None)


def softmax(net: Layers, x: Any) -> Any:
    return net.softmax(x)


def elementwise(net: Layers, x: Any) -> Any:
    return net.relu(x * 1.5 + 0.25) * x
