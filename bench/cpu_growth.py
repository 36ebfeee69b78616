"""For cpu.py: peak memory against its bounds, and time and memory at ten times the size."""

from __future__ import annotations

import pickle
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from harness import MB, call_apart, count_live_bytes, measure_command_peak, read_peak

import relay

_HEAD = '#[version = "0.0.5"]\ndef @main(%x: Tensor[(4), float32]) {\n'


def write_calls(length: int) -> str:
    lines = (f"%{n + 1} = add(%{n}, %x);\n" for n in range(length))
    return f"{_HEAD}%0 = %x;\n{''.join(lines)}%{length}\n}}\n"


def write_lets(length: int) -> str:
    lines = (f"let %v{n + 1} = add(%v{n}, %x);\n" for n in range(length))
    return f"{_HEAD}let %v0 = %x;\n{''.join(lines)}%v{length}\n}}\n"


def write_functions(count: int) -> str:
    lines = (f"def @f{n}(%x: Tensor[(4), float32]) {{ @f{n + 1}(%x) + %x }}\n" for n in range(count))
    return f"{_HEAD}@f0(%x) }}\n{''.join(lines)}def @f{count}(%x: Tensor[(4), float32]) {{ %x }}"


def write_parameters(count: int) -> str:
    names = [f"%w{n}" for n in range(count)]
    declared = ", ".join(f"{name}: Tensor[(4), float32]" for name in names)
    return f"def @main({declared}) {{ concatenate(({', '.join(names)})) }}"


def write_recursion(depth: int) -> str:
    count = "let %count = fn (%n: int32) -> int32 { if (%n == 0) { 0 } else { 1 + %count(%n - 1) } };"
    return f"{_HEAD}{count} %count({depth}) }}"


def write_weights(megabytes: int) -> str:
    generator, total = np.random.default_rng(0), relay.var("x", shape=(1, 1000))
    for _ in range(megabytes // 4):
        total = relay.nn.dense(total, relay.const(generator.random((1000, 1000), np.float32) / 500))
    return relay.IRModule.from_expr(total).astext()


SHAPES: dict[str, tuple[Callable[[int], str], int]] = {
    "calls in a chain": (write_calls, 10_000),
    "lets in a chain": (write_lets, 10_000),
    "global functions": (write_functions, 2_000),
    "parameters": (write_parameters, 2_000),
    "calls in progress": (write_recursion, 50_000),
    "MB of embedded weights": (write_weights, 40),
}


def exercise_program(path: str) -> list[float]:
    """The time and the added memory to parse, check, print, compare, hash, pickle, run and free a program."""

    def work(text: str) -> None:
        module = relay.transform.InferType()(relay.parse(text))
        module.astext()
        assert relay.structural_equal(module, pickle.loads(pickle.dumps(module))) and relay.structural_hash(module)
        inputs = [np.ones(param.checked_type.shape, np.float32) for param in module["main"].params]
        relay.create_executor(mod=module).evaluate()(*inputs)

    work(write_calls(2))
    before, start = read_peak(), time.perf_counter()
    work(Path(path).read_text(encoding="utf-8-sig"))
    return [time.perf_counter() - start, read_peak() - before]


def measure_python_peak(path: str) -> float:
    module = relay.transform.InferType()(relay.load(path))
    text = module.astext()
    relay.create_executor(mod=module).evaluate()(np.ones(module["main"].params[0].checked_type.shape, np.float32))
    del text
    return read_peak()


def tabulate_scale(work: Path) -> Iterator[list[str]]:
    yield ["Program", "Time", "Memory", "At 10 times the size", "Memory", "Time grows", "Memory grows"]
    for name, (write, size) in SHAPES.items():
        found = []
        for scaled, runs in ((size, 6), (10 * size, 2)):  # The best of short runs would be luckier than that of long.
            (path := work / "scaled.relay").write_text(write(scaled), encoding="utf-8")
            found.append(np.mean([call_apart(exercise_program, path) for _ in range(runs)], axis=0))
        cells = [cell for seconds, peak in found for cell in (f"{seconds:.2f} s", f"{peak / MB:.0f} MB")]
        yield [f"{size:,} {name}", *cells, *(f"{large / small:.1f}x" for small, large in zip(*found))]


def tabulate_memory(work: Path) -> Iterator[list[str]]:
    from safetensors.numpy import save_file

    def row(title: str, bound: float, *args: object, measure: Callable[..., float] = measure_command_peak) -> list[str]:
        peak = call_apart(measure, *args)
        return [title, f"{peak / MB:.0f} MB", f"{bound / MB:.0f} MB{', missed' if peak > bound else ''}"]

    yield ["Command", "Peak", "Bound"]
    for program in (work / f"{name}.relay" for name in ("resnet18", "minilm", "bert")):
        if program.exists():
            main = relay.transform.InferType()(relay.load(program))["main"]
            inputs = {p.name_hint: np.ones(p.checked_type.shape, p.checked_type.dtype) for p in main.params}
            save_file(inputs, stored := work / "inputs.safetensors")
            bound = stored.stat().st_size + 2 * count_live_bytes(main) + 150 * MB
            yield row(f"relay run of {program.name}", bound, "run", program, "--inputs", stored)
    # One character outside Latin-1 would have Python hold all the text at four bytes a character.
    (program := work / "embedded.relay").write_text(f"// \N{SATELLITE}\n{write_weights(400)}", encoding="utf-8")
    for command in ["check"], ["print", "-o", work / "printed.relay"], ["run", "--fill", "ones"]:
        yield row(f"relay {command[0]} with 400 MB of embedded weights", 1600 * MB, *command, program)
    yield row("All three in Python, printing to a string", 1600 * MB, program, measure=measure_python_peak)
