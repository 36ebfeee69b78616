"""ONNX's loops and recurrent layers as stand-alone C."""

import numpy as np
import pytest
from onnx_checks import expected, floats, model_of, onnx, results
from support import assert_close

import relay


def make_recurrent(name, gates, steps, direction="forward"):
    count = 1 + (direction == "bidirectional")
    text = f"""(float[{steps}, 1, 3] x) => (float[?, ?, ?, ?] y, float[?, ?, ?] h) {{
        y, h = {name} <hidden_size = 4, direction = "{direction}"> (x, w, r, b)
    }}"""
    return model_of(text, w=floats(count, 4 * gates, 3), r=floats(count, 4 * gates, 4) / 4, b=floats(count, 8 * gates))


def make_scan(steps):
    text = f"""(float[{steps}, 1, 3] x) => (float[1, 3] last, float[?, ?, ?] y) {{
        last, y = Scan (first, x)
        <num_scan_inputs = 1, body = b (float[1, 3] s, float[1, 3] e) => (float[1, 3] t, float[1, 3] o) {{
            p = MatMul (s, w)  q = Add (p, e)  t = Tanh (q)  o = Mul (t, s)
        }}>
    }}"""
    return model_of(text, w=floats(3, 3) / 4, first=floats(1, 3))


def make_loop(steps):
    text = f"""(float[{steps}, 1, 3] x) => (float[1, 3] last, float[?, ?, ?] y) {{
        last, y = Loop <body = b (int64 i, bool k, float[1, 3] s) => (bool j, float[1, 3] t, float[1, 3] o) {{
            j = Identity (k)  e = Gather (x, i)  p = MatMul (s, w)  q = Add (p, e)  t = Tanh (q)  o = Neg (t)
        }}> (count, goes, first)
    }}"""
    return model_of(text, w=floats(3, 3) / 4, first=floats(1, 3), count=steps, goes=True)


MODELS = {
    "RNN": lambda steps: make_recurrent("RNN", 1, steps, "reverse"),
    "GRU": lambda steps: make_recurrent("GRU", 3, steps),
    "LSTM": lambda steps: make_recurrent("LSTM", 4, steps, "bidirectional"),
    "Scan": make_scan,
    "Loop": make_loop,
}


@pytest.mark.parametrize("name", MODELS)
def test_code_does_not_grow_with_the_steps(name, command, tmp_path):
    sizes = []
    for steps in 10, 100, 1000, 20_000:
        onnx.save(MODELS[name](steps), "model.onnx")
        assert command("compile", "model.onnx", "-o", "out", "--target", "cortex-m4")[0] == 0
        sizes.append((tmp_path / "out" / "model.c").stat().st_size)
    assert max(sizes) < 1.3 * sizes[0]


@pytest.mark.parametrize("name", MODELS)
def test_a_long_loop_runs_as_c(name):
    model, x = MODELS[name](1500), floats(1500, 1, 3)
    assert_close(results(relay.frontend.from_onnx(model)[0], x, target="c"), expected(model, x))


def make_appending(first=0, step=1, row="%x"):
    return relay.parse(f"""def @main(%x: Tensor[(1), int32]) {{
      let %loop = fn (%i: int32, %rows: Tensor[(?), int32]) -> Tensor[(?), int32] {{
        if (%i < 4) {{ %loop(%i + {step}, concatenate((%rows, {row} + %i))) }} else {{ %rows }}
      }};
      %loop({first}, zeros(shape=[0], dtype="int32"))
    }}""")


def test_a_loop_in_text_is_preallocated():
    np.testing.assert_array_equal(results(make_appending(), [5], target="c")[0], [5, 6, 7, 8])


@pytest.mark.parametrize("change", [{"first": 1}, {"step": 2}, {"row": "%x + sum(%rows)"}], ids=str)
def test_other_loops_are_refused(change):
    with pytest.raises(relay.RelayError, match="a size changes"):
        results(make_appending(**change), [5], target="c")
