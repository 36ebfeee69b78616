"""Times MiniLM from ONNX beside ONNX Runtime, then measures memory and how an import grows. Linux only.

    python bench/onnx_models.py [--only speed|memory|scale] [--one-thread]

The two models are downloaded from the Hugging Face hub, and imported with their batch and length unknown.
"""

from __future__ import annotations

import argparse
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import onnx
from cpu_growth import MB, _measured, _most_live_bytes
from onnx import TensorProto, helper, numpy_helper

import relay
from relay.cli.terminal import format_table

MODELS = {"MiniLM": "onnx/model.onnx", "MiniLM, dynamically quantized": "onnx/model_quantized.onnx"}
INPUTS, TOKENS = ("input_ids", "attention_mask", "token_type_ids"), 128
_ROUNDS, _LATER_RUNS = 5, 20


def downloaded(file: str) -> Path:
    from huggingface_hub import hf_hub_download

    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", file))


def timings(engine: str, path: str, one_thread: bool) -> list[float]:
    """The time from the file to the first result, and that of a later run. It needs a process of its own."""
    ids = np.random.default_rng(0).integers(1000, 20000, (1, TOKENS))
    feed = dict(zip(INPUTS, (ids, np.ones_like(ids), np.zeros_like(ids))))
    clock = time.process_time if one_thread else time.perf_counter
    run: Callable[[], object]
    if engine == "relay-ir":
        start = clock()
        run = partial(relay.create_executor(mod=relay.frontend.from_onnx(path)[0]).evaluate(), **feed)
    else:
        import onnxruntime

        start, options = clock(), onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1 if one_thread else len(os.sched_getaffinity(0))
        run = partial(onnxruntime.InferenceSession(path, options).run, None, feed)
    marks = [start]
    for _ in range(1 + _LATER_RUNS):
        run()
        marks.append(clock())
    first, *later = np.diff(marks).tolist()
    return [first, statistics.median(later)]


def speed(one_thread: bool) -> Iterator[list[str]]:
    """The engines take turns, so that a change in the machine's load falls on both."""

    def timed(engine: str, path: Path) -> list[float]:
        command = [sys.executable, __file__, "--time", engine, path, *["--one-thread"] * one_thread]
        pin = partial(os.sched_setaffinity, 0, [min(os.sched_getaffinity(0))]) if one_thread else None
        return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True, preexec_fn=pin).stdout)

    yield [f"{TOKENS} tokens", "relay-ir", "ONNX Runtime", "Ratio"]
    for name, file in MODELS.items():
        path = downloaded(file)
        rounds = [[timed(engine, path) for engine in ("relay-ir", "ONNX Runtime")] for _ in range(_ROUNDS)]
        for work, (ours, theirs) in zip(("file to first result", "each later run"), np.median(rounds, axis=0).T):
            yield [f"{name}, {work}", f"{ours * 1e3:.1f} ms", f"{theirs * 1e3:.1f} ms", f"{ours / theirs:.2f}"]


def layers(count: int, width: int) -> onnx.ModelProto:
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


def memory(work: Path) -> Iterator[list[str]]:
    def row(title: str, path: Path, shapes: dict[str, tuple[int, int]]) -> list[str]:
        options = [f"--shape={name}={rows},{columns}" for name, (rows, columns) in shapes.items()]
        (peak,) = _measured("run", path, "--fill", "ones", *options)
        size, live = path.stat().st_size, _most_live_bytes(relay.frontend.from_onnx(path, shapes)[0]["main"])
        return [title, *(f"{each / MB:.0f} MB" for each in (size, peak, 2 * size + 2 * live + 200 * MB))]

    yield ["relay run", "File", "Peak", "Twice the file and the live tensors, plus 200 MB"]
    yield row("MiniLM", downloaded(MODELS["MiniLM"]), dict.fromkeys(INPUTS, (1, TOKENS)))
    for title, count, width in ("100 dense layers", 100, 1024), ("One dense layer", 1, 10240):
        onnx.save(layers(count, width), path := work / "large.onnx")
        yield row(title, path, {"x0": (1, width)})


def scale(work: Path) -> Iterator[list[str]]:
    def seconds(path: Path) -> float:
        start = time.process_time()
        relay.frontend.from_onnx(path)
        return time.process_time() - start

    yield ["Import", "Time", "At 10 times the size", "Time grows"]
    for title, count, width in ("5,000 nodes", 1000, 4), ("42 MB of weights", 10, 1024):
        paths = work / "small.onnx", work / "large.onnx"
        for path, factor in zip(paths, (1, 10)):
            onnx.save(layers(count * factor, width), path)
        small, large = np.median([list(map(seconds, paths)) for _ in range(3)], axis=0)
        yield [title, f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}x"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--only", choices=["speed", "memory", "scale"])
    parser.add_argument("--one-thread", action="store_true", help="processor time on one core, for a busy machine")
    parser.add_argument("--time", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.time:
        return print(timings(*options.time, options.one_thread))
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)  # They would hold NumPy to an older processor than the peer uses.
    with tempfile.TemporaryDirectory() as folder:
        # An installed package has its bytecode, whatever a checkout's settings are.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=folder)
        parts = {"speed": speed(options.one_thread), "memory": memory(Path(folder)), "scale": scale(Path(folder))}
        for name, rows in parts.items():
            if options.only in (None, name):
                print(format_table(list(rows)), end="\n\n", flush=True)


if __name__ == "__main__":
    main()
