"""Elementwise operators with one input, and the softmax."""

import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from relay.frontend.tflite_import.layer import BOUNDS, RELU, RELU6, RELU_N1_TO_1, Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor
from relay.frontend.tflite_import.operators.arithmetic import as_output, center_tensor
from relay.interp.operation import evaluate_constant
from relay.ir import dtypes
from relay.ir.build import call, const
from relay.ir.composites import tflite
from relay.ir.composites.quantization import round_half_even
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.tensor import Array


def _unary(function: Callable[[Expr], Expr], layer: Layer, data: LayerTensor) -> Expr:
    """A function of real numbers. For a quantized input, TFLite fills a table with it."""
    if not layer.is_exact(data):
        return layer.quantize(function(data.real))
    output = layer.output
    require(output.dtype == data.dtype, f"{output} must hold {data.dtype}")
    least, greatest = dtypes.integer_range(data.dtype)

    def compute_table(values: Array) -> Array:
        """In float64, since NumPy's float32 is less exact than C's. Where there is no value, the least output."""
        results = np.asarray(evaluate_constant(function(const(values, "float64"))), np.float32)
        return np.where(results > -np.inf, results, output.scale * (least - output.zero_point))

    if data.dtype == "int16":
        ends = np.array([least, greatest], np.float32)
        spans = (each.scale * (ends - each.zero_point) for each in (data, output))
        return tflite.look_up_int16(tflite.int16_table(compute_table, *spans), data.expr).astype("int16")
    values = compute_table(data.scale * (np.arange(256).astype(data.dtype).astype(np.float32) - data.zero_point))
    entries = tflite.round_half_away(values * (1 / output.scale)) + output.zero_point
    return tflite.look_up(entries.clip(least, greatest).astype(data.dtype), data.expr)


def _hard_swish(data: Expr) -> Expr:
    return data * call("clip", data + 3, a_min=0, a_max=6) / 6


for _name in ("ceil", "cos", "exp", "floor", "log", "logical_not", "sign", "sin"):
    converter(_name.upper())(partial(_unary, partial(call, _name)))


@converter("ELU")
def elu(layer: Layer, data: LayerTensor) -> Expr:
    def function(x: Expr) -> Expr:
        if layer.follows_tvm:
            return -1 * call("nn.relu", 1 - call("exp", x)) + call("nn.relu", x)
        # An infinite exponential would make the gradient NaN, although it is not chosen.
        return call("where", x < 0, call("exp", call("clip", x, a_min=-math.inf, a_max=0)) - 1, x)

    return _unary(function, layer, data)


@converter("ROUND")
def round_(layer: Layer, data: LayerTensor) -> Expr:
    return _unary(partial(call, "round") if layer.follows_tvm else round_half_even, layer, data)


@converter("SQUARE")
def square(layer: Layer, data: LayerTensor) -> Expr:
    return _unary(layer.square, layer, data)


@converter("SQRT")
def square_root(layer: Layer, data: LayerTensor) -> Expr:
    """Only LiteRT has an integer kernel, which rounds down."""
    if not layer.is_exact(data):
        return layer.quantize(call("sqrt", data.real))

    def compute_root(steps: Expr) -> Expr:
        real = call("nn.relu", replace(data, value=steps).real)
        return as_output(layer, call("floor", call("sqrt", real) / float(layer.output.scale)))

    if data.dtype == "int16":
        return compute_root(data.expr)
    return tflite.look_up(evaluate_constant(compute_root(const(np.arange(256), data.dtype))), data.expr)


@converter("NEG")
def negative(layer: Layer, data: LayerTensor) -> Expr:
    return layer.requantize(-center_tensor(data), data.scale) if layer.is_exact(data) else layer.quantize(-data.real)


@converter("GELU")
def gelu(layer: Layer, data: LayerTensor) -> Expr:
    def function(x: Expr) -> Expr:
        if layer.options["approximate"]:
            return x * 0.5 * (call("tanh", (x + x * x * x * 0.044715) * math.sqrt(2 / math.pi)) + 1)
        return x * (0.5 + call("erf", x * math.sqrt(0.5)) * 0.5)

    return _unary(function, layer, data)


def _in_integers(name: str, layer: Layer, data: LayerTensor, **attrs: Any) -> Expr:
    return call(name, data.expr, *data.quantization, *layer.output.quantization, rounding="TFLITE", **attrs)


def _with_kernel(
    name: str, function: Callable[[Expr], Expr], types: tuple[str, ...], layer: Layer, data: LayerTensor
) -> Expr:
    """A function for which TFLite has integer arithmetic on `types`."""
    has_kernel = layer.is_exact(data) and data.dtype in types
    return _in_integers(name, layer, data) if has_kernel else _unary(function, layer, data)


converter("LOGISTIC")(partial(_with_kernel, "qnn.sigmoid", partial(call, "sigmoid"), ("int8", "int16")))
converter("TANH")(partial(_with_kernel, "qnn.tanh", partial(call, "tanh"), ("int8", "int16")))
converter("RSQRT")(partial(_with_kernel, "qnn.rsqrt", partial(call, "rsqrt"), ("int8", "uint8", "int16")))
converter("HARD_SWISH")(partial(_with_kernel, "qnn.hardswish", _hard_swish, ("int8", "uint8")))


@converter("LEAKY_RELU")
def leaky_relu(layer: Layer, data: LayerTensor) -> Expr:
    if layer.is_exact(data):
        return _in_integers("qnn.leaky_relu", layer, data, alpha=layer.options["alpha"])
    return layer.quantize(call("nn.leaky_relu", data.real, alpha=layer.options["alpha"]))


@converter("ABS")
def absolute(layer: Layer, data: LayerTensor) -> Expr:
    if layer.is_exact(data):
        return layer.requantize(call("abs", center_tensor(data)), data.scale)
    return layer.quantize(call("abs", data.real))


def _clip(low: float, high: float, layer: Layer, data: LayerTensor) -> Expr:
    if not data.is_quantized:
        return layer.clip(data.expr, low, high)
    if not layer.is_exact(data):
        return layer.requantize(layer.clip(data.expr, low, high, data), data.scale, data.zero_point)
    if (low, high) == BOUNDS[RELU6] and data.dtype != "uint8":
        return layer.clip(data.expr, low, high, data)  # TFLite Micro takes no notice of the output's scale.
    return layer.clip(layer.requantize(data.expr, data.scale, data.zero_point), low, high)


for _operator, _code in {"RELU": RELU, "RELU6": RELU6, "RELU_N1_TO_1": RELU_N1_TO_1}.items():
    converter(_operator)(partial(_clip, *BOUNDS[_code]))
converter("RELU_0_TO_1")(partial(_clip, 0, 1))


@converter("SOFTMAX")
def softmax(layer: Layer, data: LayerTensor) -> Expr:
    beta = layer.options["beta"]
    if not layer.is_exact(data):
        return layer.quantize(call("nn.softmax", data.real if beta == 1 else data.real * beta))
    require(0 < beta < math.inf, f"beta must be positive, not {beta}")
    scale, zero_point = data.quantization
    scale = scale if beta == 1 else const(beta * float(data.scale), "float64")
    rounding = "TFLITE" if data.dtype == layer.output.dtype else "TFLITE_INT16"
    return call("qnn.softmax", data.expr, scale, zero_point, *layer.output.quantization, rounding=rounding)


@converter("LOG_SOFTMAX")
def log_softmax(layer: Layer, data: LayerTensor) -> Expr:
    if layer.is_exact(data) and data.dtype != "int16":
        return tflite.log_softmax(data.expr, float(data.scale))
    return layer.quantize(call("nn.log_softmax", data.real))
