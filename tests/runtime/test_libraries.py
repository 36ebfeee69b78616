"""Shared libraries: written by `relay compile` and `export_library`, and loaded by `relay run` and `load_module`."""

import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from kernel_checks import random
from support import assert_close, run

import relay
from relay.graph_executor import GraphModule
from relay.runtime import libraries

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="libraries are for Linux")

TEXT = """
def @main(%x: Tensor[(100, 200), float32], %i: Tensor[(1), int32], %w: Tensor[(200, 200), float32]) {
  %0 = nn.relu(nn.dense(%x, %w));
  (%0, (gather(sum(%0, axis=[1]), %i, axis=0),))
}"""
X, W, INDEX = random(100, 200), random(200, 200), np.int32([7])


def export(path, weight=W, **options):
    relay.build(relay.parse(TEXT), "llvm", params={"w": weight}).export_library(path, **options)
    return path


def load(path):
    return GraphModule(relay.runtime.load_module(path)["default"](relay.cpu()))


def test_a_library_that_is_written_again_is_loaded_again(tmp_path):
    models = [load(export(tmp_path / "model.so", weight)) for weight in (W, -W)]
    for model, weight in zip(models, (W, -W)):
        model.run(x=X, i=INDEX)
        first, (second,) = run(TEXT, X, INDEX, weight)
        assert_close((model.get_output(0), model.get_output(1)), (first, second))
    with pytest.raises(relay.RelayError, match="bad index"):
        models[0].run(i=np.int32([100]))


def test_the_command_writes_a_library_that_runs_with_and_without_python(command):
    Path("a.relay").write_text(TEXT)
    np.savez("w.npz", w=W)
    assert command("compile", "a.relay", "--inputs", "w.npz", "--target", "native", "-o", "model.so")[0] == 0
    assert command("run", "model.so", "--fill", "ones", "-o", "out.npz")[0] == 0
    expected = run(TEXT, np.ones_like(X), np.int32([1]), W)
    assert_close(np.load("out.npz")["out0"], expected[0])
    Path("main.c").write_text("""#include <stdio.h>
    #include <stdlib.h>
    #include "model.h"
    int main(void) {
        void *arena = malloc(MODEL_ARENA_SIZE);
        model_reset(arena);
        for (int i = 0; i < MODEL_INPUT_0_LENGTH; i++) model_input_0(arena)[i] = 1;
        *model_input_1(arena) = 1;
        return model_run(arena) || printf("%f", *model_output_1(arena)) < 0;
    }""")
    subprocess.run(["cc", "main.c", "./model.so", "-o", "main"], check=True)
    assert_close(np.float32([subprocess.check_output(["./main"])]), expected[1][0])
    assert "only `relay run`" in command("print", "model.so")[2]


def test_state_starts_at_its_first_values(command):
    Path("a.relay").write_text('def @main(%x: int32, %n: int32, state=[["n", 40]]) { (%x * %n, %n + 1) }')
    assert command("compile", "a.relay", "--target", "native", "-o", "a.so")[0] == 0
    assert command("run", "a.so", "--input", "x=2")[1] == "(80, 41)\n"
    assert command("run", "a.so", "--input", "x=2", "--input", "n=41")[1] == "(82, 42)\n"


def test_what_this_machine_cannot_run_is_refused_before_it_is_opened(tmp_path, monkeypatch):
    data = export(tmp_path / "model.so").read_bytes()
    monkeypatch.setattr(libraries.ctypes, "CDLL", None)
    changes = {
        "cut short": data[: len(data) // 2],
        "newer relay-ir": data.replace(b'"format": 1', b'"format": 2'),
        "needs warp, which this processor lacks": data.replace(b'"features": [', b'"features": ["warp"], "others": ['),
        "not a library of": data.replace(b"relay-ir library", b"someone else's!!"),
        "is for Linux on riscv": data[:18] + bytes([243, 0]) + data[20:],
    }
    for message, changed in changes.items():
        (tmp_path / "changed.so").write_bytes(changed)
        with pytest.raises(relay.RelayError, match=message):
            load(tmp_path / "changed.so")


@pytest.mark.skipif(not shutil.which("aarch64-linux-gnu-gcc"), reason="there is no cross-compiler")
def test_cc_cross_compiles(tmp_path):
    assert export(tmp_path / "model.so", cc="aarch64-linux-gnu-gcc").read_bytes()[18] == 183


def test_another_processor_needs_its_compiler(tmp_path, monkeypatch):
    monkeypatch.delenv("CC", raising=False)
    with pytest.raises(relay.RelayError, match="cc="):
        relay.build(relay.parse(TEXT), "llvm -mtriple=mips-linux-gnu").export_library(tmp_path / "model.so")
    assert not list(tmp_path.iterdir())
