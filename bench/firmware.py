"""Measures stand-alone C on MLPerf Tiny's int8 models beside CMSIS-NN, and the time of `relay compile` beside TVM's.

    python bench/firmware.py [--tvm PYTHON] [--models DIR] [--only cost|time|scale]

It needs the cross-compilers and QEMU of docs/firmware.md. PYTHON needs the package `tflite` beside TVM.
"""

from __future__ import annotations

import statistics
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
from harness import run_tables, time_in_turns
from tflite_models import write_convolutions

import relay
from relay.interp.backend import KernelCosts

CORES = ("cortex-m4", "cortex-m55", "rv32")
CMSIS_NN = {
    "ad01_int8": (580_153, 147_139, 1_474_335, 278_480, 1_196),
    "kws_ref_model": (7_694_223, 1_781_522, 16_237_756, 53_840, 17_028),
    "pretrainedResnet_quant": (29_859_259, 4_806_729, 65_284_531, 103_332, 52_228),
    "vww_96_int8": (24_092_532, 6_423_773, 48_590_640, 269_880, 57_092),
    "str_ww_ref_model": (2_223_875, 407_307, 5_669_659, 80_136, 10_976),
}
"""Instructions on each core, then flash and RAM on the M4: commit 99f736a, called layer by layer, with GCC 12.2."""
_TVM = """
import sys, tempfile, tflite, tvm
from tvm import relay
from tvm.relay.backend import Executor, Runtime
module, params = relay.frontend.from_tflite(tflite.Model.GetRootAs(open(sys.argv[1], "rb").read()))
executor = Executor("aot", {"interface-api": "c", "unpacked-api": True})
with tvm.transform.PassContext(opt_level=3, config={"tir.disable_vectorize": True, "tir.usmp.enable": True}):
    relay.build(module, "c", executor=executor, runtime=Runtime("crt"), params=params)
"""


def measure_costs(path: Path, core: str) -> KernelCosts:
    module, params = relay.frontend.from_tflite(path)
    data = np.random.default_rng(0).integers(-128, 128, module["main"].params[0].type_annotation.shape, np.int8)
    executor = relay.create_executor(mod=module, params=params, target=core)
    executor.backend.costs = costs = KernelCosts()
    assert np.array_equal(executor.evaluate()(data), relay.create_executor(mod=module, params=params).evaluate()(data))
    return costs


def tabulate_costs(models: Path) -> Iterator[list[str]]:
    yield ["Model", *(f"{core}, instructions" for core in CORES), "M4 flash", "M4 RAM"]
    ratios = []
    for name, peer in CMSIS_NN.items():
        costs = [measure_costs(models / f"{name}.tflite", core) for core in CORES]
        ours = [
            *(int(sum(kernel.total for kernel in each.kernels.values())) for each in costs),
            *costs[0].memory.values(),
        ]
        ratios.append(np.divide(ours, peer))
        yield [name, *(f"{figure:,} ({ratio:.2f})" for figure, ratio in zip(ours, ratios[-1]))]
    yield ["Geometric mean", *(f"{statistics.geometric_mean(column):.2f}" for column in zip(*ratios))]


def compile_model(path: Path, work: Path) -> None:
    command = [sys.executable, "-m", "relay.cli", "compile", path, "--target", "cortex-m4", "-o", work]
    subprocess.run(command, check=True, capture_output=True)


def tabulate_times(models: Path, tvm: str | None, work: Path) -> Iterator[list[str]]:
    yield ["Whole process", "relay compile", "TVM's import and build", "Ratio"]
    for name in CMSIS_NN if tvm else ():
        path = models / f"{name}.tflite"
        build = partial(subprocess.run, [tvm, "-c", _TVM, path], check=True, capture_output=True)
        ours, theirs = time_in_turns(3, partial(compile_model, path, work), build)
        yield [name, f"{ours:.2f} s", f"{theirs:.1f} s", f"{ours / theirs:.2f}"]


def tabulate_growth(work: Path) -> Iterator[list[str]]:
    yield ["relay compile", "Time", "At 10 times the size", "Time grows"]
    for title, sizes in ("100 layers", [(100, 8), (1000, 8)]), ("1.2 MB of weights", [(8, 128), (8, 404)]):
        paths = [work / f"{count}_{width}.tflite" for count, width in sizes]
        for path, size in zip(paths, sizes):
            path.write_bytes(write_convolutions(*size, "int8"))
        small, large = time_in_turns(3, *(partial(compile_model, path, work) for path in paths))
        yield [title, f"{small:.2f} s", f"{large:.2f} s", f"{large / small:.1f}x"]


if __name__ == "__main__":
    run_tables(
        __doc__,
        cost=lambda options, work: tabulate_costs(options.models),
        time=lambda options, work: tabulate_times(options.models, options.tvm, work),
        scale=lambda options, work: tabulate_growth(work),
    )
