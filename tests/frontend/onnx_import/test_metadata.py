"""The names of dimensions, and what a model says of itself."""

import json

import pytest
from onnx_checks import floats, model_of, onnx, results

import relay
from relay.ir.metadata import find_metadata

TEXT = """(float[batch, length] x, float[batch, 4] cache, float[?, x] other) => (float[batch, total] y)
    { y = Concat <axis = 1> (x, cache, other) }"""
PROPS = {"names": '{"0": "é\\\\"}\n\x1b[2J', "": ""}


@pytest.fixture
def model():
    model = model_of(TEXT)
    model.producer_name, model.model_version, model.doc_string = "maker", 2**40, "Two\nlines"
    onnx.helper.set_model_props(model, PROPS)
    return model


def shapes(module):
    return [str(param.type_annotation)[7:-10] for param in module["main"].params]


@pytest.mark.parametrize(
    ("shape", "wanted"),
    [
        ({"batch": 2}, ["(2, ?)", "(2, 4)", "(?, ?)"]),
        ({"batch": 2, "length": (0,)}, ["(2, 0)", "(2, 4)", "(?, ?)"]),
        ({"x": (2, 3)}, ["(2, 3)", "(?, 4)", "(?, ?)"]),
        ({"x": (None, 3), "batch": 2, "length": 9}, ["(2, 3)", "(2, 4)", "(?, ?)"]),
    ],
)
def test_a_dimension_is_fixed_in_every_input(model, shape, wanted):
    assert shapes(relay.frontend.from_onnx(model, shape)[0]) == wanted


@pytest.mark.parametrize(
    ("shape", "message"),
    [
        ({"batch": (1, 2)}, "'batch' takes one size"),
        ({"batch": -1}, "'batch' takes one size"),
        ({"lenght": 3}, "did you mean length"),
        ({"x": 3}, "3 is not a shape"),
    ],
)
def test_a_wrong_size_is_refused(model, shape, message):
    with pytest.raises(relay.RelayError, match=message):
        relay.frontend.from_onnx(model, shape)


def test_dimensions_of_one_name_may_differ():
    module, _ = relay.frontend.from_onnx(model_of("(float[n] a, float[n] b) => (float[n] y) { y = Add (a, b) }"))
    assert results(module, floats(1), floats(3))[0].shape == (3,)


@pytest.mark.parametrize("suffix", [".relay", ".json"])
def test_it_all_survives_conversion(model, suffix, tmp_path, command):
    source, converted = tmp_path / "model.onnx", tmp_path / f"model{suffix}"
    onnx.save(model, source)
    assert command("convert", source, "-o", converted)[0] == 0
    found = find_metadata(relay.transform.InferType()(relay.load(converted))["main"])
    assert found.dim_names == {"x": ("batch", "length"), "cache": ("batch", ""), "other": ("", "x")}
    assert (found.result_dim_names, found.result_names, found.props) == ([("batch", "total")], ["y"], PROPS)
    assert found.fields == {
        "producer_name": "maker",
        "model_version": 2**40,
        "doc_string": "Two\nlines",
        "graph.name": "graph",
    }
    assert suffix == ".json" or '\\"' not in converted.read_text()  # TVM could not read that.
    for path in source, converted:
        facts = json.loads(command("info", path, "--shape", "batch=3", "--json")[1])
        assert [each["type"][7:-10] for each in facts["inputs"]] == ["(3, ?)", "(3, 4)", "(?, ?)"]
        assert facts["dimensions"] == {"%x": [3, "length"], "%other": ["", "x"], "out0": [3, "total"]}
        report = command("info", path)[1]
        assert "(batch, length)" in report and "maker" in report and "\x1b" not in report


def test_names_that_no_longer_fit_are_dropped():
    text = 'fn (%x: Tensor[(?), int8], dim_names=[["x", "a", "b"], ["y"], 3], result_names=[[]], metadata=1) { %x }'
    assert find_metadata(relay.transform.InferType()(relay.parse(text))["main"]) == ({}, [("",)], {}, {}, [])
