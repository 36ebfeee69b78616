"""One constructor builds calls, from what is declared with each operator and from nothing in its name."""

import numpy as np
import pytest
from support import check, run

import relay
from relay.interp.kernel import kernel
from relay.interp.operation import evaluate_constant
from relay.ir.analysis.cost import function_macs
from relay.ir.build import call
from relay.ir.composite import composite
from relay.ir.declaration import Precision
from relay.ir.op import operator

X, W = relay.var("x", shape=(1, 2, 4, 4)), relay.var("w", shape=(3, 2, 1, 1))
SIZES = relay.var("sizes", shape=(2,), dtype="int64")


@pytest.mark.parametrize(
    ("builder", "name", "inputs", "attrs"),
    [
        (relay.nn.conv2d, "nn.conv2d", (X, W), {"padding": (1, 1)}),
        (relay.nn.conv2d, "nn.conv2d", (X, W), {}),
        (relay.nn.max_pool2d, "nn.max_pool2d", (X,), {"pool_size": 2, "strides": 2, "padding": 1}),
        (relay.sum, "sum", (X,), {"axis": 1}),
        (relay.reshape, "reshape", (X,), {"newshape": SIZES}),
    ],
)
def test_builders_and_call_agree_but_for_the_type(builder, name, inputs, attrs):
    untyped, typed = builder(*inputs, **attrs), call(name, *inputs, **attrs)
    assert relay.structural_equal(untyped, typed) and untyped.known_type is None
    assert relay.transform.InferTypeLocal(untyped) == typed.checked_type


@pytest.mark.parametrize("name", ["declared.blur2d", "declared.conv3d_grad"])
def test_a_name_decides_nothing(name):
    @relay.register_op(name, kernel=lambda data, **_: data)
    def same(data: relay.TensorType, *, padding: tuple[int, ...] = (), data_layout: str = "NCHW"):
        return data

    assert same(X, padding=(1, 2)).attrs.padding == (1, 2) and same(X, padding=(1,)).attrs.padding == (1,)
    assert function_macs(relay.transform.InferType()(relay.IRModule.from_expr(same(X))), "main") == 0


def test_declared_facts_reach_the_builder_the_cost_and_mixed_precision():
    @operator("declared.window", spatial_rank=2, macs=lambda result, data, **_: 7, precision=Precision.ALWAYS)
    def window(data: relay.TensorType, *, padding: tuple[int, ...] = (0, 0)):
        return data

    assert call("declared.window", X, padding=1).attrs.padding == (1, 1, 1, 1)
    module = check("fn (%x: Tensor[(2), float32]) { declared.window(%x) }")
    assert function_macs(module, "main") == 7
    assert relay.transform.ToMixedPrecision()(module)["main"].ret_type.dtype == "float16"


def test_a_user_may_define_their_operator_again_but_no_built_in_one():
    for factor in 2, 3:
        relay.register_op("declared.scaled", kernel=lambda data, by=factor: data * by)(lambda data: data)
        assert run("declared.scaled(1f)") == factor
    relay.register_op("declared.scaled")(lambda data: data)
    with pytest.raises(relay.RelayError, match="without a kernel"):
        run("declared.scaled(1f)")
    for register in relay.register_op("exp"), kernel("exp"), composite("nn.batch_norm"):
        with pytest.raises(relay.RelayError, match="there is already"):
            register(lambda data: np.sin(data))


def test_an_operator_that_is_declared_again_keeps_nothing_of_its_old_meaning():
    def declare(**meanings):
        relay.register_op("declared.again", **meanings)(lambda data: data)

    declare(kernel=lambda data: data * 2, gradient=lambda call, grad: [grad + grad])
    relay.register_op_attr("declared.again", "FTVMLegalize", lambda attrs, inputs, types: inputs[0] + inputs[0])
    declare(kernel=lambda data: data * 5)
    module = relay.parse("fn (%x: float32) { declared.again(%x) }")
    assert relay.create_executor(mod=relay.transform.Legalize()(module)).evaluate()(1.0) == 5
    with pytest.raises(relay.RelayError, match="no gradient rule"):
        relay.transform.gradient(module["main"])


def test_a_composite_that_is_defined_again_runs_and_is_differentiated_anew():
    for factor in 2, 3:
        operator("declared.composed")(lambda data: data)
        composite("declared.composed")(lambda data, by=factor: data * by)
        function = relay.parse_expr("fn (%x: float32) { declared.composed(%x) }")
        assert relay.create_executor().evaluate(relay.transform.gradient(function))(1.0) == (factor, (factor,))
        assert evaluate_constant(call("declared.composed", relay.const(1.0))) == factor


def test_a_name_that_is_left_out_says_what_to_use():
    with pytest.raises(AttributeError, match="ConvertLayout"):
        relay.transform.AlterOpLayout  # noqa: B018
    with pytest.raises(AttributeError, match="from_tflite"):
        relay.frontend.from_keras  # noqa: B018
    assert not hasattr(relay, "prase")
