"""The conformance corpus, through its own checker."""

import re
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
