"""Runs golden tests: Relay files whose comments give inputs and expectations. Each is also printed and parsed again.

  // input: %x = [1f, 2f]        a literal, or a .npy file
  // inputs: weights.npz         a .npz, .safetensors or .params file, matched by name
  // tolerance: rtol=1e-3 atol=0, and steps=1 for integers
  // passes: FoldConstant        applied before anything is compared
  // case: NAME                  starts a case; the four settings above are shared if they precede the first
  // expect: [2f, 4f]            the result of @main: a literal, or a .npy or .npz file
  // expect-type: float32        the type of that result
  // expect-text:                the printed program, on the lines that follow
  //| def @main() { ... }        continues any directive
  // expect-error: WORDS         an error on this line or the next, or `line N: WORDS`, or `anywhere: WORDS`

Leave an expectation empty, and --update fills it in.

example: relay test tests/golden --target cuda-sim
"""

import argparse
import sys
from collections import Counter
from pathlib import Path

from relay.cli.golden.cases import Failure, run_case
from relay.cli.golden.directives import Golden
from relay.cli.golden.files import accept, describe, find_golden_files, read_golden
from relay.cli.plugins import blame_plugins
from relay.cli.programs import make_read_options
from relay.cli.terminal import BOLD, GREEN, RED, print_styled
from relay.ir.errors import RelayError
from relay.runtime.targets import TARGETS, create_backend

_UPDATE_ROUNDS = 2
"""An expectation that gains lines moves the program, and with it the line that an `expect-error` names."""


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", type=Path, metavar="PATH", help="a file, or a folder to search")
    parser.add_argument("--update", action="store_true", help="rewrite the expectations that do not hold")
    parser.add_argument("--target", choices=TARGETS, default="cpu", help="where to run (default cpu)")


def run(options: argparse.Namespace) -> int:
    create_backend(options.target)  # A target that is missing is one error, and not one for each case.
    tally = Counter[str]()
    is_test: dict[Path, bool] = {}
    for path in options.paths:
        files = find_golden_files(path)
        for file in files:
            if file not in is_test:
                is_test[file] = _test_file(file, options, tally)
        if not any(is_test[file] for file in files):
            _fail(str(path), "there are no tests here: no file has an expectation, such as `// expect:`", tally)
    summary = ", ".join(f"{count} {outcome}" for outcome, count in sorted(tally.items()))
    print_styled(summary, RED if tally["failed"] else GREEN, sys.stdout)
    return 1 if tally["failed"] else 0


def _test_file(path: Path, options: argparse.Namespace, tally: Counter[str]) -> bool:
    """Reports on a file, and says whether it is meant as a test."""
    try:
        golden = original = read_golden(path)
        outcomes = _outcomes(golden, options)
        for _ in range(_UPDATE_ROUNDS if options.update else 0):
            updated = accept(golden, (failure for failures in outcomes for failure in failures))
            if updated is not golden:
                golden, outcomes = updated, _outcomes(updated, options)
    except RelayError as error:
        _fail(str(path), str(error), tally)
        return True
    for case, before, failures in zip(golden.cases, original.cases, outcomes):
        title = f"{path}, case {case.name}" if case.name else str(path)
        is_updated = [each.value for each in case.directives] != [each.value for each in before.directives]
        if is_updated:
            print(f"updated {title}")
        if failures:
            _fail(title, "\n".join(describe(failure, golden, options.target) for failure in failures), tally)
        else:
            tally["updated" if is_updated else "passed" if case.directives else "with no expectation"] += 1
    return golden.has_expectations


def _outcomes(golden: Golden, options: argparse.Namespace) -> list[list[Failure]]:
    with blame_plugins():
        return [run_case(golden, case, options.target, make_read_options(options)) for case in golden.cases]


def _fail(title: str, details: str, tally: Counter[str]) -> None:
    tally["failed"] += 1
    print_styled(f"FAILED {title}", BOLD, sys.stdout)
    for line in details.split("\n"):
        print_styled(line, {"-": RED, "+": GREEN}.get(line[:1]), sys.stdout)
    print(flush=True)
