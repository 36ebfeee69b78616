"""Operators of the user's own."""

from itertools import count

import numpy as np
import pytest
from support import run

import relay
from relay.testing import check_grad

TARGETS = ["cpu", "cuda-sim"]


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


@pytest.mark.parametrize("target", TARGETS)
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


@pytest.mark.parametrize(
    ("dtype", "result", "is_exact"),
    [
        ("float32", np.float64([0.5, np.nan, -np.inf]), True),
        ("int8", [1.0, -128.0, 127.0], True),
        ("bool", [1, 0, 1], True),
        ("float32", np.float64([0, 0.1, 0]), False),
        ("float32", [0, 2**24 + 1, 0], False),
        ("float16", np.float32([0, 1e6, 0]), False),
        ("int32", [0, 0.5, 0], False),
        ("int32", [0, np.nan, 0], False),
        ("int8", [0, 300, 0], False),
        ("uint64", [0, -1, 0], False),
        ("bool", [0, 2, 0], False),
    ],
)
def test_the_result_of_a_kernel_has_its_dtype_or_converts_exactly(dtype, result, is_exact):
    relay.register_op("tests.fixed", kernel=lambda data: result)(lambda data: relay.TensorType((3,), dtype))
    if is_exact:
        np.testing.assert_array_equal(run("tests.fixed(1)").numpy(), np.array(result, dtype), strict=True)
    else:
        with pytest.raises(relay.RelayRuntimeError, match=f"not {dtype}, and .* does not convert exactly"):
            run("tests.fixed(1)")


@pytest.mark.parametrize("target", TARGETS)
def test_a_kernel_runs_each_time_whatever_its_inputs(target):
    calls = count(1)
    relay.register_op("tests.count", kernel=lambda data: data * next(calls))(lambda data: data)
    text = """def @main(%w: Tensor[(2000), int32]) {
      (sum(tests.count(%w)), sum(tests.count(%w)), tests.count(1) + 0, arange(0, tests.count(1), 1, dtype="int32"))
    }"""
    weights = {"w": np.ones(2000, "int32")}
    function = relay.create_executor(mod=relay.parse(text), target=target, params=weights).evaluate()
    for first in 1, 5, 9:
        a, b, c, steps = function()
        assert (a, b, c, len(steps)) == (2000 * first, 2000 * (first + 1), first + 2, first + 3)
