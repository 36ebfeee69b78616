"""Attributes of calls and operators, and `relay.op`'s helpers."""

import pytest
from support import check

import relay
from relay.op import padding
from relay.testing.temp_op_attr import TempOpAttr


def test_attribute_getters():
    attrs = relay.nn.conv2d(relay.var("x"), relay.var("w"), strides=2, groups=4).attrs
    assert attrs.get_int_tuple("strides") == (2, 2) and isinstance(attrs.get_str("strides"), relay.Array)
    assert (attrs.get_int("groups"), attrs.get_int("channels"), attrs.get_str("data_layout")) == (4, None, "NCHW")


def test_padding_helpers():
    assert (padding.get_pad_tuple1d(2), padding.get_pad_tuple2d([1, 2])) == ((2, 2), (1, 2, 1, 2))
    assert padding.get_pad_tuple3d(range(6)) == (0, 1, 2, 3, 4, 5)
    with pytest.raises(relay.RelayError, match="2 or 4 sizes, not 3"):
        padding.get_pad_tuple2d((1, 2, 3))


def test_a_temporary_attribute_is_put_back_after_an_error():
    op = relay.op.get("exp")
    with TempOpAttr("exp", "Note", 0):
        with pytest.raises(KeyError), TempOpAttr("exp", "Note", 1):
            raise KeyError(op.get_attr("Note"))
        assert op.get_attr("Note") == 0
    assert not op.has_attr("Note")


def test_a_rule_for_a_quantized_operator():
    mod = check("def @main(%x: int8) { qnn.dequantize(%x, 1f, 0) }")
    with TempOpAttr("qnn.dequantize", "FTVMQnnLegalize", print):
        relay.qnn.op.register_qnn_legalize("qnn.dequantize", lambda attrs, args, types: args[0].astype("float32"))
        assert relay.qnn.transform.Legalize()(mod)["main"].body.op.name == "cast"
