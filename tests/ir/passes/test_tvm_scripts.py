"""ToMixedPrecision and DynamicToStatic, as a script for TVM uses them."""

import numpy as np
import pytest

import relay
from relay.transform import DynamicToStatic, InferType, ToMixedPrecision


def run(mod, *args):
    return relay.create_executor("graph", mod=mod, device=relay.cpu(), target="llvm").evaluate()(*args).numpy()


def random(*shape):
    return np.random.default_rng(shape).uniform(-1, 1, shape).astype("float32")


def test_dense_then_where_in_mixed_precision():
    data = relay.var("data", shape=[4, 12])
    weight = relay.var("weight", shape=[12, 12])
    product = relay.nn.dense(data, weight, units=12)
    mod = InferType()(relay.IRModule.from_expr(relay.where(data, product, product)))

    mixed = ToMixedPrecision("float16")(mod)

    half = relay.cast(data, "float16")
    product = relay.nn.dense(half, relay.cast(weight, "float16"), units=12, out_dtype="float16")
    expected = InferType()(relay.IRModule.from_expr(relay.where(half, product, product)))
    assert relay.structural_equal(mixed, expected)
    assert not relay.structural_equal(mixed, mod)
    result = run(mixed, random(4, 12), random(12, 12))
    assert result.dtype == "float16"
    np.testing.assert_allclose(result, random(4, 12) @ random(12, 12).T, atol=1e-2)


def made_static(expr, name, shape):
    """The module of `expr`, once its call of `dyn.NAME` has become one of NAME with this shape."""
    assert expr.op == relay.op.get(f"dyn.{name}")
    with relay.transform.PassContext(opt_level=3):
        mod = relay.transform.Sequential([InferType(), DynamicToStatic()])(relay.IRModule.from_expr(expr))
    assert mod["main"].body.op == relay.op.get(name)
    assert mod["main"].ret_type.shape == shape
    return mod


@pytest.mark.parametrize("widths", [((1, 2), (0, 3)), ((0, 0), (2, 2))])
def test_pad_becomes_static(widths):
    x = relay.var("x", relay.TensorType((3, 4), "float32"))
    expected = np.pad(random(3, 4), widths, constant_values=7)
    mod = made_static(relay.nn.pad(x, relay.abs(relay.const(np.array(widths))), 7.0), "nn.pad", expected.shape)
    np.testing.assert_array_equal(run(mod, random(3, 4)), expected)


def test_reshape_becomes_static():
    x, like = relay.var("x", shape=(2, 3, 4)), relay.var("like", shape=(6, 4))
    mod = made_static(relay.reshape(x, relay.shape_of(like)), "reshape", (6, 4))
    np.testing.assert_array_equal(run(mod, random(2, 3, 4), random(6, 4)), random(2, 3, 4).reshape(6, 4))


def test_resize_becomes_static():
    x = relay.var("x", shape=(1, 2, 3, 3))
    size = relay.const([3, 3]) * relay.const(2)
    resized = relay.image.resize2d(x, size, method="nearest_neighbor", coordinate_transformation_mode="asymmetric")
    mod = made_static(resized, "image.resize2d", (1, 2, 6, 6))
    np.testing.assert_array_equal(run(mod, random(1, 2, 3, 3)), random(1, 2, 3, 3).repeat(2, 2).repeat(2, 3))


def test_one_hot_becomes_static():
    indices = relay.var("indices", shape=(3,), dtype="int32")
    depth = relay.const(2) + relay.const(2)
    mod = made_static(
        relay.one_hot(indices, relay.const(1.0), relay.const(0.0), depth, -1, "float32"), "one_hot", (3, 4)
    )
    np.testing.assert_array_equal(run(mod, np.array([2, 0, 3], "int32")), np.eye(4)[[2, 0, 3]])


def test_full_becomes_static():
    value, like = relay.var("value", shape=(), dtype="int32"), relay.var("like", shape=(2, 5))
    mod = made_static(relay.full(value, relay.shape_of(like), "int32"), "full", (2, 5))
    np.testing.assert_array_equal(run(mod, np.int32(4), random(2, 5)), np.full((2, 5), 4))
