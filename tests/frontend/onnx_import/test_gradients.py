"""The gradient of each imported function against PyTorch's: at 0, near it and far out, with known and unknown sizes."""

import re

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from onnx_checks import model_of, onnx, results

import relay

NEWEST = onnx.defs.onnx_opset_version()

MAGNITUDES = [1e-30, 1e-9, 1e-4, 0.3, 0.7, 2, 8, 17, 40, 87, 89, 110, 1e4, 1e12, 1e30]
POINTS = np.float32([0, *MAGNITUDES, *np.negative(MAGNITUDES)])

POINTWISE = {
    **{
        f"{name} (x)": getattr(torch, name.lower()) for name in ("Sin", "Cos", "Tan", "Sinh", "Cosh", "Tanh", "Sigmoid")
    },
    **{f"{name} (x)": getattr(torch, name.lower()) for name in ("Asin", "Acos", "Atan", "Asinh", "Acosh", "Atanh")},
    **{f"{name} (x)": getattr(torch, name.lower()) for name in ("Exp", "Expm1", "Log", "Log1p", "Sqrt", "Erf", "Neg")},
    **{f"{name} (x)": getattr(torch, name.lower()) for name in ("Reciprocal", "Ceil", "Floor", "Round", "Sign", "Abs")},
    **{f"{name} (x)": getattr(F, name.lower()) for name in ("Softplus", "Mish", "Elu", "Celu", "Selu", "Softsign")},
    **{f"{name} (x)": getattr(F, name.lower()) for name in ("Relu", "Gelu", "HardSwish")},
    "Elu <alpha = 0.5> (x)": lambda x: F.elu(x, 0.5),
    "Celu <alpha = 0.5> (x)": lambda x: F.celu(x, 0.5),
    "Selu <alpha = 2.0, gamma = 3.0> (x)": lambda x: 3 * F.elu(x, 2),
    'Gelu <approximate = "tanh"> (x)': lambda x: F.gelu(x, approximate="tanh"),
    "Swish (x)": F.silu,
    "SwiGLU (x, g)": F.silu,
    "GeGLU (x, g)": F.gelu,
    "HardSigmoid <alpha = 0.16666667> (x)": F.hardsigmoid,
    "LeakyRelu (x)": F.leaky_relu,
    "PRelu (x, half)": lambda x: F.leaky_relu(x, 0.5),
    "ThresholdedRelu (x)": lambda x: F.threshold(x, 1, 0),
    "Shrink <bias = 0.5> (x)": F.softshrink,
    "Clip (x, half, three)": lambda x: x.clamp(0.5, 3),
    "Max (x, half)": lambda x: x.clamp(min=0.5),
    "Min (x, half)": lambda x: x.clamp(max=0.5),
    "Mean (x, half, x)": lambda x: (2 * x + 0.5) / 3,
    "Div (three, x)": lambda x: 3 / x,
    "Mod <fmod = 1> (x, three)": lambda x: x.fmod(3),
    "Pow (x, three)": lambda x: x**3,
    "Pow (x, half)": lambda x: x**0.5,
    "Pow (three, x)": lambda x: 3**x,
}
TVM_SLOPES = ("Relu (x)", "Abs (x)")
"""At 0 these have TVM's slope, 1, and PyTorch's is 0."""


def deviation(x, axes):
    return x.std(axes, correction=0, keepdim=True)


def unit(x, p):
    norm = torch.linalg.vector_norm(x, p, 1, keepdim=True)
    return x / torch.where(norm == 0, 1, norm)


def lp_pool(x, p):
    return torch.linalg.vector_norm(x.unfold(2, 2, 1).unfold(3, 2, 1), p, (-2, -1))


def shuffled(x):
    return x.reshape(2, 2, 2, 1, 2, 2).permute(0, 3, 4, 1, 5, 2).reshape(2, 1, 4, 4)


OF_IMAGES = {
    "ReduceL1 (x, one)": lambda x: torch.linalg.vector_norm(x, 1, 1, keepdim=True),
    "ReduceL2 (x, one)": lambda x: torch.linalg.vector_norm(x, 2, 1, keepdim=True),
    "ReduceSumSquare (x, one)": lambda x: x.square().sum(1, keepdim=True),
    "ReduceLogSum (x, one)": lambda x: x.sum(1, keepdim=True).log(),
    "ReduceLogSumExp (x, one)": lambda x: x.logsumexp(1, keepdim=True),
    "ReduceMean (x, one)": lambda x: x.mean(1, keepdim=True),
    "ReduceProd (x, one)": lambda x: x.prod(1, keepdim=True),
    "ReduceMax (x, one)": lambda x: x.amax(1, keepdim=True),
    "ReduceMin (x, one)": lambda x: x.amin(1, keepdim=True),
    "CumSum (x, axis)": lambda x: x.cumsum(1),
    "CumProd (x, axis)": lambda x: x.cumprod(1),
    "LogCumSumExp <axis = 1> (x)": lambda x: x.logcumsumexp(1),
    "Softmax <axis = 1> (x)": lambda x: x.softmax(1),
    "LogSoftmax <axis = 1> (x)": lambda x: x.log_softmax(1),
    "SoftmaxCrossEntropyLoss (x, labels)": lambda x: F.cross_entropy(x, torch.ones(2, 2, 2, dtype=int)),
    "NegativeLogLikelihoodLoss (x, labels)": lambda x: F.nll_loss(x, torch.ones(2, 2, 2, dtype=int)),
    "LpNormalization <axis = 1, p = 1> (x)": lambda x: unit(x, 1),
    "LpNormalization <axis = 1> (x)": lambda x: unit(x, 2),
    "LayerNormalization <axis = 1> (x, half)": lambda x: F.layer_norm(x, (4, 2, 2)) / 2,
    "RMSNormalization <axis = 1> (x, half)": lambda x: F.rms_norm(x, (4, 2, 2), eps=1e-5) / 2,
    "InstanceNormalization (x, ones, ones)": F.instance_norm,
    "GroupNormalization <num_groups = 2> (x, ones, ones)": lambda x: F.group_norm(x, 2),
    "BatchNormalization (x, ones, ones, ones, ones)": lambda x: x / (1 + 1e-5) ** 0.5,
    "BatchNormalization <training_mode = 1> (x, ones, ones, ones, ones)": lambda x: F.batch_norm(
        x, None, None, training=True
    ),
    "MeanVarianceNormalization (x)": lambda x: (x - x.mean((0, 2, 3), keepdim=True)) / (deviation(x, (0, 2, 3)) + 1e-9),
    "LRN <size = 3> (x)": lambda x: F.local_response_norm(x, 3),
    "GlobalLpPool (x)": lambda x: lp_pool(x, 2),
    "GlobalLpPool <p = 1> (x)": lambda x: lp_pool(x, 1),
    "LpPool <kernel_shape = [2, 2], p = 3> (x)": lambda x: lp_pool(x, 3),
    "AveragePool <kernel_shape = [2, 2]> (x)": lambda x: F.avg_pool2d(x, 2),
    "MaxPool <kernel_shape = [2, 2]> (x)": lambda x: F.max_pool2d(x, 2),
    "Det (x)": lambda x: x[..., 0, 0] * x[..., 1, 1] - x[..., 0, 1] * x[..., 1, 0],
    "MatMul (x, x)": lambda x: x @ x,
    'Einsum <equation = "bcij,bcjk->bik"> (x, x)': lambda x: (x @ x).sum(1),
    "Attention (x, x, x)": lambda x: (x @ x.mT / 2**0.5).softmax(-1) @ x,
    "Trilu (x)": torch.triu,
    "DepthToSpace <blocksize = 2> (x)": shuffled,
    'SpaceToDepth <blocksize = 2, mode = "CRD"> (x)': lambda x: F.pixel_unshuffle(x, 2),
    'Resize <mode = "linear"> (x, , scales)': lambda x: F.interpolate(x, scale_factor=2, mode="bilinear"),
    'Resize <mode = "cubic"> (x, , scales)': lambda x: F.interpolate(x, scale_factor=2, mode="bicubic"),
    "Resize (x, , scales)": lambda x: F.interpolate(x, scale_factor=2, mode="nearest-exact"),
    'Pad <mode = "reflect"> (x, pads)': lambda x: F.pad(x, (1, 1, 1, 1), "reflect"),
}
NOISE = np.random.default_rng(0).normal(size=(2, 4, 2, 2)).astype("float32")
IMAGES = {
    "zeros": NOISE * 0,
    "a row of zeros": NOISE * np.float32([1, 0]).reshape(2, 1, 1, 1),
    "ordinary": NOISE,
    "positive": abs(NOISE),
    "far out": NOISE * 100,
    "far from the origin": NOISE + 100,
}
STORED = {
    "half": np.float32(0.5),
    "three": np.float32(3),
    "one": [1],
    "axis": 1,
    "ones": np.ones(4, "float32"),
    "labels": np.ones((2, 2, 2), "int64"),
    "scales": np.float32([1, 1, 2, 2]),
    "pads": [0, 0, 1, 1] * 2,
}


def imported_gradient(node, shape):
    """A function from `x` and the gradient of the result to the gradient of `x`."""
    stored = {name: value for name, value in STORED.items() if re.search(rf"[ (]{name}[,)]", node)}
    text = f"(float[{shape}] x, float[m] g) => (float[m] y) {{ r = {node} f = Reshape (r, flat) y = Mul (f, g) }}"
    module, _ = relay.frontend.from_onnx(model_of(text, NEWEST, flat=[-1], **stored))
    module["main"] = relay.transform.gradient(module["main"], module)
    return lambda x, grad: results(module, x, grad)[1][0]


def assert_same_gradient(gradient, function, x, weigh, **tolerance):
    """Wherever PyTorch has a value and a slope in float32, the slope is that of its float64."""
    found = {}
    for dtype in (torch.float32, torch.float64):
        leaf = torch.tensor(x, dtype=dtype, requires_grad=True)
        value = function(leaf).flatten()
        grad = weigh(len(value))
        value.backward(torch.tensor(grad, dtype=dtype))
        found[dtype] = value.isfinite().numpy(), leaf.grad.numpy()
    has_value, narrow = found[torch.float32]
    is_defined = np.isfinite(narrow) & (has_value if x.ndim == 1 else has_value.all())
    wanted = found[torch.float64][1][is_defined]
    scale = 1 if x.ndim == 1 else max(1, abs(wanted).max(initial=0))
    np.testing.assert_allclose(gradient(x, grad)[is_defined] / scale, wanted / scale, equal_nan=False, **tolerance)


@pytest.mark.parametrize("node", POINTWISE)
def test_pointwise_functions(node):
    x = POINTS[1:] if node in TVM_SLOPES else POINTS
    gradient = imported_gradient(node, "n")
    assert_same_gradient(gradient, POINTWISE[node], x, lambda count: np.ones(count, "float32"), rtol=1e-4, atol=1e-6)


@pytest.mark.parametrize("shape", ["2, 4, 2, 2", "n, 4, 2, 2", "n, 4, h, w"])
@pytest.mark.parametrize("node", OF_IMAGES)
def test_functions_of_images(node, shape):
    gradient = imported_gradient(node, shape if node != "Det (x)" else shape.replace("h, w", "2, 2"))
    for name, x in IMAGES.items():
        assert_same_gradient(
            gradient,
            OF_IMAGES[node],
            x,
            lambda count: np.cos(np.arange(count, dtype="float32")),
            atol=2e-4,
            err_msg=name,
        )
