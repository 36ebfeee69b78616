"""Shows how the time and the memory of `relay.to_onnx` grow at ten times the size. Linux only: it reads /proc.

python bench/export.py
"""

from __future__ import annotations

import tempfile
import time
from collections.abc import Callable, Iterator

import numpy as np
from cpu_growth import write_calls, write_functions, write_lets, write_parameters
from harness import MB, call_apart, read_peak, run_tables

import relay

_IMAGES = "Tensor[(?, 8, 8, 8), int8]"


def _chain(step: str, ty: str, count: int) -> str:
    lines = (f"%{n + 1} = {step.replace('$', f'%{n}')};\n" for n in range(count))
    return f"def @main(%x: {ty}, %w: Tensor[(8, 8, 1, 1), int8]) {{\n%0 = %x;\n{''.join(lines)}%{count}\n}}"


def write_quantized(count: int) -> str:
    sums = 'qnn.conv2d($, %w, 3, 0, 0.1f, 0.1f, channels=8, kernel_size=[1, 1], out_dtype="int32")'
    return _chain(f'qnn.requantize({sums}, 0.01f, 0, 0.3f, 3, out_dtype="int8")', _IMAGES, count)


def write_branches(count: int) -> str:
    return _chain("if (sum($) > 0f) { $ * 0.5f } else { $ + %x }", "Tensor[(4), float32]", count)


def write_weights(megabytes: int) -> relay.Expr:
    total = relay.var("x", shape=(1, 1000))
    for number in range(megabytes // 4):
        total = relay.nn.dense(total, relay.const(np.full((1000, 1000), number, np.float32)))
    return total


SHAPES: dict[str, tuple[Callable[[int], str | relay.Expr], int]] = {
    "calls in a chain": (write_calls, 5_000),
    "lets in a chain": (write_lets, 5_000),
    "global functions": (write_functions, 1_000),
    "parameters": (write_parameters, 2_000),
    "branches": (write_branches, 500),
    "quantized layers": (write_quantized, 100),
    "MB of weights": (write_weights, 40),
}


def measure_export(name: str, size: int) -> list[float]:
    """The processor's time and the added memory, from a checked module to the model's file."""
    relay.to_onnx(relay.parse(write_quantized(1)))
    program = SHAPES[name][0](size)
    module = relay.parse(program) if isinstance(program, str) else relay.IRModule.from_expr(program)
    module = relay.transform.InferType()(module)
    with open("/proc/self/clear_refs", "w") as file:
        file.write("5")  # The peak starts again from here.
    with tempfile.TemporaryDirectory() as folder:
        before, start = read_peak(), time.process_time()
        relay.to_onnx(module, path=f"{folder}/model.onnx")
        return [time.process_time() - start, read_peak() - before]


def tabulate_scale() -> Iterator[list[str]]:
    yield ["Program", "Time", "Memory", "At 10 times the size", "Memory", "Time grows"]
    for name, (_, size) in SHAPES.items():
        found = []
        for scaled, runs in ((size, 3), (10 * size, 1)):
            found.append(np.mean([call_apart(measure_export, name, scaled) for _ in range(runs)], axis=0))
        cells = [cell for seconds, peak in found for cell in (f"{seconds:.2f} s", f"{peak / MB:.0f} MB")]
        yield [f"{size:,} {name}", *cells, f"{found[1][0] / found[0][0]:.1f}x"]


if __name__ == "__main__":
    run_tables(__doc__, scale=lambda options, work: tabulate_scale())
