"""Commands among files, streams and signals that misbehave. Nothing is lost, and no traceback is shown."""

import io
import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import safetensors.numpy

import relay

EXP = "fn (%x: Tensor[(4), float32]) { exp(%x) }"


@pytest.fixture
def shell(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(command, program=EXP):
        Path("p.relay").write_text(program, encoding="utf-8")
        script = f'relay() {{ "{sys.executable}" -m relay.cli "$@"; }}; {command}'
        done = subprocess.run(["bash", "-c", script], capture_output=True, text=True, errors="replace")
        assert "Traceback" not in done.stderr and "Exception ignored" not in done.stderr, done.stderr
        return done

    return run


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("relay info p.relay > /dev/full", "No space left"),
        ("relay --help > /dev/full", "No space left"),
        ("relay print p.relay >&-", "Bad file descriptor"),
        ("relay check - <&-", "cannot read <stdin>"),
        ("relay check none.relay 2>&-", ""),
        ("relay check none.relay 2>/dev/full", ""),
        ("ln -s a b; ln -s b a; relay print p.relay -o a", "cannot write a: Too many levels"),
        ("ulimit -v 3000000; echo 'broadcast_to(1f, shape=[2000, 1000000])' | relay run -", "out of memory"),
    ],
)
def test_a_failure_of_the_system_is_a_message(shell, command, message):
    done = shell(command)
    assert done.returncode == 1 and message in done.stderr


def test_a_short_write_is_a_failure(shell):
    program = "fn (%x: float32) { " + " + ".join(["%x"] * 3000) + " }"
    assert shell("ulimit -f 20; PYTHONUNBUFFERED=1 relay print p.relay > out.relay", program).returncode == 1


def test_a_name_that_the_encoding_lacks_is_escaped(shell):
    assert "\\u6a21" in shell("cp p.relay 模型.relay; PYTHONIOENCODING=cp1252 relay check 模型.relay").stdout


def test_an_open_log_is_appended_to(shell):
    shell("echo first > log; relay print p.relay -o /dev/stdout >> log; relay print p.relay -o /dev/fd/5 5>> log")
    assert Path("log").read_text().startswith("first\n") and Path("log").read_text().count("def @main") == 2
    shell("relay run p.relay --fill zeros -o /dev/stdout >> saved")
    assert np.load(io.BytesIO(Path("saved").read_bytes()))["out0"].tolist() == [1] * 4


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP])
def test_a_signal_leaves_the_old_file_and_no_other(tmp_path, number):
    (tmp_path / "signal_now.py").write_text(f"import os\nos.fsync = lambda _: os.kill(os.getpid(), {int(number)})")
    (tmp_path / "out.relay").write_text("old")
    words = [sys.executable, "-m", "relay.cli", "print", "-", "-o", "out.relay", "--plugin", "signal_now.py"]
    listen = partial(signal.signal, number, signal.SIG_DFL)
    assert subprocess.run(words, input=b"1", cwd=tmp_path, preexec_fn=listen).returncode == -number
    assert sorted(os.listdir(tmp_path)) == ["out.relay", "signal_now.py"]
    assert (tmp_path / "out.relay").read_text() == "old"


@pytest.mark.parametrize("output", ["p.relay", "other.onnx", "link", "./w.npz"])
def test_a_result_replaces_no_program_and_no_weights(shell, output):
    np.savez("w.npz", x=np.ones(4, "float32"))
    assert shell(f"ln -s p.relay link; relay run p.relay --inputs w.npz -o {output}").returncode == 2
    assert Path("p.relay").read_text() == EXP and list(np.load("w.npz")) == ["x"]


def test_the_suffix_decides_the_format(shell):
    shell("for each in npy params safetensors; do relay run p.relay --fill zeros -o o.$each; done")
    assert np.load("o.npy").tolist() == [1] * 4
    assert safetensors.numpy.load_file("o.safetensors")["out0"].tolist() == [1] * 4
    assert relay.load_param_dict(Path("o.params").read_bytes())["out0"].tolist() == [1] * 4
    assert "holds one tensor" in shell("relay run p.relay -o two.npy", "(1, 2)").stderr and not Path("two.npy").exists()


def test_weights_that_tvm_renamed_are_found_and_a_useless_file_is_reported(shell):
    Path("w.params").write_bytes(relay.save_param_dict({"_param_1": np.float32(10)}))
    np.savez("other.npz", unrelated=np.ones(1))
    done = shell("relay run p.relay --inputs w.params --inputs other.npz", "fn (%v_param_1: float32) { %v_param_1 }")
    assert done.stdout == "10f\n" and "other.npz gives nothing" in done.stderr and "w.params" not in done.stderr


def test_fill_makes_up_no_zero_stride_or_scale(shell):
    program = """def @quantized(%x: Tensor[(2), float32], %s: float32) {
      qnn.quantize(%x, %s * 0.5f, 0, out_dtype="int8")
    }
    def @main(%x: Tensor[(2), float32], %scale: float32, %at: Tensor[(1), int32], %step: Tensor[(1), int32]) {
      (@quantized(%x + 1f, %scale), dyn.strided_slice(%x, %at, [2], %step))
    }"""
    assert shell("relay run p.relay --fill zeros", program).stdout == "([2i8, 2i8], [0f, 0f])\n"


def test_an_input_gets_its_type_from_an_option_or_from_its_value(shell):
    np.save("x.npy", np.ones((1, 2), "int8"))
    assert shell("relay run p.relay --input x=x.npy", "fn (%x) { %x + %x }").stdout == "[[2i8, 2i8]]\n"
    assert (
        "Tensor[(3), int8]" in shell("relay check p.relay --input-type 'x=Tensor[(3), int8]'", "fn (%x) { %x }").stdout
    )
    unknown = "fn (%x: Tensor[(?, 2), int8]) -> Tensor[(?, 2), int8] { %x }"
    assert "Tensor[(5, 2), int8]" in shell("relay check p.relay --shape x=5,2", unknown).stdout
    assert "cannot be Tensor[(5, 3), int8]" in shell("relay check p.relay --shape x=5,3", unknown).stderr
