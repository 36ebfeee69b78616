"""`relay compare` against ONNX Runtime, LiteRT and TFLite Micro."""

import sys
from pathlib import Path

import numpy as np
import onnx.parser
import pytest
from tflite_files import Graph, Layer, Tensor, constant, file_of

from relay.interp.kernel import kernels

CHAIN = "g (float[4] x) => (float[4] y) { [A] a = Exp(x)  [B] b = Erf(a)  [C] c = Mul(b, x)  [D] y = Neg(c) }"


def save_model(text):
    onnx.save(model := onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18]> {text}'), "m.onnx")
    return model


def compare(command, *options):
    return command("compare", "m.onnx", "--against", "onnxruntime", "--fill", "random", *options)


@pytest.fixture(params=["litert", "tflite-micro"])
def compare_tflite(request, command):
    pytest.importorskip({"litert": "ai_edge_litert", "tflite-micro": "tflite_micro"}[request.param])

    def run(content, *options):
        Path("m.tflite").write_bytes(content)
        return command("compare", "m.tflite", "--against", request.param, "--fill", "random", *options)

    return run


@pytest.fixture
def spoil(monkeypatch):
    def spoil(name):
        kernel = kernels()[name]
        monkeypatch.setitem(kernels(), name, lambda *args, **attrs: kernel(*args, **attrs) + np.float32(1))

    return spoil


def test_isolation_blames_a_wrong_kernel_and_no_other_layer(command, spoil):
    save_model(CHAIN)
    assert compare(command)[1].endswith("5 of 5 tensors matched a value; none differed\n")
    spoil("erf")
    for options, count in ([], 4), (["--isolate"], 1):
        status, out, _ = compare(command, *options)
        assert status == 1 and out.startswith("m.onnx: layer B: b (erf) is the first") and f"; {count} differed" in out


def test_external_data_and_a_given_default(command):
    model = save_model("g (float[400] x, float k) => (float[400] y) <float k = {2}> { a = Mul(x, k)  y = Add(a, w) }")
    model.graph.initializer.append(onnx.numpy_helper.from_array(np.arange(400, dtype="float32"), "w"))
    Path("net").mkdir()
    onnx.save(model, "net/m.onnx", save_as_external_data=True)
    status, out, _ = command("compare", "net/m.onnx", "--against", "onnxruntime", "--fill", "ones", "--input", "k=5")
    assert status == 0 and "3 of 3 tensors" in out


def test_the_runtimes_random_numbers_are_taken_over(command, spoil):
    save_model("g (float[4] x) => (float[4] y) { r = RandomNormalLike(x)  y = Erf(r) }")
    assert compare(command)[0] == 0
    spoil("erf")
    assert "y (erf) is the first" in compare(command)[1]


def test_a_tensor_with_the_name_of_a_result(command):
    save_model("g (float[4] x) => (float[4] y) { out0 = Exp(x)  y = Neg(out0) }")
    assert compare(command)[0] == 0


@pytest.mark.parametrize(
    ("file", "name", "module", "advice"),
    [
        ("m.onnx", "onnxruntime", "onnxruntime", "pip install onnxruntime"),
        ("m.tflite", "litert", "ai_edge_litert", "pip install ai-edge-litert"),
        ("m.tflite", "tflite-micro", "tflite_micro", "pip install --pre tflite-micro"),
        ("m.onnx", "litert", "ai_edge_litert", "litert runs only .tflite files"),
    ],
)
def test_what_is_missing_is_named(command, monkeypatch, file, name, module, advice):
    monkeypatch.setitem(sys.modules, module, None)
    status, _, err = command("compare", file, "--against", name)
    assert status == 1 and advice in err


def unary(name, prefix):
    return Graph(Layer(name, [Tensor([4], name=f"{prefix}_in")], Tensor([4], name=f"{prefix}_out")))


def test_the_signature_is_that_of_the_import(compare_tflite):
    content = file_of(unary("NEG", "a"), unary("SIN", "b"), signatures={"other": 0, "serving_default": 1})
    status, out, _ = compare_tflite(content, "--all")
    assert status == 0 and "b_out" in out and "2 of 2 tensors" in out
    status, out, _ = compare_tflite(content, "--all", "--signature", "other")
    assert status == 0 and "a_out" in out and "2 of 2 tensors" in out


def test_state_is_checked_by_a_second_run(compare_tflite):
    handle, old, new = Tensor([], "resource"), Tensor([4], name="old"), Tensor([4], name="new")
    first = Tensor([], "resource")
    setup = Graph(
        Layer("VAR_HANDLE", [], first, "VarHandle", shared_name="total"),
        Layer("ASSIGN_VARIABLE", [first, constant([1, 2, 3, 4], "float32")], []),
    )
    main = Graph(
        Layer("CALL_ONCE", [], [], "CallOnce", init_subgraph_index=1),
        Layer("VAR_HANDLE", [], handle, "VarHandle", shared_name="total"),
        Layer("READ_VARIABLE", [handle], old),
        Layer("ADD", [old, Tensor([4], name="x")], new, "Add"),
        Layer("ASSIGN_VARIABLE", [handle, new], []),
        outputs=[new],
    )
    status, out, _ = compare_tflite(file_of(main, setup), "--all")
    assert status == 0 and "new#2" in out and "out0#2" in out
    assert "cannot be given" in compare_tflite(file_of(main, setup), "--input", "total=[0, 0, 0, 0]")[2]


def test_a_model_that_the_runtime_refuses(compare_tflite):
    status, _, err = compare_tflite(file_of(unary("acme", "a")))
    assert status == 1 and "cannot run m.tflite" in err
