"""Times TFLite models beside TFLite Micro and TVM 0.19 on one core, then measures memory and growth. Linux only.

    python bench/tflite_models.py [--tvm PYTHON] [--models DIR] [--only speed|first|memory|scale]

DIR has mobilenet_v2_int8.tflite and vww_96_int8.tflite. PYTHON needs the package `tflite` beside TVM.
"""

from __future__ import annotations

import os
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

os.environ.update(OPENBLAS_NUM_THREADS="1", OMP_NUM_THREADS="1", TVM_NUM_THREADS="1")  # Before NumPy is loaded.
os.environ.pop("OPENBLAS_CORETYPE", None)
sys.path.append(str(Path(__file__).parent.parent / "tests" / "helpers"))

import numpy as np
from harness import MB, call_apart, measure_command_peak, run_tables, time_in_turns
from tflite_files import Graph, Layer, Tensor, constant, file_of

import relay

MODELS = ("mobilenet_v2_int8", "vww_96_int8")
_TVM = """
import sys, numpy, tflite, tvm
from tvm import relay
from tvm.contrib.graph_executor import GraphModule
module, params = relay.frontend.from_tflite(tflite.Model.GetRootAs(open(sys.argv[1], "rb").read()))
with tvm.transform.PassContext(opt_level=3):
    built = GraphModule(relay.build(module, "llvm", params=params)["default"](tvm.cpu()))
built.run()
built.get_output(0).numpy()
"""


def _time_later_runs(path: Path) -> list[float]:
    from tflite_micro import runtime

    module, params = relay.frontend.from_tflite(path)
    shape = module["main"].params[0].type_annotation.concrete_shape
    image = np.random.default_rng(0).integers(-128, 128, shape, np.int8)
    run = relay.create_executor(mod=module, params=params).evaluate()
    device = runtime.Interpreter.from_file(path, arena_size=1 << 25)

    def on_device() -> np.ndarray:
        device.set_input(image, 0)
        device.invoke()
        return device.get_output(0)

    assert np.array_equal(run(image), on_device())
    return time_in_turns(21, partial(run, image), on_device)


def tabulate_speed(models: Path) -> Iterator[list[str]]:
    yield ["Each later run", "relay-ir", "TFLite Micro", "Ratio"]
    for name in MODELS:
        ours, theirs = _time_later_runs(models / f"{name}.tflite")
        yield [name, f"{ours * 1e3:.1f} ms", f"{theirs * 1e3:.1f} ms", f"{ours / theirs:.2f}"]


def tabulate_first_results(models: Path, tvm: str | None) -> Iterator[list[str]]:
    yield ["File to first result, whole process", "relay-ir", "TVM", "Ratio"]
    for name in MODELS if tvm else ():
        path = models / f"{name}.tflite"
        commands = [sys.executable, "-m", "relay.cli", "run", path, "--fill", "random"], [tvm, "-c", _TVM, path]
        ours, theirs = time_in_turns(
            3, *(partial(subprocess.run, each, check=True, capture_output=True) for each in commands)
        )
        yield [name, f"{ours:.2f} s", f"{theirs:.1f} s", f"{ours / theirs:.3f}"]


def write_convolutions(count: int, width: int, dtype: str) -> bytes:
    """A chain of 3 by 3 convolutions on an 8 by 8 image of `width` channels."""
    scale, random = 0.02 if dtype == "int8" else None, np.random.default_rng(0)
    images = [Tensor([1, 8, 8, width], dtype, scale, name=f"image{index}") for index in range(count + 1)]

    def layer(data: Tensor, output: Tensor) -> Layer:
        weights = random.integers(-9, 10, (width, 3, 3, width)) / (1 if scale else 20 * width**0.5)
        bias = constant(np.zeros(width), "int32" if scale else dtype)
        options = {"stride_h": 1, "stride_w": 1, "fused_activation_function": 1}
        return Layer("CONV_2D", [data, constant(weights, dtype, scale), bias], output, "Conv2D", **options)

    return file_of(Graph(*map(layer, images, images[1:])))


def tabulate_memory(work: Path) -> Iterator[list[str]]:
    yield ["relay run", "Peak", "Twice the file, plus 200 MB"]
    size = (path := work / "large.tflite").write_bytes(write_convolutions(42, 512, "float32"))
    peak = call_apart(measure_command_peak, "run", path, "--fill", "random")
    yield [f"{size / MB:.0f} MB of float32 convolutions", f"{peak / MB:.0f} MB", f"{2 * size / MB + 200:.0f} MB"]


def tabulate_scale() -> Iterator[list[str]]:
    yield ["Import", "Time", "At 10 times the size", "Time grows"]
    for title, dtype, sizes in (
        ("500 int8 layers", "int8", [(500, 4), (5000, 4)]),
        ("38 MB of float32 weights", "float32", [(4, 512), (40, 512)]),
    ):
        files = [write_convolutions(*size, dtype) for size in sizes]
        small, large = time_in_turns(3, *(partial(relay.frontend.from_tflite, each) for each in files))
        yield [title, f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}x"]


if __name__ == "__main__":
    run_tables(
        __doc__,
        speed=lambda options, work: tabulate_speed(options.models),
        first=lambda options, work: tabulate_first_results(options.models, options.tvm),
        memory=lambda options, work: tabulate_memory(work),
        scale=lambda options, work: tabulate_scale(),
    )
