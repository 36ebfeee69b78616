"""The conformance corpus, through its own checker."""

import re
import subprocess
import sys

import pytest
from support import CORPUS, needs_corpus

# docs/compatibility.md explains each of these.
EXCEPTIONS = {
    "grad/arange-9d64c2",
    "passes/FoldConstant-533e94",
    "run/language-5f9127",
    "run/language-657f28",
    "run/language-b48814",
    "run/language-da99be",
    "run/nn.dense-7e4bb6",
}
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
    assert [line for line in failures if line.partition(":")[0] not in EXCEPTIONS] == []
