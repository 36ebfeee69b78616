"""What the benchmarks share: options, timing in turns, and processes of their own. Linux only: it reads /proc."""

import argparse
import inspect
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import Any

import relay
from relay.cli.main import main as run_relay
from relay.cli.terminal import format_table
from relay.ir.traversal import post_order
from relay.ir.types import tensors_in

MB = 1e6
SHARED = Path(__file__).resolve().parents[2] / "shared"


def run_tables(
    description: str,
    models: str = "interchange/tflite",
    **tables: Callable[[argparse.Namespace, Path], Iterable[list[str]]],
) -> None:
    """Prints each table. It is made from the options and a scratch folder."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tvm", metavar="PYTHON", help="a Python that has TVM 0.19")
    parser.add_argument("--models", metavar="DIR", type=Path, default=SHARED / models, help="the folder of the models")
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):
        os.environ.pop(name, None)  # They would hold NumPy to an older processor than the peers use.
    os.environ["TOPHUB_LOCATION"] = "NONE"  # TVM would spend its time on a download of tuning logs.
    with tempfile.TemporaryDirectory() as folder:
        # An installed package has its bytecode, whatever a checkout's settings are.
        os.environ.update(PYTHONDONTWRITEBYTECODE="", PYTHONPYCACHEPREFIX=f"{folder}/bytecode")
        for name in [options.only] if options.only else tables:
            print(format_table(list(tables[name](options, Path(folder)))), end="\n\n", flush=True)


def read_processor_time() -> float:
    """That of this process and its children."""
    return time.process_time() + sum(os.times()[2:4])


def time_in_turns(
    rounds: int,
    *tasks: Callable[[], object],
    clock: Callable[[], float] = read_processor_time,
    summarize: Callable[[Sequence[float]], float] = statistics.median,
) -> list[float]:
    """Each task's time. They take turns, so that a change in the machine's load falls on all of them."""

    def measure(task: Callable[[], object]) -> float:
        start = clock()
        task()
        return clock() - start

    return [summarize(times) for times in zip(*(list(map(measure, tasks)) for _ in range(rounds)))]


def call_apart(function: Callable[..., Any], *args: object) -> Any:
    """Calls a benchmark's function in a new process. Arguments and the result travel as JSON, paths as text."""
    file = Path(inspect.getfile(function)).resolve()
    script = (
        f"import json, sys; sys.path.insert(0, sys.argv[1]); from {file.stem} import {function.__name__} as function;"
        "print(json.dumps(function(*json.loads(sys.argv[2]))))"
    )
    output = subprocess.check_output([sys.executable, "-c", script, file.parent, json.dumps(args, default=str)])
    return json.loads(output.splitlines()[-1])


def read_peak() -> float:
    """The most memory that this process has held, mapped files included."""
    return 1024 * int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0])


def measure_command_peak(*arguments: str) -> float:
    """Give it to `call_apart`."""
    if status := run_relay(list(arguments)):
        sys.exit(status)
    return read_peak()


def count_live_bytes(function: relay.Function) -> int:
    """The most that a straight-line function's calls hold at once, in the order of evaluation."""
    order = [node for node in post_order(function.body) if isinstance(node, relay.Call | relay.TupleGetItem)]
    last_users = {child: node for node in order for child in node.children}
    live: dict[relay.Expr, int] = {}
    most = 0
    for node in order:
        live[node] = sum(tensor.nbytes for tensor in tensors_in(node.checked_type))
        most = max(most, sum(live.values()))
        live = {held: size for held, size in live.items() if last_users.get(held) is not node}
    return most
