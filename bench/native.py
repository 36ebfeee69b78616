"""Times the native target beside ONNX Runtime, LiteRT and TVM, and measures its memory. Linux only.

    taskset -c 0 python bench/native.py [--tvm PYTHON] [--models DIR] [--only speed|decoder|first|memory]

Every engine gets the cores that the process may run on. DIR has the .tflite files that are named below. MiniLM is
downloaded from the Hugging Face hub. PYTHON needs the packages `tflite` and `onnx` beside TVM.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import networks
import numpy as np
import onnxruntime
import torch
from ai_edge_litert.interpreter import Interpreter
from harness import MB, call_apart, measure_command_peak, run_tables
from onnx_models import MODELS, download_minilm, make_tokens

import relay
from relay.runtime.formats import load_model

CORES = len(os.sched_getaffinity(0))
TFLITE = ("mobilenet_v2_int8", "vww_96_int8", "pretrainedResnet_quant", "pretrainedResnet", "kws_ref_model")
_TVM = """
import sys, tvm
from tvm import relay
if sys.argv[1].endswith(".onnx"):
    module, params = relay.frontend.from_onnx(__import__("onnx").load(sys.argv[1]))
else:
    module, params = relay.frontend.from_tflite(__import__("tflite").Model.GetRootAs(open(sys.argv[1], "rb").read()))
with tvm.transform.PassContext(opt_level=3):
    relay.build(module, "llvm -mcpu=" + tvm.target.codegen.llvm_get_system_cpu(), params=params)
"""


def export_resnet(work: Path, depth: int) -> Path:
    (path := work / f"ResNet-{depth}.onnx").write_bytes(networks.export_resnet(depth))
    return path


def open_ours(path: Path) -> Callable[..., Any]:
    module, params = load_model(path)
    return relay.create_executor(mod=module, params=params, target="native").evaluate()


def open_peer(path: Path) -> Callable[..., Any]:
    if path.suffix == ".onnx":
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = CORES
        session = onnxruntime.InferenceSession(path, options)
        return lambda **feed: session.run(None, feed)
    machine = Interpreter(str(path), num_threads=CORES)
    machine.allocate_tensors()
    source, result = machine.get_input_details()[0]["index"], machine.get_output_details()[0]["index"]

    def run(**feed: Any) -> Any:
        machine.set_tensor(source, *feed.values())
        machine.invoke()
        return machine.get_tensor(result)

    return run


def find_best_time(call: Callable[[], object]) -> float:
    times, end = list[float](), time.perf_counter() + 0.5
    while len(times) < 5 or time.perf_counter() < end:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def tabulate_speed(models: Path, work: Path) -> Iterator[list[str]]:
    yield [f"Each later run, on {CORES} cores", "native", "Peer", "Its time", "Ratio"]
    paths = {title: download_minilm(file) for title, file in MODELS.items()}
    paths |= {path.stem: path for path in (export_resnet(work, 18), export_resnet(work, 50))}
    for title, path in (paths | {name: models / f"{name}.tflite" for name in TFLITE}).items():
        if title in MODELS:
            feed = make_tokens()
        else:
            ty = (param := load_model(path).module["main"].params[0]).type_annotation
            feed = {param.name_hint: np.random.default_rng(0).integers(-128, 128, ty.shape).astype(ty.dtype)}
        calls = [partial(open_engine(path), **feed) for open_engine in (open_ours, open_peer)]
        ours, theirs = np.min([list(map(find_best_time, calls)) for _ in range(3)], axis=0)
        peer = "ONNX Runtime" if path.suffix == ".onnx" else "LiteRT"
        yield [title, f"{ours * 1e3:.3g} ms", peer, f"{theirs * 1e3:.3g} ms", f"{ours / theirs:.2f}"]


def tabulate_decoder(work: Path) -> Iterator[list[str]]:
    yield ["A decoder of DistilGPT2's shape, 100 tokens", "native", "ONNX Runtime", "Ratio"]
    names = ["token", "position", *(f"past{number}" for number in range(2 * networks.DISTILGPT2_LAYERS))]
    first = [np.zeros(1, "int64")] * 2 + [np.ones((12, 8, 64), "float32")] * (len(names) - 2)
    options = {"input_names": names, "dynamic_axes": {name: {1: "length"} for name in names[2:]}}
    network = partial(networks.decoder, **networks.DISTILGPT2)
    (path := work / "decoder.onnx").write_bytes(
        networks.export_network(network, *map(torch.from_numpy, first), **options)
    )

    def generate(step: Callable[..., Any]) -> float:
        cache, times = first[2:], []
        for number in np.arange(100)[:, None]:
            start = time.perf_counter()
            _, *cache = step(**dict(zip(names, (number, number, *cache))))
            times.append(time.perf_counter() - start)
        return statistics.median(times[3:])

    engines = open_ours(path), open_peer(path)
    ours, theirs = np.min([list(map(generate, engines)) for _ in range(3)], axis=0)
    yield ["Each token", f"{ours * 1e3:.2f} ms", f"{theirs * 1e3:.2f} ms", f"{ours / theirs:.2f}"]


def tabulate_first_results(models: Path, tvm: str | None, work: Path) -> Iterator[list[str]]:
    def measure(*command: object, cache: str = "") -> float:
        start, variables = time.perf_counter(), os.environ | {"RELAY_CACHE_DIR": str(work / cache)}
        subprocess.run(list(map(str, command)), check=True, capture_output=True, env=variables)
        return time.perf_counter() - start

    yield ["File to first result, whole process", "Empty cache", "TVM's build", "Ratio", "Warm cache", "cpu", "Ratio"]
    for path in export_resnet(work, 50), models / "mobilenet_v2_int8.tflite":
        run = partial(measure, sys.executable, "-m", "relay.cli", "run", path, "--fill", "random", "--target")
        cold = statistics.median(run("native", cache=f"{path.stem}{number}") for number in range(3))
        built = measure(tvm, "-c", _TVM, path) if tvm else np.nan
        warm, plain = np.median([(run("native", cache=f"{path.stem}0"), run("cpu")) for _ in range(7)], axis=0)
        cells = (f"{cold:.2f} s", f"{built:.1f} s", f"{cold / built:.2f}", f"{warm:.2f} s", f"{plain:.2f} s")
        yield [path.stem, *cells, f"{warm / plain:.2f}"]


def tabulate_memory(work: Path) -> Iterator[list[str]]:
    yield ["relay run --target native", "Peak", "Twice the file, plus 200 MB"]
    for path in export_resnet(work, 50), download_minilm(MODELS["MiniLM"]):
        peak = call_apart(measure_command_peak, "run", path, "--fill", "random", "--target", "native")
        size = path.stat().st_size
        yield [f"{path.name}, of {size / MB:.0f} MB", f"{peak / MB:.0f} MB", f"{2 * size / MB + 200:.0f} MB"]


if __name__ == "__main__":
    run_tables(
        __doc__,
        speed=lambda options, work: tabulate_speed(options.models, work),
        decoder=lambda options, work: tabulate_decoder(work),
        first=lambda options, work: tabulate_first_results(options.models, options.tvm, work),
        memory=lambda options, work: tabulate_memory(work),
    )
