"""Shapes, control flow, functions and the options of an import, against ONNX Runtime."""

import numpy as np
import pytest
from onnx_checks import assert_agrees, floats, model_of, operators, results

import relay
from relay.ir.traversal import post_order

HEADS = """(float[batch, length, 8] x, float[batch, 1, 1, length] mask) => (float[batch, length, 8] y)
    <int64[2] heads = {2, -1}, int64[1] width = {8}> {
    rows = Shape <end = 2> (x)
    apart = Concat <axis = 0> (rows, heads)
    split = Reshape (x, apart)
    queries = Transpose <perm = [0, 2, 1, 3]> (split)
    keys = Transpose <perm = [0, 2, 3, 1]> (split)
    scores = MatMul (queries, keys)
    masked = Add (scores, mask)
    shares = Softmax (masked)
    mixed = MatMul (shares, queries)
    back = Transpose <perm = [0, 2, 1, 3]> (mixed)
    sizes = Shape <end = 2> (back)
    together = Concat <axis = 0> (sizes, width)
    y = Reshape (back, together)
}"""


def test_one_import_serves_any_batch_and_length():
    runs = [[floats(rows, length, 8), floats(masks, 1, 1, length)] for rows, masks, length in [(2, 2, 5), (1, 3, 1)]]
    module = assert_agrees(model_of(HEADS), *runs)
    assert str(module["main"].ret_type) == "Tensor[(?, ?, 8), float32]"
    assert "dyn.reshape" not in operators(module)


@pytest.mark.filterwarnings("error")
def test_fixed_shapes_fold_away_and_lower():
    inputs = [floats(2, 5, 8), floats(2, 1, 1, 5)]
    module = assert_agrees(model_of(HEADS), inputs, shape={"x": (2, 5, 8), "mask": (2, 1, 1, 5)})
    assert set(operators(module)) == {"reshape", "transpose", "nn.batch_matmul", "add", "nn.softmax"}
    np.testing.assert_allclose(results(module, *inputs, target="cuda-sim"), results(module, *inputs), atol=1e-5)


def test_sizes_of_one_name_may_differ():
    model = model_of("(float[n, n] x) => (int64[2] y) { y = Shape (x) }")
    assert_agrees(model, [floats(2, 3)])


@pytest.mark.parametrize(
    "node",
    [
        'Conv <auto_pad = "SAME_LOWER", strides = [2, 3]> (x, w)',
        'ConvTranspose <auto_pad = "SAME_UPPER", strides = [2, 2]> (x, w)',
        "MaxPool <kernel_shape = [2, 2], strides = [2, 2], pads = [1, 1, 1, 1], ceil_mode = 1> (x)",
        'AveragePool <kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER"> (x)',
        "AveragePool <kernel_shape = [3, 3], strides = [2, 2], ceil_mode = 1, count_include_pad = 1> (x)",
        'Resize <mode = "linear"> (x, "", scales)',
        'Resize <mode = "cubic", coordinate_transformation_mode = "align_corners"> (x, "", scales)',
        'Resize <nearest_mode = "ceil"> (x, "", scales)',
        'Pad <mode = "edge"> (x, pads)',
        'Pad <mode = "wrap"> (x, pads)',
        "Slice (x, starts, ends, axes, steps)",
        "LayerNormalization <axis = 2> (x, x)",
    ],
)
@pytest.mark.parametrize("shape", [None, {"x": (1, 2, 7, 6)}], ids=["unknown", "fixed"])
def test_windows_follow_the_size_of_the_image(node, shape):
    stored = {"w": floats(2, 2, 3, 3), "scales": np.float32([1, 1, 1.5, 0.75]), "pads": [0, 0, 1, 2, 0, 0, 2, 1]}
    stored |= {"starts": [-1, 1], "ends": [-(2**63), 2**63 - 1], "axes": [2, -1], "steps": [-2, 3]}
    model = model_of(f"(float[n, 2, h, v] x) => (float[a, b, c, d] y) {{ y = {node} }}", **stored)
    module = assert_agrees(model, [floats(1, 2, 7, 6)], *([] if shape else [[floats(2, 2, 4, 9)]]), shape=shape)
    assert not shape or not any("dyn." in name or name == "shape_of" for name in operators(module))


def test_if_with_branches_of_two_sizes():
    model = model_of("""(bool c, float[3] x) => (float[n] y) {
        y = If (c) <then_branch = a () => (float[n] twice) { twice = Concat <axis = 0> (x, x) },
                    else_branch = b () => (float[n] once) { once = Neg (x) }>
    }""")
    assert_agrees(model, [True, floats(3)], [False, floats(3)])


def test_a_squeeze_that_depends_on_a_size():
    model = model_of("""(float[n, m] x) => (float y) <int64[1] one = {1}> {
        width = Shape <start = 1> (x)
        is_one = Equal (width, one)
        kept = If (is_one) <then_branch = a () => (float[n] less) { less = Squeeze (x, one) },
                            else_branch = b () => (float[n, m] same) { same = Identity (x) }>
        shares = Softmax (kept)
        y = ReduceMax <keepdims = 0> (shares)
    }""")
    assert_agrees(model, [floats(3, 1)], [floats(3, 2)])


@pytest.mark.parametrize("stored", [{}, {"count": 3}, {"count": 5000}], ids=["given", "short", "long"])
def test_loop_with_a_condition_a_growing_state_and_rows(stored):
    text = """(COUNT float[2] x) => (float[n] last, float[m, 2] rows) <bool yes = {1}, int64 most = {6}> {
        last, rows = Loop (count, yes, x) <body = b (int64 i, bool on, float[k] old)
            => (bool goes_on, float[l] new, float[2] row) {
            goes_on = Less (i, most)
            step = Cast <to = 1> (i)
            row = Mul (x, step)
            new = Concat <axis = 0> (old, row)
        }>
    }"""
    runs = [[floats(2)]] if stored else [[np.int64(count), floats(2)] for count in (0, 2, 100)]
    assert_agrees(model_of(text.replace("COUNT", "" if stored else "int64 count,"), **stored), *runs)


def test_scan_backwards_along_an_unknown_axis():
    model = model_of("""(float[2] first, float[2, n] x) => (float[2] last, float[2, n] sums) {
        last, sums = Scan (first, x) <num_scan_inputs = 1, scan_input_axes = [1], scan_input_directions = [1],
            scan_output_axes = [1], body = b (float[2] old, float[2] column) => (float[2] new, float[2] row) {
            new = Add (old, column)
            row = Tanh (new)
        }>
    }""")
    assert_agrees(model, [floats(2), floats(2, 1)], [floats(2), floats(2, 6)])


@pytest.mark.parametrize("layer, gates", [("RNN", 1), ("GRU", 3), ("GRU linear_before_reset = 1,", 3), ("LSTM", 4)])
@pytest.mark.parametrize("shape", [None, {"x": (5, 3, 4)}], ids=["loop", "written out"])
def test_recurrent_layers_in_both_directions_with_lengths(layer, gates, shape):
    name, _, more = layer.partition(" ")
    text = f"""(float[t, n, 4] x, int32[n] lengths) => (float[t, 2, n, 3] y, float[2, n, 3] last) {{
        y, last = {name} <{more} hidden_size = 3, direction = "bidirectional"> (x, w, r, b, lengths)
    }}"""
    model = model_of(text, w=floats(2, 3 * gates, 4), r=floats(2, 3 * gates, 3), b=floats(2, 6 * gates))
    assert_agrees(model, [floats(5, 3, 4), np.int32([5, 1, 3])], shape=shape)


def test_sequences_of_known_length():
    model = model_of("""(float[3, n] x, int64 i) => (float[m, n] y, float[n] one) <int64 zero = {0}> {
        rows = SplitToSequence <keepdims = 0> (x)
        one = SequenceAt (rows, i)
        fewer = SequenceErase (rows, zero)
        more = SequenceInsert (fewer, one)
        mapped = SequenceMap (more) <body = b (float[n] row) => (float[n] new) { new = Abs (row) }>
        y = ConcatFromSequence <axis = 0, new_axis = 1> (mapped)
    }""")
    assert_agrees(model, [floats(3, 4), np.int64(-2)])


def test_own_functions_are_expanded_and_name_their_layers():
    model = model_of("""(float[4] x) => (float[4] y) { [block] y = own.Twice <slope = 0.25> (x) }
        <domain: "own", opset_import: ["" : 21, "own" : 1]>
        Twice <slope> (a) => (c) { [first] b = own.Once <slope: float = @slope> (a) [last] c = Selu (b) }
        <domain: "own", opset_import: ["" : 21]>
        Once <slope> (a) => (b) { [leak] b = LeakyRelu <alpha: float = @slope> (a) }""")
    calls = post_order(assert_agrees(model, [floats(4)])["main"].body)
    layers = [call.span.source_name.name for call in calls if isinstance(call, relay.Call)]
    assert layers[0] == "block/first/leak" and set(layers[1:]) == {"block/last"}


def test_relays_own_operators_are_kept():
    text = """(float[1, 2, 4, 4] x) => (float[1, 2, 2, 2] y) {
        c = Conv (x, w, b)
        n = BatchNormalization (c, b, b, b, v)
        l = LayerNormalization (n, b, b)
        y = Softmax (l)
    }"""
    model = model_of(text, w=floats(2, 2, 3, 3), b=floats(2), v=np.float32([1, 2]))
    kept = ["nn.conv2d", "nn.bias_add", "nn.batch_norm", "nn.layer_norm", "nn.softmax"]
    assert list(operators(assert_agrees(model, [floats(1, 2, 4, 4)]))) == kept


def test_weights_become_parameters_and_sizes_stay_constants():
    text = "(float[n, 6] x) => (float[n, 2, 2] y) { p = MatMul (x, w) y = Reshape (p, shape) }"
    model = model_of(text, w=floats(6, 4), shape=[0, 2, 2])
    module = assert_agrees(model, [floats(3, 6)], freeze_params=False)
    assert [param.name_hint for param in module["main"].params] == ["x", "w"]
    assert relay.frontend.from_onnx(model)[1] == {}


def test_the_opset_decides_the_meaning():
    old, x = model_of("(float[2, 3, 4] x) => (float[2, 3, 4] y) { y = Softmax <axis = 1> (x) }", 11), floats(2, 3, 4)
    assert np.allclose(results(assert_agrees(old, [x]), x)[0].sum((1, 2)), 1)
    assert np.allclose(results(relay.frontend.from_onnx(old, opset=13)[0], x)[0].sum(1), 1)


def test_dtype_replaces_that_of_an_input():
    model = model_of("(float[2] x) => (float[2] y) { y = Neg (x) }")
    assert relay.frontend.from_onnx(model, dtype={"x": "int8"})[0]["main"].ret_type.dtype == "int8"


def test_a_deep_chain_in_any_order():
    nodes = " ".join(f"x{n + 1} = Neg (x{n})" for n in reversed(range(3001)))
    module, _ = relay.frontend.from_onnx(model_of(f"(float x0) => (float x3001) {{ {nodes} }}"))
    assert results(module, 2.0) == (-2,)


def test_random_numbers_have_their_distribution():
    text = "() => (float[20000] a, float[20000] b) { a = RandomNormal <S, mean = 1.0> () b = RandomUniform <S> () }"
    normal, uniform = results(relay.frontend.from_onnx(model_of(text.replace("S", "shape = [20000]")))[0])
    moments = [normal.mean(), normal.std(), uniform.mean(), uniform.var(), np.corrcoef(normal, uniform)[0, 1]]
    np.testing.assert_allclose(moments, [1, 1, 1 / 2, 1 / 12, 0], atol=0.03)
