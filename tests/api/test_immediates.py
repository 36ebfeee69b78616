"""Boxed numbers and dtypes."""

import pickle

import numpy as np
import pytest

import relay


def test_boxed_numbers_become_plain_in_a_program():
    three = relay.IntImm("int64", 3)
    assert (
        (three.value, three.dtype)
        == (3, "int64")
        == (lambda back: (back, back.dtype))(pickle.loads(pickle.dumps(three)))
    )
    x = relay.var("x", shape=relay.convert([three, relay.Any()]))
    assert [isinstance(dim, relay.IntImm) for dim in x.type_annotation.shape] == [True, False]
    function = relay.Function([x], x).with_attr("Size", three).with_attr("Scale", relay.tir.const(0.5))
    assert [type(value) for value in function.attrs.values()] == [int, float]
    assert function.without_attr("Scale").attrs == relay.make_node("DictAttrs", Size=3)
    with pytest.raises(relay.RelayError, match=r"cannot be 0\.5"):
        relay.IntImm("int32", 0.5)


@pytest.mark.parametrize(
    ("given", "facts"),
    [(np.float16, ("float16", 16, 1, 2)), ("int8x4", ("int8x4", 8, 4, 4)), ("uint1", ("bool", 1, 1, 1))],
)
def test_data_type(given, facts):
    dtype = relay.DataType(given)
    assert (dtype, dtype.bits, dtype.lanes, dtype.itemsize()) == facts
    assert type(relay.TensorType((7, 11, 13), dtype).dtype) is str
