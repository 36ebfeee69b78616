"""`relay convert`."""

from pathlib import Path

import numpy as np
import pytest
from layered_model import INPUTS, MODEL, floats


@pytest.fixture
def command(command):
    Path("m.relay").write_text(MODEL)
    np.savez("in.npz", **floats(INPUTS))
    return command


@pytest.mark.parametrize("words", [["print"], ["convert"], ["opt", "-p", "InferType"]])
def test_only_a_program_is_rewritten_in_place(command, words):
    Path("log.relay").write_text(f"before\n{MODEL}after\n{MODEL}")
    command("convert", "m.relay", "-o", "m.onnx")
    kept = {path: path.read_bytes() for path in map(Path, ["log.relay", "m.onnx", "in.npz"])}
    for arguments in (
        ["log.relay", "--nth", "1", "-o", "log.relay"],
        ["m.onnx", "-o", "m.onnx"],
        ["m.relay", "-o", "in.npz"],
    ):
        assert command(*words, *arguments)[0] == 2
    assert all(path.read_bytes() == contents for path, contents in kept.items())
    assert command(*words, "m.relay", "-o", "m.relay")[0] == 0 and "version" in Path("m.relay").read_text()


def test_convert_takes_an_unannotated_weights_type_from_its_value(command):
    text = "fn (%x: Tensor[(2), float32], %b) { %x + %b }"
    np.savez("b.npz", b=np.float32([10, 0]))
    assert command("convert", "-", "--inputs", "b.npz", "-o", "m.onnx", stdin=text)[0] == 0
    assert command("run", "m.onnx", "--input", "x=[1, 2]")[1] == "[11f, 2f]\n"
