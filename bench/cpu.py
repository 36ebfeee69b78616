"""Times relay-ir beside TVM 0.19, PyTorch and ONNX Runtime, then measures its memory and how it scales.

    python bench/cpu.py [--tvm PYTHON] [--models DIR] [--only speed|memory|scale]

DIR has bert.relay, minilm.relay and resnet18.relay, as TVM's frontends import them. Weights are random. A peer that is
not installed is skipped, as are the rows that need a model that is not there.
"""

from __future__ import annotations

import re
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import NamedTuple

import cpu_growth
import numpy as np
from cpu_timings import LOOP_TURNS
from harness import run_tables

import relay
from relay.runtime.random_inputs import fill_value

HERE = Path(__file__).parent
_ROUNDS, _TOO_LONG_TO_REPEAT = 5, 20


class Row(NamedTuple):
    title: str
    task: str
    model: str | None
    goal: tuple[str, float]
    """A peer, and the most that our time may be of its time."""
    other_peers: tuple[str, ...] = ()


ROWS = [
    Row("relay check of BERT, whole process", "check_once", "bert", ("TVM", 0.25)),
    Row("Parse and check BERT", "check", "bert", ("TVM", 1)),
    Row("Print BERT", "print", "bert", ("TVM", 0.3)),
    Row("Parse and check 100,000 calls", "check", "chain", ("TVM", 0.5)),
    Row("ResNet-18 to first result, whole process", "run_once", "resnet18", ("TVM", 0.05)),
    Row("ResNet-18, each later run", "run", "resnet18", ("PyTorch", 1.1), ("ONNX Runtime", "TVM")),
    Row("MiniLM, each later run", "run", "minilm", ("PyTorch", 1.2), ("ONNX Runtime", "TVM")),
    Row("One turn of a scalar loop", "loop", None, ("TVM", 1)),
]


def prepare_models(models: Path, work: Path) -> Path:
    """Writes each program and its inputs into `work`, and under `work/TVM` with names that TVM can read."""
    texts = {path.stem: path.read_text(encoding="utf-8-sig") for path in models.glob("*.relay")}
    texts = {row.model: texts[row.model] for row in ROWS if row.model in texts} | {
        "chain": cpu_growth.write_calls(100_000)
    }
    (work / "TVM").mkdir(exist_ok=True)
    for name, text in texts.items():
        (work / f"{name}.relay").write_text(text, encoding="utf-8")
        renamed = re.sub(r"%[^\W\d](?:[\w.]|::|:(?=\d))*", lambda found: re.sub("[.:]", "_", found[0]), text)
        (work / "TVM" / f"{name}.relay").write_text(renamed, encoding="utf-8")
        if name in ("resnet18", "minilm"):
            generator, params = np.random.default_rng(0), relay.parse(text)["main"].params
            np.savez(
                work / f"{name}.npz", **{p.name_hint: fill_value(p.checked_type, "random", generator) for p in params}
            )
    return work


def time_row(row: Row, engine: str, python: str, work: Path) -> float:
    arguments = [str((work / "TVM" if engine == "TVM" else work) / f"{row.model}.relay")] if row.model else []
    arguments += [str(work / f"{row.model}.npz")] if row.task.startswith("run") else []
    command = [python, str(HERE / "cpu_timings.py"), engine, row.task, *arguments]
    if engine == "relay-ir" and row.task.endswith("once"):
        options = ["check", *arguments] if row.task == "check_once" else ["run", arguments[0], "--inputs", arguments[1]]
        command = [python, "-m", "relay.cli", *options]
    start = time.perf_counter()
    finished = subprocess.run(command, capture_output=True, text=True)
    if finished.returncode:
        sys.exit(f"{engine} failed at {row.title}:\n{finished.stderr[-2000:]}")
    if row.task.endswith("once"):
        return time.perf_counter() - start
    return float(finished.stdout.split()[-1]) / (LOOP_TURNS if row.task == "loop" else 1)


def tabulate_speed(pythons: dict[str, str], work: Path) -> Iterator[list[str]]:
    """The engines take turns, so that a change in the machine's load falls on all of them."""
    yield ["Work", "relay-ir", "Peer", "Its time", "Ratio", "Goal"]
    for row in ROWS:
        if row.model and not (work / f"{row.model}.relay").exists():
            continue
        times: dict[str, list[float]] = {name: [] for name in ("relay-ir", row.goal[0], *row.other_peers)}
        turns = [name for name in times if name in pythons] * _ROUNDS
        spent = dict.fromkeys(turns, 0.0)
        for engine in turns:
            if spent[engine] < _TOO_LONG_TO_REPEAT:
                start = time.perf_counter()
                times[engine].append(time_row(row, engine, pythons[engine], work))
                spent[engine] += time.perf_counter() - start
        ours = statistics.median(times.pop("relay-ir"))
        for peer, found in times.items():
            theirs = statistics.median(found) if found else None
            compared = [_format_time(theirs), f"{ours / theirs:.2g}"] if theirs else ["skipped", ""]
            is_goal = peer == row.goal[0]
            goal = f"{row.goal[1]}{', missed' if theirs and ours > row.goal[1] * theirs else ''}"
            yield [row.title, _format_time(ours), peer, *compared, goal] if is_goal else ["", "", peer, *compared, ""]


def _format_time(time: float) -> str:
    return f"{time:.3g} s" if time >= 1 else f"{time * 1e3:.3g} ms" if time >= 1e-3 else f"{time * 1e6:.3g} µs"


def find_pythons(tvm: str | None) -> dict[str, str]:
    needs = {"relay-ir": [], "PyTorch": ["torch"], "ONNX Runtime": ["torch", "onnx", "onnxruntime"]}
    pythons = {engine: sys.executable for engine, modules in needs.items() if all(map(find_spec, modules))}
    return pythons | ({"TVM": tvm} if tvm else {})


if __name__ == "__main__":
    run_tables(
        __doc__,
        "corpus/models",
        speed=lambda options, work: tabulate_speed(find_pythons(options.tvm), prepare_models(options.models, work)),
        memory=lambda options, work: cpu_growth.tabulate_memory(prepare_models(options.models, work)),
        scale=lambda options, work: cpu_growth.tabulate_scale(work),
    )
