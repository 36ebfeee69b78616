import numpy as np
import pytest
import scipy.special
import torch
import torch.nn.functional as F
from support import apply, assert_close

from relay.ir import build
from relay.ir.composite import expand
from relay.ir.errors import RelayError
from relay.ir.nodes import Constant, Tuple

T = torch.from_numpy
RNG = np.random.default_rng(0)
X = RNG.normal(size=(2, 6, 4, 5))
GAMMA, BETA, MEAN, VARIANCE = RNG.uniform(0.5, 2, (4, 6))


def by_definition(name, *inputs, **attrs):
    """The first result of an operator's composite, which the interpreter passes over when there is a kernel."""

    def value(expr):
        if isinstance(expr, Constant):
            return expr.array
        return value(expr[0]) if isinstance(expr, Tuple) else apply(expr.op.name, *map(value, expr.args), **expr.attrs)

    return value(expand(build.call(name, *map(Constant, inputs), **attrs)))


def by_kernel(name, *inputs, **attrs):
    result = apply(name, *inputs, **attrs)
    return result[0] if isinstance(result, tuple) else result


both_ways = pytest.mark.parametrize("run", [by_kernel, by_definition])


@both_ways
@pytest.mark.parametrize(("axis", "center", "scale"), [(1, True, True), (-1, False, True), (2, True, False)])
def test_norms_agree_with_pytorch(run, axis, center, scale):
    gamma, beta = T(GAMMA) if scale else torch.ones(6).double(), T(BETA) if center else torch.zeros(6).double()

    def ours(name, *moments, **attrs):
        attrs |= {"axis": axis, "epsilon": 0.1, "center": center, "scale": scale}
        return np.moveaxis(run(name, np.moveaxis(X, 1, axis), GAMMA, BETA, *moments, **attrs), axis, 1)

    want = F.batch_norm(T(X), T(MEAN), T(VARIANCE), gamma, beta, eps=0.1)
    assert_close(ours("nn.batch_norm", MEAN, VARIANCE), want.numpy())
    assert_close(ours("nn.layer_norm"), F.layer_norm(T(X).movedim(1, -1), [6], gamma, beta, 0.1).movedim(-1, 1).numpy())
    assert_close(ours("nn.instance_norm"), F.instance_norm(T(X), weight=gamma, bias=beta, eps=0.1).numpy())
    samples = T(X).movedim(2, 1).flatten(0, 1) if axis == 2 else T(X)
    want = F.group_norm(samples, 3, gamma, beta, 0.1)
    want = want.unflatten(0, (2, 4)).movedim(1, 2) if axis == 2 else want
    assert_close(ours("nn.group_norm", num_groups=3), want.numpy())


def test_l2_normalize_and_lrn():
    assert_close(apply("nn.l2_normalize", X, eps=4.0, axis=[1]), F.normalize(T(X), dim=1, eps=2).numpy())
    want = F.local_response_norm(T(X), 3, 0.5, 0.75, 2).numpy()
    assert_close(apply("nn.lrn", X, size=3, alpha=0.5), want)
    assert_close(apply("nn.lrn", np.moveaxis(X, 1, 3), size=3, alpha=0.5, axis=3), np.moveaxis(want, 1, 3))
    even = apply("nn.lrn", np.array([1.0, 2.0, 3.0]), size=2, axis=0, bias=0.0, alpha=2.0, beta=1.0)
    assert_close(even, [1 / 5, 2 / 13, 3 / 9])


def test_inference_leaves_data_and_moments_alone():
    data, mask = apply("nn.dropout", X, rate=0.9)
    assert (data == X).all() and (mask == 1).all()
    _, mean, variance = apply("nn.batch_norm", X, GAMMA, BETA, MEAN, VARIANCE)
    assert (mean == MEAN).all() and (variance == VARIANCE).all()


@both_ways
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_softmaxes_do_not_overflow(run, axis):
    x = X * 5 + 1000
    assert_close(run("nn.softmax", x, axis=axis), scipy.special.softmax(x, axis))
    assert_close(run("nn.fast_softmax", x, axis=axis), scipy.special.softmax(x, axis))
    assert_close(run("nn.log_softmax", X * 1000, axis=axis), scipy.special.log_softmax(X * 1000, axis))


@both_ways
def test_small_layers(run):
    assert_close(run("nn.bias_add", X, BETA, axis=-3), X + BETA[:, None, None])
    assert_close(run("nn.prelu", X, GAMMA), F.prelu(T(X), T(GAMMA)).numpy())
    assert_close(run("nn.batch_flatten", X), T(X).flatten(1).numpy())
    assert run("nn.batch_flatten", X[:0]).shape == (0, 120)


def test_fifo_buffer():
    got = apply("nn.fifo_buffer", np.array([[7], [8]]), np.array([[1, 2, 3], [4, 5, 6]]), axis=-1)
    assert got.tolist() == [[2, 3, 7], [5, 6, 8]]


def test_cross_entropy():
    logits, labels = X[0, 0], scipy.special.softmax(X[1, 0], 1)
    want = F.cross_entropy(T(logits), T(labels)).numpy()
    assert_close(apply("nn.cross_entropy", scipy.special.softmax(logits, 1), labels), want)
    assert_close(apply("nn.cross_entropy_with_logits", scipy.special.log_softmax(logits, 1), labels), want)


@both_ways
@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("x", [X, X[:, :, 0, 0], X[0, :, 0, 0]], ids=["4d", "2d", "1d"])
def test_nll_loss(run, reduction, x):
    targets = np.array(np.random.default_rng(1).integers(0, 6, x.shape[:1] + x.shape[2:] if x.ndim > 1 else ()))
    targets.flat[1::2] = -100
    want = F.nll_loss(T(x), T(targets), T(GAMMA), reduction=reduction).numpy()
    assert_close(run("nn.nll_loss", x, targets, GAMMA, reduction=reduction, ignore_index=-100), want)


@pytest.mark.parametrize(("dtype", "units"), [("float16", 1), ("float32", 7), ("float64", 4)])
def test_erf_is_accurate_to_the_last_places(dtype, units):
    x = np.concatenate([np.linspace(-7, 7, 70_001), np.logspace(-30, 0, 300)]).astype(dtype)
    got, want = apply("erf", x), scipy.special.erf(x.astype("float64"))
    assert (np.abs(got - want) <= units * np.spacing(np.abs(want).astype(dtype))).all()
    special = apply("fast_erf", np.array([np.nan, -np.inf, 6, -0.0], dtype))
    assert np.isnan(special[0]) and special[1:].tolist() == [-1, 1, 0] and np.signbit(special[3])


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("nn.bias_add", (X, BETA), {"axis": 2}, "bias must have shape"),
        ("nn.bias_add", (X, BETA.astype("float32")), {}, "dtypes"),
        ("nn.softmax", (X,), {"axis": 4}, "out of range"),
        ("nn.group_norm", (X, GAMMA, BETA), {"num_groups": 4}, "do not divide"),
        ("nn.lrn", (X,), {"size": 0}, "positive"),
        ("nn.layer_norm", (np.arange(6),) * 3, {}, "must hold floats"),
        ("nn.l2_normalize", (np.arange(6),), {"eps": 0.1}, "must hold floats"),
        ("nn.dropout", (X,), {"rate": 1.5}, "rate"),
        ("nn.fifo_buffer", (X, X[:1]), {}, "longer"),
        ("nn.nll_loss", (X[:, :, 0, 0], np.array([0, -1]), GAMMA), {"ignore_index": 3}, "not among the 6"),
        ("nn.nll_loss", (X[:, :, 0, 0], np.array([0, 6]), GAMMA), {"ignore_index": 3}, "not among the 6"),
    ],
)
def test_refusals(name, inputs, attrs, message):
    with pytest.raises(RelayError, match=message):
        apply(name, *inputs, **attrs)
