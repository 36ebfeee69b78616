"""Operators of the user's own."""

import numpy as np
import pytest
from support import run

import relay
from relay.testing import check_grad


@pytest.fixture(scope="module")
def cube():
    @relay.register_op(
        "tests.cube",
        kernel=lambda data, *, scale: scale * data**3,
        gradient=lambda call, grad: [grad * call.args[0] * call.args[0] * relay.const(3 * call.attrs.scale)],
    )
    def cube(data: relay.TensorType, *, scale: float = 1.0):
        """A multiple of the third power."""
        return data

    return cube


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_a_registered_operator_parses_and_runs(cube, target):
    assert run("tests.cube([1f, 2f], scale=2f) + 1f", target=target).tolist() == [3, 17]


def test_a_registered_operator_has_a_builder_and_a_gradient(cube):
    x = relay.var("x", shape=(3,))
    check_grad(relay.Function([x], cube(x, scale=0.5)), [np.float32([1, -2, 3])])
    with pytest.raises(relay.RelayTypeError, match="scale must be a number"):
        run('tests.cube(1f, scale="big")')


def test_a_kernel_must_keep_to_its_rule_and_leave_its_inputs_alone():
    relay.register_op("tests.shorten", kernel=lambda data: data[1:])(lambda data: data)
    relay.register_op("tests.overwrite", kernel=lambda data: np.negative(data, out=data))(lambda data: data)
    with pytest.raises(relay.RelayRuntimeError, match=r"the kernel gives Tensor\[\(1\), float32\]"):
        run("tests.shorten([1f, 2f])")
    with pytest.raises(relay.RelayRuntimeError, match="read-only"):
        run("tests.overwrite(-[1f, 2f])")
    with pytest.raises(relay.RelayError, match="already an operator called add"):
        relay.register_op("add")(lambda data: data)
