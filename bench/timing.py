"""What the benchmarks of TFLite models and of generated C share."""

import argparse
import os
import statistics
import tempfile
import time
from collections.abc import Callable, Iterable
from pathlib import Path

from relay.cli.terminal import format_table


def time_in_turns(rounds: int, *tasks: Callable[[], object]) -> list[float]:
    """Each task's median time on the processor, its child processes included."""

    def read_clock() -> float:
        return time.process_time() + sum(os.times()[2:4])

    def measure(task: Callable[[], object]) -> float:
        start = read_clock()
        task()
        return read_clock() - start

    return [statistics.median(times) for times in zip(*(list(map(measure, tasks)) for _ in range(rounds)))]


def run_tables(description: str, **tables: Callable[[argparse.Namespace, Path], Iterable[list[str]]]) -> None:
    """Prints each table. It is made from the options and a scratch folder."""
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--tvm", metavar="PYTHON", help="a Python that has TVM 0.19")
    shared = Path(__file__).parents[2] / "shared/interchange/tflite"
    parser.add_argument("--models", metavar="DIR", type=Path, default=shared, help="a folder of .tflite files")
    parser.add_argument("--only", choices=tables)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        for name in [options.only] if options.only else tables:
            print(format_table(list(tables[name](options, Path(folder)))), end="\n\n", flush=True)
