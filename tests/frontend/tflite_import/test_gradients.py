"""Gradients of imported layers: against PyTorch at 0 and far out, and never NaN where the result is finite."""

import numpy as np
import pytest
import torch
import torch.nn.functional as F

pytest.importorskip("tflite")

from tflite_cases import CASES
from tflite_files import Graph, Layer, Tensor, constant, file_of

import relay

MAGNITUDES = [1e-9, 1e-4, 0.3, 2.5, 8, 17, 89, 110, 1e4, 1e9]
POINTS = np.float32([0, *MAGNITUDES, *np.negative(MAGNITUDES)])


def differentiate(content, inputs):
    """The result, and the gradients of its sum."""
    module, params = relay.frontend.from_tflite(content)
    module = relay.transform.InferType()(module)
    function = relay.transform.gradient(module["main"], module)
    return relay.create_executor(mod=module).evaluate(function)(*inputs, *params.values())


def assert_as_torch(layers, function, *inputs):
    """The result is weighted, since the plain sum of a softmax has no gradient."""
    tensors = [torch.tensor(each, dtype=torch.float64, requires_grad=True) for each in inputs]
    result = function(*tensors)
    weights = np.random.default_rng(0).uniform(1, 2, result.shape).astype(np.float32)
    expected = torch.autograd.grad(result, tensors, torch.tensor(weights, dtype=torch.float64))
    weighted = Layer("MUL", [*layers[-1].outputs, constant(weights, "float32")], Tensor([]))
    _, gradients = differentiate(file_of(Graph(*layers, weighted)), inputs)
    is_defined = np.isfinite(result.detach().float().numpy())
    for found, wanted in zip(gradients, expected):
        where = is_defined if is_defined.shape == found.shape else ...
        np.testing.assert_allclose(found[where], wanted.float().numpy()[where], rtol=2e-4, atol=1e-6)


POINTWISE = {
    **{name.upper(): getattr(torch, name) for name in ("ceil", "cos", "exp", "floor", "log", "neg", "round", "rsqrt")},
    **{name.upper(): getattr(torch, name) for name in ("sign", "sin", "sqrt", "square", "tanh")},
    "ELU": F.elu,
    "HARD_SWISH": F.hardswish,
    "LOGISTIC": torch.sigmoid,
    "RELU_N1_TO_1": F.hardtanh,
    # At 0 these have Relay's slope of 1, as PyTorch's `clamp` does.
    "ABS": lambda x: torch.where(x < 0, -x, x),
    "RELU": lambda x: x.clamp(min=0),
    "RELU6": lambda x: x.clamp(0, 6),
    "RELU_0_TO_1": lambda x: x.clamp(0, 1),
}


@pytest.mark.parametrize("name", POINTWISE)
def test_a_function_of_one_number(name):
    assert_as_torch([Layer(name, [Tensor(POINTS.shape)], Tensor([]))], POINTWISE[name], POINTS)


BINARY = {
    "ATAN2": torch.atan2,
    "DIV": torch.div,
    "MAXIMUM": torch.maximum,
    "MINIMUM": torch.minimum,
    "POW": torch.pow,
    "PRELU": F.prelu,
    "SQUARED_DIFFERENCE": lambda x, y: (x - y) ** 2,
}


@pytest.mark.parametrize("name", BINARY)
def test_a_function_of_two_numbers(name):
    grid = np.meshgrid(*([0, 0.3, 89, 1e4], [0.5, 1, 3]) if name == "POW" else (POINTS, POINTS))
    lhs, rhs = np.float32(grid).reshape(2, -1)
    lhs = lhs[None] if name == "PRELU" else lhs
    assert_as_torch([Layer(name, [Tensor(lhs.shape), Tensor(rhs.shape)], Tensor([]))], BINARY[name], lhs, rhs)


def _with_channels_first(function):
    return lambda x: function(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


_WINDOW = {"padding": 1, "stride_h": 2, "stride_w": 2, "filter_height": 2, "filter_width": 2}
LAYERS = {  # The name of the options, their fields, and PyTorch's function.
    "GELU": ("Gelu", {}, F.gelu),
    "GELU/tanh": ("Gelu", {"approximate": True}, lambda x: F.gelu(x, approximate="tanh")),
    "LEAKY_RELU": ("LeakyRelu", {"alpha": 0.25}, lambda x: F.leaky_relu(x, 0.25)),
    "SOFTMAX": ("Softmax", {"beta": 0.5}, lambda x: F.softmax(x / 2, -1)),
    "LOG_SOFTMAX": (None, {}, lambda x: F.log_softmax(x, -1)),
    "L2_NORMALIZATION": ("L2Norm", {}, lambda x: F.normalize(x, dim=-1, eps=1e-6)),
    "L2_POOL_2D": ("Pool2D", _WINDOW, lambda x: torch.linalg.vector_norm(x, dim=(1, 2), keepdim=True) / 2),
    "AVERAGE_POOL_2D": ("Pool2D", _WINDOW, _with_channels_first(lambda x: F.avg_pool2d(x, 2))),
    "LOCAL_RESPONSE_NORMALIZATION": (
        "LocalResponseNormalization",
        {"radius": 1, "bias": 2, "alpha": 0.5, "beta": 0.75},
        _with_channels_first(lambda x: F.local_response_norm(x, 3, 1.5, 0.75, 2)),
    ),
    "MEAN": ("Reducer", {}, lambda x: x.mean(-1)),
    "REDUCE_MAX": ("Reducer", {}, lambda x: x.amax(-1)),
    "REDUCE_PROD": ("Reducer", {}, lambda x: x.prod(-1)),
}


@pytest.mark.parametrize("scale", [0, 1e-9, 1, 100, 1e9])
@pytest.mark.parametrize("name", LAYERS)
def test_a_layer(name, scale):
    options, fields, function = LAYERS[name]
    data = np.float32(np.random.default_rng(1).normal(size=(1, 2, 2, 3)) * scale)
    data[0, 0, 0, 0] = 0
    inputs = [Tensor(data.shape), *[constant([-1])] * (options == "Reducer")]
    assert_as_torch([Layer(name.split("/")[0], inputs, Tensor([]), options, **fields)], function, data)


def test_the_magnitude_of_a_complex_number():
    pair = Tensor([], "complex64")
    layers = [Layer("CAST", [Tensor(POINTS.shape)], pair), Layer("COMPLEX_ABS", [pair], Tensor([]))]
    assert_as_torch(layers, lambda x: x.to(torch.complex128).abs(), POINTS)


_WITHOUT_RULE = ("UNSORTED_SEGMENT_MAX", "UNSORTED_SEGMENT_MIN", "UNSORTED_SEGMENT_PROD")
FLOAT_CASES = [case for case in CASES if case.dtype == "float32" and case.name not in (*_WITHOUT_RULE, "RANGE")]


@pytest.mark.parametrize("case", FLOAT_CASES, ids=str)
def test_a_finite_result_has_no_nan_gradient(case):
    graphs, (inputs, *_) = case.drawn(0)
    for scale in (0, 100):
        scaled = [np.asarray(each * scale) if each.dtype == np.float32 else each for each in inputs]
        results, gradients = differentiate(file_of(*graphs), scaled)
        if all(np.isfinite(each).all() for each in (results if isinstance(results, tuple) else [results])):
            assert not any(np.isnan(each).any() for each in gradients)
