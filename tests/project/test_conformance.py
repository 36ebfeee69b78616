"""The conformance suites beside the checkout, through their own checkers."""

import re
import shlex
import subprocess
import sys

import pytest
from support import CORPUS, needs_corpus

PRETRAINED = ["models", "models --match resnet18 --target cuda-sim", "models --match minilm --target cuda-sim"]


@needs_corpus
@pytest.mark.parametrize(
    "arguments",
    [
        *("text", "types", "equal edge wild", "run", "grad", "passes", "models --match small"),
        "run grad --target cuda-sim --every 10",
        "models --match small --target cuda-sim",
        *(pytest.param(each, marks=pytest.mark.pretrained) for each in PRETRAINED),
    ],
)
def test_corpus(arguments):
    command = [sys.executable, CORPUS / "check.py", *arguments.split(), "--seconds", "600"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.stdout, finished.stderr
    *failures, summary = finished.stdout.splitlines()
    assert re.fullmatch(r"(\w+ \d+/\d+(, )?)+", summary)
    assert failures == []


def run_shared(*arguments):
    return subprocess.run([sys.executable, *arguments], cwd=CORPUS.parent, capture_output=True, text=True)


@needs_corpus
@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "released/check.py",
        "-m pytest -q -p no:cacheprovider test_faults.py",
        "-m pytest -q -p no:cacheprovider faults",
        pytest.param("interchange/check.py tflite", marks=pytest.mark.pretrained),
    ],
)
def test_a_suite_passes_whole(arguments):
    finished = run_shared(*shlex.split(arguments))
    assert finished.returncode == 0, finished.stdout + finished.stderr
