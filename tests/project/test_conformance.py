"""The conformance suites beside the checkout, through their own checkers."""

import re
import shlex
import shutil

import pytest
from support import CORPUS, needs_corpus, run_python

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
    finished = run_python(CORPUS / "check.py", *arguments.split(), "--seconds", "600")
    assert finished.stdout, finished.stderr
    *failures, summary = finished.stdout.splitlines()
    assert re.fullmatch(r"(\w+ \d+/\d+(, )?)+", summary)
    assert failures == []


@needs_corpus
@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        "released/check.py",
        "-m pytest -q -p no:cacheprovider test_faults.py",
        "-m pytest -q -p no:cacheprovider faults",
        "corpus/check.py run grad --target native --every 10",
        "corpus/check.py models --match small --target native",
        "corpus/check.py run --target c --every 10 --at-least 75",
        *(
            pytest.param(each, marks=pytest.mark.pretrained)
            for each in (
                "corpus/check.py models --match resnet18 --target native",
                "interchange/check.py tflite",
                "interchange/check.py tflite --target native --every 3",
                "interchange/check.py onnx_models --target native --match minilm",
                "firmware/check.py results --target c",
                "firmware/check.py results --target cortex-m4",
                "firmware/check.py cost",
            )
        ),
    ],
)
def test_a_suite_passes(arguments):
    if arguments.startswith("firmware") and not shutil.which("qemu-system-arm"):
        pytest.skip("QEMU is not installed")
    finished = run_python(*shlex.split(arguments), cwd=CORPUS.parent)
    assert finished.returncode == 0, finished.stdout + finished.stderr
