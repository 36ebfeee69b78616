"""Measures the CUDA target beside a device-to-device copy and PyTorch, in one run and at equal precision.

    python bench/gpu.py [--dtype float16] [--tf32] [--only resnet18] [--json results.json]
    python bench/gpu.py --target cuda-sim --tiny      # proves that this works; its times mean nothing

Every case is first checked against PyTorch's answer. A time is the median of whole calls, each waited for, with inputs
and results on the device, and with the inputs taken in turn from several buffers. In float32, a network of convolutions
is also timed as PyTorch runs it by default, in TF32. The exit status is 1 if an answer is wrong; a missed goal is only
reported.
"""

from __future__ import annotations

import argparse
import json
import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import networks
import torch

import relay
from relay.cuda.device import CudaDevice
from relay.cuda.targets import open_device
from relay.cuda.tensors import DeviceTensor
from relay.ir.support.files import write_text
from relay.ir.types import TensorType

_SECONDS_FOR_EACH_TIMING = 0.5
_INPUTS, _INPUT_BYTES = 9, 2 << 30
"""How many buffers the inputs come from, and the most that they may take together."""


class Case(NamedTuple):
    network: Callable[..., Any]
    shape: tuple[int, ...]
    least_bandwidth: float | None = None
    """The goal of a case that memory bounds, as a share of a copy's."""
    most_time: float | None = None
    """The goal of a model, as a share of PyTorch eager's."""
    words: int = 0
    """If the input is tokens, how many kinds there are."""
    convolves: bool = False
    operations: int = 0
    """If it is one product, its multiplications and additions."""


def cases(*, tiny: bool) -> dict[str, Case]:
    rows, width = (8, 64) if tiny else (1 << 18, 1024)  # 1 GB of float32, beside which a call's overhead is small.
    image, side = ((3, 16, 16), 32) if tiny else ((3, 224, 224), 4096)
    sizes = (6, 50, 1, 16, 2) if tiny else (128, 30522, 12, 768, 12)
    bert = dict(zip(("length", "words", "layers", "width", "heads"), sizes))
    found = {
        "elementwise": Case(networks.elementwise, (rows, width), 0.85),
        "softmax": Case(networks.softmax, (rows, width), 0.7),
        "layer_norm": Case(partial(networks.layer_norm, width=width), (rows, width), 0.7),
        "product": Case(partial(networks.product, width=side), (side, side), operations=2 * side**3),
    }
    for suffix, batch, goal in ("", 1, 0.5), ("_batch32", 2 if tiny else 32, 1):
        for depth, network in networks.RESNETS.items():
            resnet = partial(network, depths=(1,), width=4) if tiny else network
            found[f"resnet{depth}{suffix}"] = Case(resnet, (batch, *image), most_time=goal, convolves=True)
        tokens = (batch, bert["length"])
        found["bert" + suffix] = Case(partial(networks.bert, **bert), tokens, most_time=goal, words=bert["words"])
    return found


def build(case: Case, dtype: str) -> tuple[relay.IRModule, dict[str, Any]]:
    """The module, and its weights by name."""
    layers, x = networks.RelayLayers(dtype), relay.Var("x", TensorType(case.shape, "int64" if case.words else dtype))
    body = case.network(layers, x)
    module = relay.IRModule.from_expr(relay.Function([x, *layers.weights], body))
    return module, {var.name_hint: array for var, array in layers.weights.items()}


def median_seconds(call: Callable[[], object], device: CudaDevice, *, tiny: bool) -> float:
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
        module, params = build(case, options.dtype)
        self.weights = [torch.from_numpy(array).to(place) for array in params.values()]
        torch.manual_seed(0)
        draw = (
            partial(torch.randint, case.words)
            if case.words
            else partial(torch.randn, dtype=getattr(torch, options.dtype))
        )
        self.inputs = [draw(case.shape, device=place)]
        self.inputs += [
            draw(case.shape, device=place) for _ in range(1, min(_INPUTS, _INPUT_BYTES // self.inputs[0].nbytes))
        ]
        self.shared_inputs = [DeviceTensor.from_dlpack(self.device, x) for x in self.inputs]

        start = time.perf_counter()
        self.run = relay.create_executor(mod=module, target=options.target, params=params, tf32=options.tf32).evaluate()
        self.run(self.shared_inputs[0])
        self.first_call = time.perf_counter() - start

    def eager(self, x: torch.Tensor) -> torch.Tensor:
        return self.case.network(networks.TorchLayers(self.weights), x)

    def time(self, call: Callable[[Any], object], inputs: Sequence[Any]) -> float:
        turns = cycle(inputs)
        return median_seconds(lambda: call(next(turns)), self.device, tiny=self.options.tiny)

    def error(self) -> float:
        """For an input that is not where the first call's was."""
        result, expected = torch.from_dlpack(self.run(self.shared_inputs[-1])), self.eager(self.inputs[-1])
        return float((result - expected).abs().max() / expected.abs().max())

    def measure(self) -> dict[str, Any]:
        case, is_exact, error = self.case, self.options.dtype == "float32" and not self.options.tf32, self.error()
        ours, eager = self.time(self.run, self.shared_inputs), self.time(self.eager, self.inputs)
        row = {"correct": error <= (1e-3 if is_exact else 3e-2), "error": error, "first_call_s": self.first_call}
        row |= {"relay_ms": 1e3 * ours, "eager_ms": 1e3 * eager, "share_of_eager_time": ours / eager}
        if case.convolves and is_exact:
            with torch.backends.cudnn.flags(enabled=True, benchmark=True, allow_tf32=True):
                row["eager_default_ms"] = 1e3 * self.time(self.eager, self.inputs)
        if case.operations:
            row["relay_TFLOP/s"] = case.operations / ours / 1e12
        if case.most_time:
            row["meets_goal"] = ours / eager <= case.most_time
        if case.least_bandwidth:
            spare = self.shared_inputs[0].copy()
            copy = self.time(lambda x: self.device.copy(spare.address, x.address, x.nbytes), self.shared_inputs)
            row |= {"relay_GB/s": 2 * spare.nbytes / ours / 1e9, "share_of_copy_bandwidth": copy / ours}
            row["meets_goal"] = copy / ours >= case.least_bandwidth
        return row

    def measure_compiled(self) -> dict[str, Any]:
        for weight in self.weights:
            torch._dynamo.mark_static_address(weight)  # As a module's parameters are, or each call would copy them.
        torch.compiler.reset()
        return {"torch_compile_ms": 1e3 * self.time(torch.compile(self.eager, mode="reduce-overhead"), self.inputs)}


def measure_decoder(options: argparse.Namespace) -> dict[str, Any]:
    """The median time for a token of DistilGPT2's shape, with a cache that grows and stays on the device."""
    sizes = {"words": 50, "width": 16, "heads": 2} if options.tiny else networks.DISTILGPT2
    count, tokens = (2, 6) if options.tiny else (2 * networks.DISTILGPT2_LAYERS, 128)
    device, place = open_device(options.target), "cuda" if options.target == "cuda" else "cpu"
    layers, (heads, channels) = networks.RelayLayers(options.dtype), (sizes["heads"], sizes["width"] // sizes["heads"])
    inputs = [relay.Var(name, TensorType((1,), "int64")) for name in ("token", "position")]
    inputs += [relay.Var(f"past{n}", TensorType((heads, relay.Any(), channels), options.dtype)) for n in range(count)]
    body = relay.Tuple(networks.decoder(layers, *inputs, **sizes))
    module, params = (
        relay.Function([*inputs, *layers.weights], body),
        {v.name_hint: w for v, w in layers.weights.items()},
    )
    run = relay.create_executor(mod=module, target=options.target, params=params, tf32=options.tf32).evaluate()
    weights = [torch.from_numpy(array).to(place) for array in params.values()]

    def generate(step: Callable[..., Sequence[Any]], share: Callable[[torch.Tensor], Any]) -> tuple[list[float], Any]:
        cache = [share(torch.ones(heads, 4, channels, dtype=weights[0].dtype, device=place)) for _ in range(count)]
        times = []
        for number in (share(torch.tensor([n], device=place)) for n in range(tokens)):
            start = time.perf_counter()
            logits, *cache = step(number, number, *cache)
            device.synchronize()
            times.append(time.perf_counter() - start)
        return times, torch.from_dlpack(logits)

    ours, result = generate(run, partial(DeviceTensor.from_dlpack, device))
    eager, expected = generate(lambda *xs: networks.decoder(networks.TorchLayers(weights), *xs, **sizes), lambda x: x)
    error, is_exact = float((result - expected).abs().max() / expected.abs().max()), options.dtype == "float32"
    ours_ms, eager_ms = (1e3 * statistics.median(times[3:]) for times in (ours, eager))
    row = {"correct": error <= (1e-3 if is_exact and not options.tf32 else 3e-2), "error": error}
    row |= {"first_tokens_s": sum(ours[:3]), "slowest_later_ms": 1e3 * max(ours[3:])}
    return row | {"relay_ms": ours_ms, "eager_ms": eager_ms, "share_of_eager_time": ours_ms / eager_ms}


def parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--target", choices=["cuda", "cuda-sim"], default="cuda")
    parser.add_argument("--dtype", choices=["float32", "float16"], default="float32")
    parser.add_argument("--tf32", action="store_true", help="allow TF32 in both Relay and PyTorch")
    parser.add_argument("--tiny", action="store_true", help="sizes that the simulator runs in seconds")
    parser.add_argument("--only", action="append", choices=[*cases(tiny=True), "decoder"], help="a case; repeatable")
    parser.add_argument("--no-compile", action="store_true", help="leave out torch.compile, which takes minutes")
    parser.add_argument("--json", type=Path, help="a file for the results, which is rewritten after each one")
    return parser.parse_args()


@torch.no_grad()
def main() -> int:
    options = parse_options()
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = options.tf32
    torch.backends.cudnn.benchmark = True
    device = open_device(options.target)
    setting = {"device": str(device), "arch": device.chip.arch, "dtype": options.dtype, "tf32": options.tf32}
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

    report("setting", setting | {"torch": torch.__version__, "cuda": torch.version.cuda})
    models = {}
    for name, case in cases(tiny=options.tiny).items():
        if name in (options.only or [name]):
            trial = Trial(case, options)
            report(name, trial.measure())
            if case.most_time and case.shape[0] == 1 and not options.no_compile:
                models[name] = trial
            del trial
            torch.cuda.empty_cache()  # What PyTorch keeps for itself is lost to Relay.
    if "decoder" in (options.only or ["decoder"]):
        report("decoder", measure_decoder(options))
    for name, trial in models.items():  # Last, so that a time limit costs nothing else.
        report(name, trial.measure_compiled())
    return int(not all(row.get("correct", True) for row in results.values()))


if __name__ == "__main__":
    try:
        sys.exit(main())
    except relay.RelayError as error:
        sys.exit(str(error))
