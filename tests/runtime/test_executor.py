"""Running programs from Python."""

import numpy as np
import pytest
from support import evaluate

import relay


def test_binds_take_arrays():
    x = relay.var("x", shape=(2,), dtype="float64")
    assert relay.create_executor().evaluate(x + x, binds={x: np.array([1.0, 2.0])}).tolist() == [2, 4]


def test_an_expression_cannot_call_a_main_that_is_not_there():
    with pytest.raises(relay.RelayTypeError, match="unknown function @main"):
        evaluate(relay.GlobalVar("main")())


def test_params_are_given_once_and_results_are_the_callers():
    mod = relay.parse("def @main(%x: Tensor[(2), int32], %w: Tensor[(2), int32]) { (%x * %w, %x, %w + %w) }")
    function = relay.create_executor(mod=mod, params={"w": np.int32([2, 3]), "other": 0}).evaluate()
    x = np.int32([1, 2])
    for result in function(x):
        result[...] = 0
    assert [each.asnumpy().tolist() for each in function(x=x)] == [[2, 6], [1, 2], [4, 6]]
