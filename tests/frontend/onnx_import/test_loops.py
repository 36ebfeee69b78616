"""The work that loops take to import and to run is counted, and must be linear."""

import numpy as np
import pytest
from onnx_checks import assert_agrees, expected, floats, model_of, operators, results

import relay
from relay.frontend.onnx_import import graphs
from relay.interp import row_buffers

ROWS = """(float[width] x, int64 n) => (float[?] y, float[?, ?] z) {
    y, z = Loop (n, , x) <body = b (int64 i, bool k, float[?] v) => (bool o, float[?] w, float[?] r) {
        o = Identity (k)
        w = Add (v, x)
        r = Neg (v)
    }>
}"""


@pytest.fixture
def converted(monkeypatch):
    """The nodes that imports convert."""
    nodes, convert = [], graphs._convert_node
    monkeypatch.setattr(graphs, "_convert_node", lambda node, *rest: nodes.append(node) or convert(node, *rest))
    return nodes


@pytest.mark.parametrize("width", ["3", "width"])
def test_rows_are_not_copied_in_each_iteration(width, monkeypatch):
    sizes, buffer = [], row_buffers._Buffer
    monkeypatch.setattr(buffer, "__init__", lambda self, size: sizes.append(size) or bytearray.__init__(self, size))
    model, inputs = model_of(ROWS.replace("width", width)), [floats(3), np.int64(300)]
    module = assert_agrees(model, inputs)
    assert 300 * 12 <= sum(sizes) < 5 * 300 * 12
    np.testing.assert_array_equal(expected(relay.to_onnx(module), *inputs)[1], expected(model, *inputs)[1])


def test_two_rows_appended_to_one_tensor_do_not_meet():
    module = relay.parse("""
    def @append(%rows: Tensor[(?), int32], %row: Tensor[(1), int32]) { concatenate((%rows, %row)) }
    def @main(%x: Tensor[(?), int32]) {
      let %stem = @append(%x, [5]);
      (@append(%stem, [6]), @append(%stem, [7]), -%stem + 1, %stem, @append(reverse(%stem, axis=0), [8]))
    }""")
    found = [each.tolist() for each in results(module, [1, 2, 3, 4])]
    assert found == [[1, 2, 3, 4, 5, 6], [1, 2, 3, 4, 5, 7], [0, -1, -2, -3, -4], [1, 2, 3, 4, 5], [5, 4, 3, 2, 1, 8]]


def test_a_row_of_another_width_is_an_error():
    text = "def @main(%rows: Tensor[(?, ?), int32], %row: Tensor[(1, ?), int32]) { concatenate((%rows, %row)) }"
    with pytest.raises(relay.RelayError, match="concatenate"):
        results(relay.parse(text), [[1, 2]], [[3]])


def test_nested_loops_whose_state_grows_do_not_multiply_the_work(converted):
    depth, inner = 10, "w0 = Concat <axis = 0> (v0, x)"
    for at in range(depth):
        signature = f"(int64 i{at}, bool k{at}, float[?] v{at}) => (bool o{at}, float[?] w{at})"
        inner = f"""s{at} = ReduceSum (v{at + 1})
            u{at} = Loop (n, , s{at}) <body = b {signature} {{ o{at} = Identity (k{at}) {inner} }}>
            t{at} = ReduceSum (u{at})
            w{at + 1} = Concat <axis = 0> (v{at + 1}, t{at})"""
    model = model_of(f"(float[1] x, int64 n) => (float[?] w{depth}) {{ v{depth} = Identity (x) {inner} }}")
    assert_agrees(model, [floats(1), np.int64(1)])
    assert len(converted) < 5 * depth**2


def test_a_change_of_size_that_passes_along_the_state_is_not_followed_one_by_one(converted):
    count = 40
    olds, news, lasts = (", ".join(f"float[?] {letter}{at}" for at in range(count)) for letter in "vwy")
    shifts = " ".join(f"w{at} = Neg (v{at + 1})" for at in range(count - 1))
    text = f"""(float[1] x, int64 n) => ({lasts}) {{
        {lasts.replace("float[?] ", "")} = Loop (n, {", x" * count})
        <body = b (int64 i, bool k, {olds}) => (bool o, {news}) {{
            o = Identity (k) {shifts} w{count - 1} = Concat <axis = 0> (v{count - 1}, x)
        }}>
    }}"""
    assert_agrees(model_of(text), [floats(1), np.int64(count + 2)])
    assert len(converted) < 10 * count


def test_the_nodes_of_a_function_count_when_a_loop_is_written_out():
    chain = " ".join(f"t{at + 1} = Neg (t{at})" for at in range(50))
    text = f"""(float[2] x) => (float[2] y) {{
        y = Loop (n, , x) <body = b (int64 i, bool k, float[2] v) => (bool o, float[2] w) {{
            o = Identity (k)
            w = own.Chain (v)
        }}>
    }}
    <domain: "own", opset_import: ["" : 21]> Chain (t0) => (t50) {{ {chain} }}"""
    assert operators(assert_agrees(model_of(text, n=1000), [floats(2)]))["negative"] == 50


def test_an_input_of_a_body_may_have_a_default():
    text = """(float[2] x, int64 n) => (float[2] y) {
        y = Loop (n, , x) <body = b (int64 i, bool k, float[2] v, float[2] s) => (bool o, float[2] w)
        <float[2] s = {2, 3}> {
            o = Identity (k)
            w = Mul (v, s)
        }>
    }"""
    assert results(relay.frontend.from_onnx(model_of(text))[0], [1, 1], 2)[0].tolist() == [4, 9]
