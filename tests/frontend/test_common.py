"""`relay.frontend.common`."""

import numpy as np
import pytest

import relay
from relay.frontend import common


def test_what_an_importer_asks():
    x = common.new_var("x", shape=(2, relay.Any(), 3))
    y = common.get_relay_op("relu")(relay.transpose(x))
    assert common.infer_shape(y) == (3, relay.Any(), 2) == common.infer_type(y).checked_type.shape
    assert common.infer_channels(y) == 3 and common.shape_of(y, start=2).data.tolist() == [2]
    assert common.infer_value(common.shape_of(y, end=2), {"x": np.zeros((2, 5, 3), "float32")}).tolist() == [3, 5]
    assert len(common.infer_shape(relay.split(y, 3)).fields) == 3
    with pytest.raises(relay.RelayError, match="an expression is needed, not a ndarray"):
        common.infer_shape(np.ones(2))
    assert common.try_infer_value(y) == (y, False)
    assert common.try_infer_value(relay.const(2) + relay.const(3), int) == (5, True)
    assert common.infer_value_simulated(relay.ndarray_size(relay.var("z", shape=(2, 3))), {}) == 6
    folded = common.fold_constant(x * (relay.const(2.0) + relay.const(3.0)))
    assert folded.args[0] is x and folded.args[1].data == 5


def test_set_span_names_only_the_new_nodes():
    first = common.set_span(relay.exp(relay.var("x", shape=(4,))), "first")
    parts = common.set_span(relay.split(first + relay.const(1), 2), b"second")
    assert (first.span.layer, parts.astuple().args[0].span.layer, first.op.span) == ("first", "second", None)
    with pytest.raises(relay.RelayTypeError, match="layer second"):
        common.infer_type(parts[0])
