"""Published models: every layer against TFLite Micro, and the same integers on CUDA and from the export."""

import runpy

import numpy as np
import pytest
from support import CORPUS, ROOT

import relay
from relay.cli.main import main

tflite = pytest.importorskip("tflite")
FOLDER = CORPUS.parent / "interchange" / "tflite"
SCRIPT = ROOT / "examples" / "debugging" / "tflite_micro_tensors.py"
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
def test_every_layer_is_the_devices(name, tmp_path, capsys, monkeypatch):
    pytest.importorskip("tflite_micro")
    path, (module, image) = FOLDER / f"{name}.tflite", opened(name)
    monkeypatch.chdir(tmp_path)
    np.save("input.npy", image)
    monkeypatch.setattr("sys.argv", [str(SCRIPT), str(path), "input.npy", "device.npz"])
    runpy.run_path(str(SCRIPT))
    given = f"--input={module['main'].params[0].name_hint}=input.npy"
    assert main(["compare", str(path), given, "--against=device.npz"]) == 0
    layers = tflite.Model.GetRootAs(path.read_bytes()).Subgraphs(0).OperatorsLength()
    assert f"{layers} of {layers}" in capsys.readouterr().out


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
