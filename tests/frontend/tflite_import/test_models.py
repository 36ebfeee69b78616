"""Published models: every layer against TFLite Micro, and the same integers on CUDA and from the export."""

import numpy as np
import pytest
from support import CORPUS

import relay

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
def test_every_layer_is_the_devices(name, command):
    pytest.importorskip("tflite_micro")
    path = FOLDER / f"{name}.tflite"
    status, out, _ = command("compare", path, "--fill", "random", "--against", "tflite-micro")
    layers = tflite.Model.GetRootAs(path.read_bytes()).Subgraphs(0).OperatorsLength()
    count = (layers + 1) * (1 if name in (*TINY, "person_detect") else 2)  # And the result. With state, it runs twice.
    assert status == 0 and f"{count} of {count}" in out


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
