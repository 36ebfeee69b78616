"""Defaults of inputs, sparse initializers, and how far constants may grow."""

import numpy as np
import pytest
from onnx_checks import assert_agrees, floats, model_of, onnx, operators, results

import relay
from relay.ir.traversal import post_order

GAIN = "(float[n] x, float[n] gain) => (float[n] y) { y = Mul (x, gain) }"
LISTED = """(float[2, 2] x, float[2, 2] w, float[2] b, int64[1] flat) => (float[4] y) {
    z = Gemm (x, w, b)
    y = Reshape (z, flat)
}"""
WEIGHTS = {"w": floats(2, 2), "b": floats(2), "flat": [-1]}


def parameter_names(module):
    return [param.name_hint for param in module["main"].params]


def stored_bytes(module):
    return sum(len(node.raw) for node in post_order(module["main"]) if isinstance(node, relay.Constant))


@pytest.mark.parametrize("freeze_params", [True, False])
def test_an_input_with_a_default_takes_a_given_value_of_any_stated_shape(freeze_params):
    module, params = relay.frontend.from_onnx(model_of(GAIN, gain=np.float32([2, 3])), freeze_params=freeze_params)
    run = relay.create_executor(mod=module, params=params).evaluate()
    assert run([1, 1]).tolist() == [2, 3]
    assert run([1, 1, 1], gain=[7, 8, 9]).tolist() == [7, 8, 9]


def test_a_default_that_does_not_fit_the_given_shape_is_dropped():
    module, params = relay.frontend.from_onnx(model_of(GAIN, gain=np.float32([2, 3])), {"x": [3], "gain": [3]})
    assert (str(module["main"].ret_type), params) == ("Tensor[(3), float32]", {})


def test_a_scalar_default_is_an_input_too():
    model = model_of("(float[2] x, float top) => (float[2] y) { y = Clip (x, , top) }", top=np.float32(1))
    module, params = relay.frontend.from_onnx(model)
    assert [results(module, [0, 5], **given)[0].tolist() for given in (params, {"top": 3})] == [[0, 1], [0, 3]]


def test_a_default_that_relay_must_know_is_a_constant_and_cannot_be_given():
    model = model_of("(float[2, 3] x, int64[1] axes) => (float[2, 1] y) { y = ReduceSum (x, axes) }", axes=[1])
    assert parameter_names(assert_agrees(model, [floats(2, 3)])) == ["x"]
    with pytest.raises(relay.RelayError, match="must know its input axes"):
        relay.frontend.from_onnx(model, inputs=["axes"])


@pytest.mark.parametrize("ir_version", [3, 8])
def test_weights_that_are_listed_as_inputs_are_constants_unless_they_are_named(ir_version):
    model = model_of(LISTED, 9, **WEIGHTS)
    model.ir_version = ir_version
    module = assert_agrees(model, [floats(2, 2)])
    assert parameter_names(module) == ["x"] and "transpose" not in operators(module)

    module, params = relay.frontend.from_onnx(model, inputs={"x", "b", "other"})
    assert (parameter_names(module), list(params)) == (["x", "b"], ["b"])
    assert results(module, np.zeros((2, 2), "float32"), [7, 8])[0].tolist() == [7, 8, 7, 8]


def sparse_model(size, places):
    model = model_of(f"(int64[3] at) => (float[3, {size}] y) {{ y = Gather (table, at) }}")
    parts = (onnx.numpy_helper.from_array(np.asarray(each), "table") for each in (np.float32([5, 6]), places))
    model.graph.sparse_initializer.append(onnx.helper.make_sparse_tensor(*parts, [size, size]))
    return model


@pytest.mark.parametrize(("size", "is_expanded"), [(200, True), (3000, False)])
def test_a_sparse_initializer_is_expanded_only_within_the_budget(size, is_expanded):
    module, _ = relay.frontend.from_onnx(sparse_model(size, [[0, 1], [2, 0]]))
    assert (stored_bytes(module) >= 4 * size**2) == is_expanded
    assert results(module, [0, 1, 2])[0][:, :2].tolist() == [[0, 5], [0, 0], [6, 0]]


@pytest.mark.parametrize("places", [[0, 4], [0, -1], [0], [[0, 0], [0, 2]]])
def test_bad_indices_of_a_sparse_initializer_are_refused(places):
    with pytest.raises(relay.RelayError, match="cannot read the tensor 'table'"):
        relay.frontend.from_onnx(sparse_model(2, places))


def test_a_constant_that_doubles_is_not_folded_far():
    text = """() => (float[?] y) { y = Loop (n, , x) <body = b (int64 i, bool k, float[?] v) => (bool o, float[?] w) {
        o = Identity (k)
        w = Concat <axis = 0> (v, v)
    }> }"""
    module, _ = relay.frontend.from_onnx(model_of(text, x=np.float32([1]), n=30))
    assert stored_bytes(module) <= 1 << 16
    assert relay.to_onnx(module).ByteSize() < 1 << 20


def test_many_folded_constants_share_the_budget(monkeypatch):
    monkeypatch.setattr(relay.limits, "folded_bytes", 1 << 18)
    nodes = " ".join(f"c{n} = ConstantOfShape <value = float[1] {{{n}}}> (size)" for n in range(100))
    total = f"y = Sum (x, {', '.join(f'c{n}' for n in range(100))})"
    model = model_of(f"(float[4096] x) => (float[4096] y) {{ {nodes} {total} }}", size=[4096])
    module = assert_agrees(model, [floats(4096)])
    assert stored_bytes(module) < 1 << 19


def test_the_weights_of_an_unrolled_body_are_read_once():
    text = """(float[1, 2] x) => (float[1, 2] y) {
        y = Loop (n, , x) <body = b (int64 i, bool k, float[1, 2] v) => (bool o, float[1, 2] w) <float[2] s = {1, 2}> {
            o = Identity (k)
            t = Constant <value = float[2] {3, 4}> ()
            u = Mul (v, s)
            w = Add (u, t)
        }>
    }"""
    assert stored_bytes(assert_agrees(model_of(text, n=10), [floats(1, 2)])) == 16
