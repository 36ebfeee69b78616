"""Forms and corners of operators that ONNX's own tests leave out."""

import itertools

import numpy as np
import pytest
import torch
from onnx_checks import assert_agrees, floats, model_of, operators, results
from support import assert_close

import relay

F = np.float32


def imported_results(text, opset, *inputs, **stored):
    return results(relay.frontend.from_onnx(model_of(text, opset, **stored))[0], *inputs)


@pytest.mark.parametrize("opset", [7, 9, 13])
def test_old_batch_norm_is_in_training_if_it_has_more_results(opset):
    text = """(float[2, 1] x) => (float[2, 1] y, float[1] m2, float[1] v2, float[1] m3) {
        y, m2, v2, m3, v3 = BatchNormalization <epsilon = 0.0, momentum = 0.75> (x, s, b, m, v)
    }"""
    stored = {"s": F([1]), "b": F([0]), "m": F([6]), "v": F([5])}
    assert_close(imported_results(text, opset, F([[1], [3]]), **stored), (F([[-1], [1]]), F([5]), F([4]), F([2])))
    with pytest.raises(relay.RelayError, match="'v3' is not supported"):
        imported_results(text.replace("float[1] m3", "float[1] v3"), opset, **stored)


@pytest.mark.parametrize(
    ("opset", "attributes", "shape", "vector"),
    [(15, "", "n", [1]), (9, "", "n", [1]), (7, "<spatial = 0>", "n, 3, 2", [3, 2]), (8, "<spatial = 0>", "n, 3", [3])],
)
def test_batch_norm_of_a_vector_and_of_each_element(opset, attributes, shape, vector):
    text = f"(float[{shape}] x) => (float[{shape}] y) {{ y = BatchNormalization {attributes} (x, s, b, m, v) }}"
    first = floats(*vector)
    model = model_of(text, opset, s=first, b=first + 1, m=first * 2, v=abs(first))
    assert_agrees(model, [floats(*map(int, shape.replace("n", "4").split(",")))])


@pytest.mark.parametrize("mode", ["nearest", "linear", "cubic"])
@pytest.mark.parametrize("scale", [0.3, 0.6, 1.7])
def test_crop_and_resize_spreads_the_whole_new_length_over_the_region(mode, scale):
    text = f"""(float[1, 1, 1, n] x) => (float[1, 1, 1, ?] y) {{
        y = Resize <mode = "{mode}", coordinate_transformation_mode = "tf_crop_and_resize"> (x, roi, scales)
    }}"""
    model = model_of(text, 13, roi=F([0, 0, 0, 0.21, 1, 1, 1, 0.83]), scales=F([1, 1, 1, scale]))
    assert_agrees(model, [floats(1, 1, 1, 4)], [floats(1, 1, 1, 9)])


def test_a_region_that_ends_at_the_edge_reads_the_edge():
    text = """(float[4] x, float[2] roi) => (float[6] y) {
        y = Resize <mode = "linear", coordinate_transformation_mode = "tf_crop_and_resize"> (x, roi, , sizes)
    }"""
    module, _ = relay.frontend.from_onnx(model_of(text, sizes=[6]))
    assert {results(module, [1, 2, 3, 4], F([start, 1]))[0][-1] for start in np.linspace(-0.5, 0.9, 30)} == {4}


@pytest.mark.parametrize("scales", [[2, 0.5], [0.6, 1.7], [0.6, 0.7], [1.5, 2]])
def test_resize_10_rounds_each_axis_by_its_own_direction(scales):
    text, x, scales = (
        "(float[1, 1, h, w] x) => (float[1, 1, ?, ?] y) { y = Resize (x, s) }",
        floats(1, 1, 5, 7),
        F([1, 1, *scales]),
    )
    assert_agrees(model_of(text, 10, s=scales), [x])
    assert_agrees(model_of(text.replace(" x) =>", " x, float[4] s) =>"), 10), [x, scales])


@pytest.mark.parametrize("size", ["3", "n"])
def test_a_backward_slice_from_before_the_axis_starts_at_its_first_element(size):
    bounds = [[[each] for each in case] for case in itertools.product([-(2**63), -9, -4, -2, 5], [-9, -3], [-1, -2, 1])]
    inputs, node = f"float[{size}] x", "=> (float[?] y) { y = Slice (x, s, e, a, d) }"
    model = model_of(f"({inputs}, int64[1] s, int64[1] e, int64[1] d) {node}", a=[0])
    assert_agrees(model, *([floats(3), *each] for each in bounds))
    for start, end, step in bounds:
        assert_agrees(model_of(f"({inputs}) {node}", s=start, e=end, a=[0], d=step), [floats(3)])


def test_a_flip_of_an_unknown_size_stays_a_static_slice():
    model = model_of("(float[n] x) => (float[?] y) { y = Slice (x, s, e, a, s) }", s=[-1], e=[-(2**63)], a=[0])
    assert set(operators(assert_agrees(model, [floats(3)], [floats(0)]))) == {"strided_slice"}


def test_celu_with_a_negative_alpha():
    assert_agrees(model_of("(float[4] x) => (float[4] y) { y = Celu <alpha = -0.7> (x) }"), [F([-2, -0.1, 0, 3])])


@pytest.mark.parametrize(("name", "function"), [("Log1p", np.log1p), ("Expm1", np.expm1)])
def test_log1p_and_expm1_keep_their_digits(name, function):
    x = F([-1, -0.6, -0.4, -1e-4, -1e-20, 0, 1e-8, 1e-7, 0.49, 0.51, 80, np.inf])
    (found,) = imported_results(f"(float[n] x) => (float[n] y) {{ y = {name} (x) }}", 29, x)
    with np.errstate(divide="ignore"):
        np.testing.assert_allclose(found, function(x.astype("float64")), rtol=5e-7)


@pytest.mark.parametrize(
    ("opset", "node"),
    [
        (13, "y = MeanVarianceNormalization <axes = [1, 2]> (x)"),
        (17, "y, mean, inverse = LayerNormalization <axis = 1, epsilon = 0.0> (x, one) z = Add (mean, inverse)"),
        (18, "y = GroupNormalization <num_groups = 1, epsilon = 0.0> (x, one, zero)"),
    ],
)
def test_norms_of_data_with_a_large_mean(opset, node):
    x, outputs = floats(2, 4, 3) + 1000, "float[?, ?, ?] y" + ", float[?, ?, ?] z" * ("z =" in node)
    found = imported_results(f"(float[2, 4, 3] x) => ({outputs}) {{ {node} }}", opset, x, one=F([1]), zero=F([0]))
    np.testing.assert_allclose(found[0], torch.layer_norm(torch.tensor(x).double(), (4, 3), eps=0), atol=1e-3)


def test_the_maximum_of_a_region_with_few_samples_can_be_negative():
    text = """(float[1, 1, 8, 8] x, float[2, 4] rois) => (float[2, 1, 1, 1] y) {
        y = RoiAlign <mode = "max"> (x, rois, batches)
    }"""
    inputs = [-1 - abs(floats(1, 1, 8, 8)), F([[1.3, 1.2, 2.1, 2.1], [1.2, 1.1, 6.3, 6.4]])]
    assert_agrees(model_of(text, batches=[0, 0]), inputs)
