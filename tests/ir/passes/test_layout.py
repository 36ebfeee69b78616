"""ConvertLayout on small programs. Random networks are in test_networks.py."""

import pytest
from pass_checks import assert_rewrites, assert_same_results, function, operators

import relay
from relay import transform

IMAGE = "%x: Tensor[(1, 4, 5, 6), float32], %w: Tensor[(4, 4, 1, 1), float32]"
TO_NHWC = transform.ConvertLayout({"nn.conv2d": ["NHWC", "default"]})
CONVERTED = """nn.conv2d(
    layout_transform(%x, src_layout="NCHW", dst_layout="NHWC"),
    layout_transform(%w, src_layout="OIHW", dst_layout="HWIO"), data_layout="NHWC", kernel_layout="HWIO")"""


def back(text):
    return f'layout_transform({text}, src_layout="NHWC", dst_layout="NCHW")'


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("nn.relu(%0) * 2f", back("nn.relu(%0) * 2f")),
        ("nn.softmax(%0, axis=1)", back("nn.softmax(%0, axis=3)")),
        ("nn.global_avg_pool2d(%0)", back('nn.global_avg_pool2d(%0, layout="NHWC")')),
        ("concatenate((%0, %0), axis=-1)", back("concatenate((%0, %0), axis=2)")),
        ("sum(%0, axis=[2, 3], keepdims=True)", back("sum(%0, axis=[1, 2], keepdims=True)")),
        ("transpose(%0, axes=[1, 0, 3, 2])", "transpose(%0, axes=[3, 0, 2, 1])"),
        ("nn.batch_flatten(%0)", f"nn.batch_flatten({back('%0')})"),
        ("argmax(%0, axis=[1, 2])", f"argmax({back('%0')}, axis=[1, 2])"),
    ],
)
def test_operators_follow_a_convolution_where_they_can(before, after):
    assert_rewrites(TO_NHWC, IMAGE, f"%0 = nn.conv2d(%x, %w); {before}", f"%0 = {CONVERTED}; {after}")


@pytest.mark.parametrize(("block", "name"), [(2, "nn.contrib_conv2d_NCHWc"), (3, "nn.conv2d")])
def test_blocks_are_used_if_the_channels_fill_them(block, name):
    module = function(IMAGE, "nn.conv2d(%x, %w)")
    result = transform.ConvertLayout({"nn.conv2d": [f"NCHW{block}c", f"OIHW{block}i{block}o"]})(module)
    assert name in operators(result["main"])
    assert_same_results(module, result)


def test_layers_can_be_skipped():
    with transform.LayoutConfig(skip_layers=[0]):
        outer = TO_NHWC(function(IMAGE, "nn.conv2d(nn.conv2d(%x, %w), %w)"))["main"].body.args[0]
    assert (outer.args[0].args[0].attrs.data_layout, outer.attrs.data_layout) == ("NCHW", "NHWC")


@pytest.mark.parametrize(
    ("layouts", "message"),
    [
        ({"nn.conv2": ["NHWC"]}, "did you mean nn.conv2d"),
        ({"nn.conv2d": "NHWC"}, "must be a list"),
        ({"nn.conv2d": ["NHWC"]}, "test.relay:1:.*needs two layouts"),
        ({"nn.conv2d": ["NHW", "OIHW"]}, "test.relay:1:.*different axes"),
        ({"nn.conv2d": ["CHWN", "default"]}, "no default kernel layout"),
    ],
)
def test_bad_layouts_are_refused(layouts, message):
    with pytest.raises(relay.RelayError, match=message):
        transform.ConvertLayout(layouts)(function(IMAGE, "nn.conv2d(%x, %w)"))
