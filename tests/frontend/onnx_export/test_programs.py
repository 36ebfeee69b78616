"""Control flow, interfaces, names, files and refusals."""

import numpy as np
import pytest
from export_checks import assert_same, drawn, exported, in_onnxruntime, onnx, op_types
from support import run

import relay
from relay.cli.main import main
from relay.frontend.onnx_export import files
from relay.frontend.onnx_export.idioms import IDIOMS
from relay.ir.errors import RelayInternalError

VECTOR = "Tensor[(?), float32]"
DENSE = "def @main(%x: Tensor[(?, 40), float32], %w: Tensor[(30, 40), float32]) { nn.relu(nn.dense(%x, %w)) }"


def test_inputs_are_the_other_parameters_in_order_and_tuples_are_flattened():
    text = f"""def @main(%pair: ({VECTOR}, (int32, float32)), %w: float32, %last: float32) {{
      (%pair.0 * %w, (%pair.1.0, %last + %pair.1.1), %last, 7)
    }}"""
    inputs = (drawn(3), (np.int32(4), np.float32(1))), np.float32(2)
    model = exported(text, inputs, params={"w": 3.0})
    assert [value.name for value in model.graph.input] == ["pair.0", "pair.1.0", "pair.1.1", "last"]
    assert [value.name for value in model.graph.output] == [f"out{n}" for n in range(5)]


def test_one_export_serves_any_size():
    text = """def @main(%x: Tensor[(?, ?, 6), float32]) {
      %0 = reshape(transpose(reshape(%x, newshape=[0, 0, 2, 3]), axes=[0, 2, 1, 3]), newshape=[-3, 0, 3]);
      (nn.softmax(nn.batch_matmul(%0, %0, transpose_b=True)), mean(%x, axis=[1]), shape_of(%0))
    }"""
    exported(text, (drawn(1, 4, 6),), (drawn(3, 2, 6),))


def test_a_branch_on_the_inputs_is_an_if_and_any_other_is_decided():
    text = f"""def @main(%x: {VECTOR}, %fast: bool) {{
      if (sum(%x) > 0f) {{ %x }} else if (%fast) {{ -%x }} else {{ exp(%x) }}
    }}"""
    model = exported(text, (np.float32([1, 2]),), (np.float32([-1]),), params={"fast": True})
    assert op_types(model).count("If") == 1 and "Exp" not in onnx.printer.to_text(model)


@pytest.mark.parametrize(
    "text",
    [
        f"""def @go(%n: int32, %x: {VECTOR}) -> {VECTOR} {{ if (%n == 0) {{ %x }} else {{ @go(%n - 1, %x * 2f) }} }}
        def @main(%n: int32, %x: {VECTOR}) {{ @go(%n, %x) }}""",
        f"""def @main(%n: int32, %x: {VECTOR}) {{
          let %grow = fn (%i: int32, %all: {VECTOR}) -> (int32, {VECTOR}) {{
            if (%i < %n) {{ %grow(%i + 1, concatenate((%all, %x))) }} else {{ (%i, %all) }}
          }};
          %grow(0, %x)
        }}""",
        f"""def @even(%n: int32, %x: {VECTOR}) -> {VECTOR} {{ if (%n == 0) {{ %x }} else {{ @odd(%n - 1, %x + 1f) }} }}
        def @odd(%n: int32, %x: {VECTOR}) -> {VECTOR} {{ if (%n == 0) {{ -%x }} else {{ @even(%n - 1, %x * 3f) }} }}
        def @main(%n: int32, %x: {VECTOR}) {{ @even(%n, %x) }}""",
        f"""def @go(%n: int32, %x: {VECTOR}) -> {VECTOR} {{ if (%n == 0) {{ %x }} else {{ @go(%n - 1, %x + 1f) }} }}
        def @main(%n: int32, %x: {VECTOR}) -> {VECTOR} {{
          if (%n == 0) {{ %x }} else {{ @main(%n - 1, @go(%n, %x)) }}
        }}""",
    ],
    ids=["global", "closure", "mutual", "nested"],
)
def test_tail_calls_are_a_loop(text):
    assert op_types(exported(text, *((np.int32(n), drawn(2)) for n in (0, 1, 6)))).count("Loop") == 1


def test_functions_and_data_that_are_known_beforehand_leave_no_trace():
    text = """type Stack[A] { Push(A, Stack[A]), Empty }
    def @total[A](%f: fn (A) -> float32, %s: Stack[A]) -> float32 {
      match (%s) { Push(%top, %rest) => %f(%top) + @total(%f, %rest), Empty => 1f }
    }
    def @main(%x: float32, %y: float32) { @total(fn (%v: float32) { %v * %y }, Push(%x, Push(%y, Empty))) }"""
    assert sorted(op_types(exported(text, (np.float32(2), np.float32(5))))) == ["Add", "Add", "Mul", "Mul"]


def test_calls_that_double_at_each_level_do_not_double_the_model():
    levels = [f"def @f{n + 1}(%x: float32) {{ @f{n}(@f{n}(%x)) }}" for n in range(30)]
    text = " ".join(["def @f0(%x: float32) { %x + 1f }", *levels])
    assert relay.to_onnx(relay.parse(text + "def @main(%x: float32) { @f30(%x) }")).ByteSize() < 100_000
    assert exported(text + "def @main(%x: float32) { @f9(%x) }", (np.float32(1),)).functions


def test_layers_name_their_nodes_and_the_last_has_the_bare_name():
    def named(expr, layer):
        return relay.Call(expr.op, expr.args, expr.attrs, span=relay.Span(relay.SourceName(layer), 0, 0, 0, 0))

    x = relay.var("x", shape=(1, 2, 4, 4))
    convolved = named(relay.nn.conv2d(x, relay.const(drawn(3, 2, 1, 1))), "stem")
    biased = named(relay.nn.bias_add(convolved, relay.const(drawn(3))), "stem")
    model = exported(relay.IRModule.from_expr(named(relay.tanh(biased), "größe/1")), (drawn(1, 2, 4, 4),))
    assert [node.name for node in model.graph.node] == ["stem/Conv", "stem", "größe/1"]


def test_the_file_holds_the_model_that_is_returned(tmp_path):
    text = "def @main(%x: float32, %w: Tensor[(300, 40), float32]) { if (%x > 0f) { %x * %w } else { %w } }"
    model = relay.to_onnx(relay.parse(text), {"w": drawn(300, 40)}, tmp_path / "m.onnx")
    assert onnx.load(tmp_path / "m.onnx") == model and (tmp_path / "m.onnx").stat().st_size == model.ByteSize()


def test_weights_past_the_limit_go_beside_the_model(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "LARGEST_FILE", 4000)
    module, x, w = relay.parse(DENSE), drawn(2, 40), drawn(30, 40)
    with pytest.raises(relay.RelayError, match="needs a path"):
        relay.to_onnx(module, {"w": w})
    relay.to_onnx(module, {"w": w}, tmp_path / "m.onnx")
    assert {path.name: path.stat().st_size < 1000 for path in tmp_path.iterdir()} == {
        "m.onnx": True,
        "m.onnx.data": False,
    }
    assert_same(in_onnxruntime(str(tmp_path / "m.onnx"), x), run(DENSE, x, w))


def test_a_weight_of_the_wrong_shape_is_named():
    with pytest.raises(relay.RelayTypeError, match=r"w must be Tensor\[\(30, 40\), float32\], but is Tensor\[\(3, 4\)"):
        relay.to_onnx(relay.parse(DENSE), {"w": drawn(3, 4)})


def test_weights_need_names():
    with pytest.raises(relay.RelayError, match="params must map names to values"):
        relay.to_onnx(relay.parse(DENSE), [drawn(30, 40)])


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("let %cell = ref(%n); ref_read(%cell)", "a reference"),
        ("if (%n == 0) { 1 } else { %n * @main(%n - 1) }", "only tail calls can become a Loop"),
        ("(if (%n == 0) { fn () { 1 } } else { fn () { 2 } })()", "only tensors and tuples"),
        ('cast(sum(random.threefry_split(full(%n, shape=[10], dtype="uint64")).0), dtype="int32")', "no operator for"),
    ],
)
def test_what_cannot_be_said_is_refused_with_its_line(body, message, tmp_path):
    module = relay.parse(f"def @main(%n: int32) -> int32 {{\n{body}\n}}", "test.relay")
    with pytest.raises(relay.RelayError, match=rf"test.relay:2:\d+: cannot export .*{message}"):
        relay.to_onnx(module, path=tmp_path / "m.onnx")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("suffix", [".relay", ".json", ".onnx"])
def test_convert_keeps_weights_and_results(suffix, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.relay").write_text(DENSE)
    np.savez("w.npz", w=(w := drawn(30, 40)))
    np.savez("x.npz", x=(x := drawn(5, 40)))
    assert main(["convert", "in.relay", "--inputs", "w.npz", "--shape", "x=5,40", "-o", f"out{suffix}"]) == 0
    assert [param.type_annotation.shape for param in relay.load(f"out{suffix}")["main"].params] == [(5, 40)]
    assert main(["run", f"out{suffix}", "--inputs", "x.npz", "-o", "y.npz"]) == 0
    assert_same(np.load("y.npz").values(), np.maximum(x @ w.T, 0))


def test_a_conversion_that_fails_leaves_the_old_file(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "in.relay").write_text("def @main(%x: int32) { ref_read(ref(%x)) }")
    (tmp_path / "out.onnx").write_text("old")
    assert main(["convert", "in.relay", "-o", "out.onnx"]) == 1
    assert "cannot export a reference" in capsys.readouterr().err and (tmp_path / "out.onnx").read_text() == "old"


def test_a_slip_in_an_idiom_is_ours(monkeypatch):
    monkeypatch.setitem(IDIOMS, "add", lambda call: call.args[2])
    with pytest.raises(RelayInternalError, match=r"1:\d+: internal error in the export of add"):
        relay.to_onnx(relay.parse("def @main(%x: float32) { %x + %x }"))
