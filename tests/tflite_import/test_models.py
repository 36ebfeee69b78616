"""Published models: every layer against TFLite Micro, and the same integers on CUDA and from the export."""

import numpy as np
import pytest
from support import CORPUS

import relay
from relay.cli.main import main

tflite = pytest.importorskip("tflite")
FOLDER = CORPUS.parent / "interchange" / "tflite"
TINY = ["ad01_int8", "kws_ref_model", "pretrainedResnet_quant", "str_ww_ref_model", "vww_96_int8"]
pytestmark = pytest.mark.skipif(not FOLDER.is_dir(), reason="the published models are not beside the checkout")


def opened(name):
    """The module with its weights, and a random input."""
    module = relay.load(FOLDER / f"{name}.tflite")
    image = module["main"].params[0]
    return module, np.random.default_rng(0).integers(-128, 128, image.type_annotation.concrete_shape, np.int8)


def result(module, image, target="cpu"):
    return relay.create_executor(mod=module, target=target).evaluate()(image).numpy()


@pytest.mark.parametrize("name", [*TINY, "person_detect", "dtln_noise_suppression", "trained_lstm_int8"])
def test_every_layer_is_the_devices(name, tmp_path, capsys):
    runtime, path = pytest.importorskip("tflite_micro").runtime, FOLDER / f"{name}.tflite"
    keeping = runtime.InterpreterConfig.kPreserveAllTensors
    device, (_, image) = runtime.Interpreter.from_file(path, None, 1 << 24, keeping), opened(name)
    device.set_input(image, 0)
    device.invoke()
    graph = tflite.Model.GetRootAs(path.read_bytes()).Subgraphs(0)
    outputs = [graph.Operators(index).Outputs(0) for index in range(graph.OperatorsLength())]
    layers = {graph.Tensors(each).Name().decode(): device.GetTensor(each, 0)["tensor_data"] for each in outputs}
    np.savez(tmp_path / "device.npz", **layers)
    np.savez(tmp_path / "input.npz", **{graph.Tensors(graph.Inputs(0)).Name().decode(): image})
    assert main(["compare", str(path), f"--inputs={tmp_path}/input.npz", f"--against={tmp_path}/device.npz"]) == 0
    assert f"{len(layers)} of {len(layers)}" in capsys.readouterr().out


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("name", TINY)
def test_cuda_gives_the_same_integers(name):
    np.testing.assert_array_equal(result(*opened(name), "cuda-sim"), result(*opened(name)))


@pytest.mark.parametrize("name", TINY)
def test_the_export_gives_the_same_integers(name):
    onnxruntime, (module, image) = pytest.importorskip("onnxruntime"), opened(name)
    pytest.importorskip("onnx")
    session = onnxruntime.InferenceSession(relay.to_onnx(module).SerializeToString())
    np.testing.assert_array_equal(session.run(None, {session.get_inputs()[0].name: image})[0], result(module, image))
