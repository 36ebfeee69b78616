"""Times quantized models in ONNX Runtime before and after a round trip, and measures what `qdq=True` changes.

    python bench/export_speed.py [--models DIR] [--only trips|qdq]

MiniLM is downloaded from the Hugging Face hub. DIR has the .tflite files that `CLASSIFIERS` names.
"""

from __future__ import annotations

import logging
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import networks
import numpy as np
import onnx
import onnxruntime
from harness import run_tables, time_in_turns
from onnx_models import MODELS, download_minilm, make_tokens
from onnxruntime import quantization
from onnxruntime.quantization import QuantFormat, QuantType
from onnxruntime.quantization.matmul_nbits_quantizer import MatMulNBitsQuantizer
from PIL import Image
from skimage import data

import relay

CLASSIFIERS = ("mobilenet_v2_int8", "vww_96_int8", "person_detect", "pretrainedResnet_quant")
_RUNS, _CROPS = 40, 200
Feed = dict[str, Any]


class Samples(quantization.CalibrationDataReader):
    def __init__(self, feed: Feed) -> None:
        self._feeds = iter([feed])

    def get_next(self) -> Feed | None:
        return next(self._feeds, None)


def make_models(path: Path) -> Iterator[tuple[str, Path, Feed]]:
    """All but the first are written to `path` by ONNX Runtime's quantizers."""
    tokens, minilm, resnet = make_tokens(), download_minilm(MODELS["MiniLM"]), networks.export_resnet(18)
    image = {"x": np.random.default_rng(0).standard_normal((1, 3, 224, 224), np.float32)}
    static = partial(quantization.quantize_static, activation_type=QuantType.QUInt8, per_channel=True)

    yield "MiniLM, dynamic, as published", download_minilm(MODELS["MiniLM, dynamically quantized"]), tokens
    onnx.save(onnx.version_converter.convert_version(onnx.load(minilm), 21), minilm := path.with_stem("minilm"))
    static(minilm, path, Samples(tokens), op_types_to_quantize=["MatMul"])
    yield "MiniLM, QDQ", path, tokens
    for name, form in ("QDQ", QuantFormat.QDQ), ("MatMulNBits", QuantFormat.QOperator):
        (quantizer := MatMulNBitsQuantizer(onnx.load(minilm), block_size=32, quant_format=form)).process()
        quantizer.model.save_model_to_file(str(path))
        yield f"MiniLM, 4-bit blocks, {name}", path, tokens
    for name, form in ("QDQ", QuantFormat.QDQ), ("QLinear operators", QuantFormat.QOperator):
        static(onnx.load_from_string(resnet), path, Samples(image), form)
        yield f"ResNet-18, {name}", path, image
    quantization.quantize_dynamic(onnx.load_from_string(resnet), path, weight_type=QuantType.QUInt8)
    yield "ResNet-18, dynamic", path, image


def open_session(model: bytes, *, optimizes: bool = True) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    if not optimizes:
        options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    return onnxruntime.InferenceSession(model, options)


def time_sessions(sessions: list[onnxruntime.InferenceSession], feed: Feed) -> list[float]:
    runs = (partial(session.run, None, feed) for session in sessions)
    return time_in_turns(_RUNS, *runs, clock=time.thread_time, summarize=min)


def tabulate_trips(work: Path) -> Iterator[list[str]]:
    yield ["Model", "Before", "After", "Ratio", "Ratio of sizes", "Greatest difference"]
    for name, path, feed in make_models(work / "quantized.onnx"):
        module = relay.parse(relay.frontend.from_onnx(path)[0].astext())
        models = path.read_bytes(), relay.to_onnx(module).SerializeToString()
        before, after = time_sessions(list(map(open_session, models)), feed)
        # A fusion changes a last bit, which can move a rounding by a step.
        old, new = (open_session(each, optimizes=False).run(None, feed)[0] for each in models)
        ratios = (f"{ratio:.2f}" for ratio in (after / before, len(models[1]) / len(models[0])))
        yield [name, f"{before * 1e3:.1f} ms", f"{after * 1e3:.1f} ms", *ratios, f"{abs(new - old).max():.1g}"]


def crop_photos(shape: list[int]) -> Iterator[np.ndarray]:
    """Random squares of scikit-image's photos, as int8 in the shape of a model's input."""
    generator, photos = np.random.default_rng(0), [data.astronaut(), data.chelsea(), data.coffee(), data.rocket()]
    for number in range(_CROPS):
        photo = photos[number % len(photos)]
        side = generator.integers(150, 300)
        top, left = (generator.integers(length - side) for length in photo.shape[:2])
        square = Image.fromarray(photo[top : top + side, left : left + side]).resize((shape[2], shape[2]))
        pixels = np.atleast_3d(square.convert("L") if shape[3] == 1 else square).astype(np.int16) - 128
        yield (pixels.transpose(2, 0, 1) if shape[1] == 3 else pixels)[np.newaxis].astype(np.int8)


def tabulate_qdq(folder: Path) -> Iterator[list[str]]:
    yield ["Model", "Exact", "QDQ", "Mean difference in steps", "Greatest", "Same class"]
    for name in CLASSIFIERS:
        module, params = relay.frontend.from_tflite(folder / f"{name}.tflite")
        sessions = [open_session(relay.to_onnx(module, params, qdq=qdq).SerializeToString()) for qdq in (False, True)]
        [declared] = sessions[0].get_inputs()
        feeds = [{declared.name: image} for image in crop_photos(declared.shape)]
        exact, qdq = (np.int32([each.run(None, feed)[0].ravel() for feed in feeds]) for each in sessions)
        times = (f"{seconds * 1e3:.2f} ms" for seconds in time_sessions(sessions, feeds[0]))
        steps, same = abs(qdq - exact), np.mean(exact.argmax(1) == qdq.argmax(1))
        yield [name, *times, f"{steps.mean():.1f}", str(steps.max()), f"{same:.1%}"]


if __name__ == "__main__":
    logging.disable(logging.WARNING)  # The quantizers log each node.
    run_tables(
        __doc__,
        trips=lambda options, work: tabulate_trips(work),
        qdq=lambda options, work: tabulate_qdq(options.models),
    )
