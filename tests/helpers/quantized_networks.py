"""Seeded random networks of quantized layers, with odd sizes, every rounding, and zero points on both sides."""

import math
import random

import numpy as np

import relay
from relay.ir.build import call, const, tuple_of


class _Builder:
    """Each tensor is `(expr, zero point)`, and has the scale 1."""

    def __init__(self, seed):
        self.rng, self.arrays = random.Random(seed), np.random.default_rng(seed)
        self.dtype = self.rng.choice(["int8", "int8", "int8", "uint8", "int16"])
        self.rounding = self.rng.choice(["TFLITE", "TFLITE", "UPWARD", "TONEAREST"])
        self.info, self.one = np.iinfo(self.dtype), const(1, "float32")

    def draw(self, shape, dtype):
        return self.arrays.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)

    def draw_zero(self):
        middle = (self.info.min + self.info.max + 1) // 2
        return (
            0 if self.dtype == "int16" else self.rng.choice([self.info.min, middle, middle + self.rng.randint(-60, 60)])
        )

    def multiply(self, op, x, shape, **attrs):
        """A product, its bias, its requantization and its activation. The scales fit the sums of a trial run."""
        weights = self.draw(shape, "uint8" if self.dtype == "uint8" else "int8")
        zeros = const(x[1], "int32"), const(self.rng.randint(100, 150) * (self.dtype == "uint8"), "int32")
        sums = call(op, x[0], relay.Constant(weights), *zeros, self.one, self.one, out_dtype="int32", **attrs)
        trial, channels = self.evaluate(sums), sums.checked_type.shape[-1]
        spread = trial.std() + 1
        bias = self.arrays.normal(-trial.mean(), spread / 4, channels).astype("int32")
        scales = self.arrays.uniform(0.1, 0.3, channels if self.rng.random() < 0.6 else ()) * self.info.max / spread
        if scales.ndim and self.rng.random() < 0.3:  # A dead channel, as training leaves them.
            scales[0], bias[0] = self.rng.choice([1e-8, 1e-12]), self.rng.choice([-(2**30), 2**30])
        zero, sums = self.draw_zero(), call("nn.bias_add", sums, relay.Constant(bias), axis=-1)
        quantization = const(scales, "float32"), const(0, "int32"), self.one, const(zero, "int32")
        result = call("qnn.requantize", sums, *quantization, axis=3, rounding=self.rounding, out_dtype=self.dtype)
        most = self.rng.choice([None, self.info.max, zero + self.info.max // 2])
        return (result if most is None else call("clip", result, a_min=zero, a_max=most)), zero

    def convolve(self, x, *, is_depthwise=False):
        _, *sizes, channels = x[0].checked_type.shape
        rng, groups = self.rng, channels if is_depthwise else self.rng.choice([1, 1, 1, math.gcd(channels, 2)])
        outputs = groups * (
            rng.choice([1, 1, 1, 2]) if is_depthwise else rng.choice([1, 2, 3, 4, 7, 8, 16, 20, 35, 72])
        )
        kernel = rng.choice([[1, 1], [3, 3], [3, 3], [5, 5], [rng.randint(1, 6), rng.randint(1, 4)]])
        dilation = rng.choice([[1, 1], [1, 1], [1, 1], [2, 1]])
        short = [max((k - 1) * d + 1 - size, 0) for k, d, size in zip(kernel, dilation, sizes)]
        padding = [
            *(rng.randint(0, k // 2) for k in kernel),
            *(n + rng.randint(0, k // 2) for k, n in zip(kernel, short)),
        ]
        window = {
            "kernel_size": kernel,
            "strides": rng.choices([1, 1, 1, 2], k=2),
            "dilation": dilation,
            "padding": padding,
        }
        layouts = {"data_layout": "NHWC", "kernel_layout": "HWIO", "groups": groups, "channels": outputs}
        return self.multiply("qnn.conv2d", x, (*kernel, channels // groups, outputs), **window, **layouts)

    def enlarge(self, x):
        channels, outputs = x[0].checked_type.shape[-1], self.rng.choice([3, 8, 17])
        attrs = {"data_layout": "NHWC", "kernel_layout": "HWOI", "kernel_size": [3, 2], "strides": [2, 1]}
        return self.multiply("qnn.conv2d_transpose", x, (3, 2, outputs, channels), channels=outputs, **attrs)

    def add(self, x, y):
        zero, scale = self.draw_zero(), const(self.rng.uniform(1.2, 2), "float32")
        zeros = [const(each, "int32") for each in (x[1], y[1], zero)]
        return call("qnn.add", x[0], y[0], self.one, zeros[0], self.one, zeros[1], scale, zeros[2]), zero

    def grow(self, x, earlier):
        rng, (expr, zero), shape = self.rng, x, x[0].checked_type.shape
        peer = rng.choice([each for each in earlier if each[0].checked_type.shape == shape])
        pool = {"pool_size": [2, 3], "strides": [2, 1], "padding": [1, 1], "layout": "NHWC"}
        pads = [[0, 0], *(rng.choices([0, 1, 2], k=2) for _ in range(2)), [0, rng.choice([0, 0, 3])]]
        choices = [
            *[lambda: self.convolve(x)] * 5,
            *[lambda: self.convolve(x, is_depthwise=True)] * 3,
            *[lambda: self.add(x, peer)] * 2,
            lambda: self.enlarge(x),
            lambda: (call("concatenate", tuple_of([expr, peer[0]]), axis=rng.choice([1, 3, 3])), zero),
            lambda: (call("nn.pad", expr, const(zero, self.dtype), pad_width=pads), zero),
            lambda: (call("nn.max_pool2d", expr, **pool), zero),
            lambda: (call("nn.avg_pool2d", expr.astype("int32"), **pool).astype(self.dtype), zero),
            lambda: (call("transpose", expr, axes=[0, *rng.sample([1, 2, 3], 3)]), zero),
            lambda: (call("reshape", expr, newshape=[1, 1, rng.choice([1, shape[1], shape[1] * shape[2]]), -1]), zero),
        ]
        return rng.choice(choices)()

    def evaluate(self, expr):
        return relay.create_executor().evaluate(relay.Function([self.param], expr))(self.data).numpy()


def make_quantized_network(seed):
    """Its parameter, its layers and an input."""
    builder = _Builder(seed)
    rng = builder.rng
    shape = rng.choice([1, 1, 1, 2]), rng.randint(4, 20), rng.randint(4, 20), rng.choice([1, 3, 4, 8, 12, 32])
    builder.param, builder.data = (
        relay.Var("x", relay.TensorType(shape, builder.dtype)),
        builder.draw(shape, builder.dtype),
    )
    layers = [(builder.param, builder.draw_zero())]
    while len(layers) < 9:
        shape = layers[-1][0].checked_type.shape
        if shape[-1] > 400:  # A wider layer would overflow int32.
            layers.pop()
            continue
        layer = builder.grow(layers[-1], layers)
        # A layer whose values are all alike would hide the errors before it.
        if 32 <= math.prod(layer[0].checked_type.shape) < 20_000 and len(np.unique(builder.evaluate(layer[0]))) > 12:
            layers.append(layer)
    return builder.param, [expr for expr, _ in layers[1:]], builder.data
