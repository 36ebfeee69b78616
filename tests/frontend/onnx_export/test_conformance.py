"""The conformance corpus, exported and run in ONNX Runtime by its own checker."""

import subprocess
import sys

import pytest
from support import CORPUS, needs_corpus


@needs_corpus
@pytest.mark.parametrize(
    "arguments",
    [
        "export_models --match small",
        pytest.param("export --at-least 96", marks=pytest.mark.slow),
        pytest.param("export_models", marks=pytest.mark.pretrained),
    ],
)
def test_each_case_is_right_or_refused(arguments):
    pytest.importorskip("onnxruntime")
    command = [sys.executable, CORPUS.parent / "interchange" / "check.py", *arguments.split(), "--show", "9999"]
    finished = subprocess.run(command, capture_output=True, text=True)
    assert finished.returncode == 0, finished.stdout + finished.stderr
    assert [line for line in finished.stdout.splitlines()[:-1] if ": cannot export " not in line] == []
