"""`relay run`."""

import json
import os
from pathlib import Path

import numpy as np
import pytest
from command_models import MODEL
from safetensors.numpy import save_file


@pytest.fixture
def command(command, tmp_path):
    (tmp_path / "m.relay").write_text(MODEL)
    return command


def test_run_gathers_inputs_from_every_source(command):
    np.savez("a.npz", data=np.ones((1, 2, 5, 5), "float32"), unrelated=np.ones(1))
    save_file({"conv.w": np.full((4, 2, 3, 3), 2, "float32")}, "w.safetensors")
    np.save("fc.npy", np.ones((3, 16), "float32"))
    sources = ["--inputs", "a.npz", "--inputs", "w.safetensors", "--input", "fc.w=fc.npy", "--input", "%fc.b=[1, 2, 3]"]
    status, out, _ = command("run", "m.relay", *sources, "-o", "out.npz")
    assert status == 0 and out.startswith("([[577f, 578f, 579f]], ")
    assert np.load("out.npz")["out0"].tolist() == [[577, 578, 579]] and np.load("out.npz")["out1"].shape == (1, 4, 2, 2)


def test_run_names_a_missing_misnamed_or_misshapen_input(command):
    np.savez("a.npz", dta=np.ones(1))
    assert "no input is given for %data: Tensor[(1, 2, 5, 5), float32]" in command("run", "m.relay")[2]
    assert "the files have dta" in command("run", "m.relay", "--inputs", "a.npz")[2]
    assert "did you mean %fc.b?" in command("run", "m.relay", "--input", "fcb=1")[2]
    status, out, err = command("run", "m.relay", "--fill", "ones", "--input", "fc.b=[1f]")
    assert (status, out) == (1, "")
    assert "m.relay:2:44: %fc.b must be Tensor[(3), float32], but the input is Tensor[(1), float32]" in err


def test_run_summarises_a_large_result(command):
    out = command("run", "-", stdin='arange(0, 1001, 1, dtype="int32")')[1]
    assert out == "<Tensor[(1001), int32]: [0, 1, 2, ..., 998, 999, 1000], min 0, max 1000, mean 500>\n"


def test_fill_is_seeded_and_gives_left_out_constants(command):
    text = "fn (%x: Tensor[(?, 2), float32]) { %x + meta[relay.Constant][0] /* ty=float32 */ }"
    assert command("run", "-", "--fill", "ones", stdin=text)[1] == "[[2f, 2f]]\n"
    first, second, third = (command("run", "-", "--fill", "random", "--seed", seed, stdin=text)[1] for seed in "112")
    assert first == second != third


@pytest.mark.parametrize(("target", "calls"), [("cpu", 4), ("cuda-sim", 2)])
def test_profile_and_dump(command, target, calls):
    status, _, err = command("run", "m.relay", "--fill", "ones", "--profile", "--dump", "d", "--target", target)
    assert status == 0 and "m.relay:3 nn.conv2d" in err and err.endswith(f" ms in {calls} calls\n")
    files = ["0.npy", "..%2Fflat.npy", "line5.nn.dense.npy", "line5.nn.bias_add.npy"]
    assert set(os.listdir("d")) == {*files, "index.json"}
    index = json.loads(Path("d/index.json").read_text())
    assert [entry["file"] for entry in index] == files
    facts = {"line": 3, "operator": "nn.conv2d", "layer": None, "type": "Tensor[(1, 4, 2, 2), float32]"}
    assert index[0] == {"file": "0.npy", **facts}
    assert (np.load("d/0.npy") == 18).all()


def test_dump_keeps_every_turn_of_a_loop(command):
    text = "def @f(%n: int32) -> int32 { if (%n == 0) { 0 } else { %next = %n - 1; @f(%next) } } @f(2)"
    command("run", "-", "--dump", "d", stdin=text)
    assert (np.load("d/next.npy"), np.load("d/next#2.npy")) == (1, 0)


def test_fill_refuses_a_huge_empty_tensor(command):
    text = f"fn (%x: Tensor[(0, {2**62}), float32]) {{ %x }}"
    assert "tensor_bytes" in command("run", "-", "--fill", "zeros", stdin=text)[2]
