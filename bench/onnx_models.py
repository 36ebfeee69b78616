"""Times MiniLM from ONNX beside ONNX Runtime, then measures memory and how an import grows. Linux only.

    python bench/onnx_models.py [--only speed|memory|scale]

The two models are downloaded from the Hugging Face hub, and imported with their batch and length unknown.
"""

from __future__ import annotations

import os
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from harness import MB, call_apart, count_live_bytes, measure_command_peak, run_tables, time_in_turns
from onnx import TensorProto, helper, numpy_helper

import relay

MODELS = {"MiniLM": "onnx/model.onnx", "MiniLM, dynamically quantized": "onnx/model_quantized.onnx"}
INPUTS, TOKENS = ("input_ids", "attention_mask", "token_type_ids"), 128
_ROUNDS, _LATER_RUNS = 5, 20


def download_minilm(file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", file))


def make_tokens() -> dict[str, np.ndarray]:
    ids = np.random.default_rng(0).integers(1000, 20000, (1, TOKENS))
    return dict(zip(INPUTS, (ids, np.ones_like(ids), np.zeros_like(ids))))


def time_engine(engine: str, path: str) -> list[float]:
    """The time from the file to the first result, and that of a later run. It needs a process of its own."""
    feed = make_tokens()
    run: Callable[[], object]
    if engine == "relay-ir":
        start = time.perf_counter()
        run = partial(relay.create_executor(mod=relay.frontend.from_onnx(path)[0]).evaluate(), **feed)
    else:
        import onnxruntime

        start, options = time.perf_counter(), onnxruntime.SessionOptions()
        options.intra_op_num_threads = len(os.sched_getaffinity(0))
        run = partial(onnxruntime.InferenceSession(path, options).run, None, feed)
    marks = [start]
    for _ in range(1 + _LATER_RUNS):
        run()
        marks.append(time.perf_counter())
    first, *later = np.diff(marks).tolist()
    return [first, statistics.median(later)]


def tabulate_speed() -> Iterator[list[str]]:
    yield [f"{TOKENS} tokens", "relay-ir", "ONNX Runtime", "Ratio"]
    for name, file in MODELS.items():
        path = download_minilm(file)
        rounds = [
            [call_apart(time_engine, engine, path) for engine in ("relay-ir", "ONNX Runtime")] for _ in range(_ROUNDS)
        ]
        for work, (ours, theirs) in zip(("file to first result", "each later run"), np.median(rounds, axis=0).T):
            yield [f"{name}, {work}", f"{ours * 1e3:.1f} ms", f"{theirs * 1e3:.1f} ms", f"{ours / theirs:.2f}"]


def build_layers(count: int, width: int) -> onnx.ModelProto:
    """Dense layers, each with the shape arithmetic that an export of `x.view(x.size(0), -1)` has."""
    nodes, weight = [], np.random.default_rng(0).normal(0, width**-0.5, (width, width)).astype(np.float32)
    for n in range(count):
        nodes += [
            helper.make_node("MatMul", [f"x{n}", f"w{n}"], [f"product{n}"]),
            helper.make_node("Shape", [f"x{n}"], [f"batch{n}"], end=1),
            helper.make_node("Concat", [f"batch{n}", "rest"], [f"shape{n}"], axis=0),
            helper.make_node("Reshape", [f"product{n}", f"shape{n}"], [f"rows{n}"]),
            helper.make_node("Tanh", [f"rows{n}"], [f"x{n + 1}"]),
        ]
    stored = [numpy_helper.from_array(weight, f"w{n}") for n in range(count)]
    stored.append(numpy_helper.from_array(np.array([-1]), "rest"))
    first, last = (helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, ["batch", width]) for n in (0, count))
    return helper.make_model(helper.make_graph(nodes, "layers", [first], [last], stored))


def tabulate_memory(work: Path) -> Iterator[list[str]]:
    def row(title: str, path: Path, shapes: dict[str, tuple[int, int]]) -> list[str]:
        options = [f"--shape={name}={rows},{columns}" for name, (rows, columns) in shapes.items()]
        peak = call_apart(measure_command_peak, "run", path, "--fill", "ones", *options)
        size, live = path.stat().st_size, count_live_bytes(relay.frontend.from_onnx(path, shapes)[0]["main"])
        return [title, *(f"{each / MB:.0f} MB" for each in (size, peak, 2 * size + 2 * live + 200 * MB))]

    yield ["relay run", "File", "Peak", "Twice the file and the live tensors, plus 200 MB"]
    yield row("MiniLM", download_minilm(MODELS["MiniLM"]), dict.fromkeys(INPUTS, (1, TOKENS)))
    for title, count, width in ("100 dense layers", 100, 1024), ("One dense layer", 1, 10240):
        onnx.save(build_layers(count, width), path := work / "large.onnx")
        yield row(title, path, {"x0": (1, width)})


def tabulate_scale(work: Path) -> Iterator[list[str]]:
    yield ["Import", "Time", "At 10 times the size", "Time grows"]
    for title, count, width in ("5,000 nodes", 1000, 4), ("42 MB of weights", 10, 1024):
        paths = work / "small.onnx", work / "large.onnx"
        for path, factor in zip(paths, (1, 10)):
            onnx.save(build_layers(count * factor, width), path)
        small, large = time_in_turns(3, *(partial(relay.frontend.from_onnx, path) for path in paths))
        yield [title, f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}x"]


if __name__ == "__main__":
    run_tables(
        __doc__,
        speed=lambda options, work: tabulate_speed(),
        memory=lambda options, work: tabulate_memory(work),
        scale=lambda options, work: tabulate_scale(work),
    )
