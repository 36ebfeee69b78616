"""Measures the CUDA target beside a device-to-device copy and PyTorch, in one run and at equal precision.

    python bench/gpu.py [--dtype float16] [--tf32] [--only resnet18] [--json results.json]
    python bench/gpu.py --target cuda-sim --tiny      # proves that this works; its times mean nothing

Every case is first checked against PyTorch's answer. A time is the median of whole calls, each waited for, with inputs
and results on the device. The exit status is 1 if an answer is wrong; a missed goal is only reported.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import networks
import torch

import relay
from relay.cuda.device import Device
from relay.cuda.targets import open_device
from relay.cuda.tensors import DeviceTensor
from relay.ir.types import TensorType
from relay.runtime.files import write_text

_SECONDS_FOR_EACH_TIMING = 0.5


class Case(NamedTuple):
    network: Callable[..., Any]
    shape: tuple[int, ...]
    least_bandwidth: float | None = None
    """The goal of a case that memory bounds, as a share of a copy's. A model's is half of PyTorch eager's time."""
    words: int = 0
    """If the input is tokens, how many kinds there are."""


def cases(*, tiny: bool) -> dict[str, Case]:
    rows, width = (8, 64) if tiny else (1 << 18, 1024)  # 1 GB of float32, beside which a call's overhead is small.
    image = (1, 3, 16, 16) if tiny else (1, 3, 224, 224)
    sizes = (6, 50, 1, 16, 2) if tiny else (128, 30522, 12, 768, 12)
    bert = dict(zip(("length", "words", "layers", "width", "heads"), sizes))
    resnet = partial(networks.resnet, width=4 if tiny else 64)
    return {
        "elementwise": Case(networks.elementwise, (rows, width), 0.85),
        "softmax": Case(networks.softmax, (rows, width), 0.7),
        "layer_norm": Case(partial(networks.layer_norm, width=width), (rows, width), 0.7),
        "resnet18": Case(partial(resnet, depths=(1,) if tiny else (2, 2, 2, 2), bottleneck=False), image),
        "resnet50": Case(partial(resnet, depths=(1,) if tiny else (3, 4, 6, 3), bottleneck=True), image),
        "bert": Case(partial(networks.bert, **bert), (bert["length"],), words=bert["words"]),
    }


def median_seconds(call: Callable[[], object], device: Device, *, tiny: bool) -> float:
    """The first three calls warm up. PyTorch shares the device's stream, so one wait serves for both."""
    times: list[float] = []
    while len(times) < 4 or (not tiny and sum(times[3:]) < _SECONDS_FOR_EACH_TIMING):
        start = time.perf_counter()
        call()
        device.synchronize()
        times.append(time.perf_counter() - start)
    return statistics.median(times[3:])


class Trial:
    """One case, built for Relay and for PyTorch with the same input and weights."""

    def __init__(self, case: Case, options: argparse.Namespace) -> None:
        self.case, self.options, self.device = case, options, open_device(options.target)
        place = "cuda" if options.target == "cuda" else "cpu"
        torch.manual_seed(0)
        if case.words:
            self.input = torch.randint(case.words, case.shape, device=place)
        else:
            self.input = torch.randn(case.shape, device=place, dtype=getattr(torch, options.dtype))
        layers = networks.RelayLayers(options.dtype)
        x = relay.Var("x", TensorType(case.shape, "int64" if case.words else options.dtype))
        body = case.network(layers, x)
        module = relay.IRModule.from_expr(relay.Function([x, *layers.weights], body))
        self.weights = [torch.from_numpy(array).to(place) for array in layers.weights.values()]
        self.shared_input = DeviceTensor.from_dlpack(self.device, self.input)

        start = time.perf_counter()
        params = {var.name_hint: array for var, array in layers.weights.items()}
        self.run = relay.create_executor(mod=module, target=options.target, params=params, tf32=options.tf32).evaluate()
        self.result = torch.from_dlpack(self.run(self.shared_input))
        self.first_call = time.perf_counter() - start

    def eager(self, x: torch.Tensor) -> torch.Tensor:
        return self.case.network(networks.TorchLayers(self.weights), x)

    def time(self, call: Callable[[], object]) -> float:
        return median_seconds(call, self.device, tiny=self.options.tiny)

    def measure(self) -> dict[str, Any]:
        expected = self.eager(self.input).float()
        error = float((self.result.float() - expected).abs().max() / expected.abs().max())
        allowed = 1e-3 if self.options.dtype == "float32" and not self.options.tf32 else 3e-2
        ours, eager = self.time(lambda: self.run(self.shared_input)), self.time(lambda: self.eager(self.input))
        row = {"correct": error <= allowed, "error": error, "first_call_s": self.first_call}
        row |= {"relay_ms": 1e3 * ours, "eager_ms": 1e3 * eager}
        if self.case.least_bandwidth is None:
            return row | {"share_of_eager_time": ours / eager, "meets_goal": ours <= eager / 2}
        source, spare = self.shared_input, self.shared_input.copy()
        copy = self.time(lambda: self.device.copy(spare.address, source.address, source.type.nbytes))
        row |= {"relay_GB/s": 2 * source.type.nbytes / ours / 1e9, "share_of_copy_bandwidth": copy / ours}
        return row | {"meets_goal": copy / ours >= self.case.least_bandwidth}

    def measure_compiled(self) -> dict[str, Any]:
        for weight in self.weights:
            torch._dynamo.mark_static_address(weight)  # As a module's parameters are, or each call would copy them.
        torch.compiler.reset()
        compiled = torch.compile(self.eager, mode="reduce-overhead")
        return {"torch_compile_ms": 1e3 * self.time(lambda: compiled(self.input))}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--target", choices=["cuda", "cuda-sim"], default="cuda")
    parser.add_argument("--dtype", choices=["float32", "float16"], default="float32")
    parser.add_argument("--tf32", action="store_true", help="allow TF32 in both Relay and PyTorch")
    parser.add_argument("--tiny", action="store_true", help="sizes that the simulator runs in seconds")
    parser.add_argument("--only", action="append", choices=list(cases(tiny=True)), help="a case to run; repeatable")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes minutes")
    parser.add_argument("--json", type=Path, help="a file for the results, which is rewritten after each one")
    return parser.parse_args()


@torch.no_grad()
def main() -> int:
    options = parse_options()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = options.tf32
    torch.backends.cudnn.benchmark = True
    setting = {"device": str(open_device(options.target)), "dtype": options.dtype, "tf32": options.tf32}
    if options.target == "cuda" and not torch.cuda.is_available():
        sys.exit("this PyTorch cannot use the GPU")
    results: dict[str, dict[str, Any]] = {}

    def report(name: str, row: dict[str, Any]) -> None:
        if options.target == "cuda-sim":
            row.pop("meets_goal", None)
        results.setdefault(name, {}).update(row)
        shown = (f"{key}={value:.3g}" if isinstance(value, float) else f"{key}={value}" for key, value in row.items())
        print(f"{name:12}", *shown, flush=True)
        if options.json:
            write_text(options.json, json.dumps(results, indent=2))

    report("setting", setting | {"torch": torch.__version__})
    models = {}
    for name, case in cases(tiny=options.tiny).items():
        if name in (options.only or [name]):
            trial = Trial(case, options)
            report(name, trial.measure())
            if case.least_bandwidth is None and not options.no_compile:
                models[name] = trial
    for name, trial in models.items():  # Last, so that a time limit costs nothing else.
        report(name, trial.measure_compiled())
    return int(not all(row.get("correct", True) for row in results.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except relay.RelayError as error:
        sys.exit(str(error))
