import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest
from safetensors.numpy import save_file
from support import spawn

import relay
from relay.cli.main import COMMANDS

MODEL = """def @main(%data: Tensor[(1, 2, 5, 5), float32], %conv.w: Tensor[(4, 2, 3, 3), float32],
          %fc.w: Tensor[(3, 16), float32], %fc.b: Tensor[(3), float32]) {
  %0 = nn.conv2d(%data, %conv.w, strides=[2, 2]);
  let %"../flat" = nn.batch_flatten(%0);
  (nn.bias_add(nn.dense(%"../flat", %fc.w), %fc.b), %0)
}
"""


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


@pytest.mark.parametrize("target", ["cpu", "cuda-sim"])
def test_profile_and_dump(command, target):
    status, _, err = command("run", "m.relay", "--fill", "ones", "--profile", "--dump", "d", "--target", target)
    assert status == 0 and "m.relay:3 nn.conv2d" in err and err.endswith(" ms in 4 calls\n")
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


def test_check_reports_on_each_file(command, tmp_path):
    (tmp_path / "bad.relay").write_text("1 + 1f")
    (tmp_path / "latin.relay").write_bytes(b"1\n// \xe9")
    status, out, err = command("check", "bad.relay", "none.relay", "latin.relay", "m.relay")
    assert status == 1 and out.startswith("m.relay: ok")
    assert "bad.relay:1:3: add" in err and "cannot read none.relay" in err and "latin.relay:2: the text is not" in err


def test_print(command):
    assert command("print", "m.relay", "-o", "p.rly")[0] == 0
    assert relay.structural_equal(relay.load("p.rly"), relay.load("m.relay"))
    assert "-> int32" in command("print", "-", "--types", stdin="1 + 1")[1]
    assert "#[metadata]" not in command("print", "-", "--no-metadata", stdin="[1, 2]")[1]


def test_diff(command):
    assert command("diff", "m.relay", "-", stdin=relay.parse(MODEL.replace("%0", "%9")).astext()) == (0, "", "")
    changed = "\n" + MODEL.replace("[2, 2]", "[2, 1]")
    status, out, _ = command("diff", "m.relay", "-", stdin=changed)
    assert status == 1 and "m.relay:3:8: nn.conv2d with strides=[2, 2]" in out
    assert "<stdin>:4:8: nn.conv2d with strides=[2, 1]" in out
    with pytest.raises(ValueError) as raised:
        relay.assert_structural_equal(relay.load("m.relay"), relay.parse(changed, "<stdin>"))
    assert f"{raised.value}\n" == out


@pytest.mark.parametrize(
    ("left", "right", "message"),
    [
        ("exp(1f)", "log(1f)", "log"),
        ("exp(1f)", "exp(2f)", "exp whose operand 1 is 2f"),
        ("fn (%x: int8) { %x }", "fn (%y: int16) { %y }", "%y with the type int16"),
        ("fn (%a, %b) { %a - %b }", "fn (%a, %b) { %b - %a }", "subtract whose operand 1 is %b"),
        ("1", "def @f() { 1 } 1", "only the second program has @f"),
    ],
)
def test_a_difference_is_put_in_words(left, right, message):
    with pytest.raises(relay.RelayError, match=message):
        relay.assert_structural_equal(relay.parse(left), relay.parse(right))


def test_info(command):
    facts = json.loads(command("info", "m.relay", "--json")[1])
    assert facts["macs"] == 4 * 2 * 2 * 2 * 3 * 3 + 3 * 16
    assert facts["parameter_bytes"] == 4 * (72 + 48 + 3)
    assert facts["operators"]["nn.dense"] == 1 and facts["cannot_run"] == []
    assert facts["outputs"] == ["Tensor[(1, 3), float32]", "Tensor[(1, 4, 2, 2), float32]"]
    status, out, _ = command("info", "-", stdin="(acme.a(1), acme.b(1))")
    assert status == 1 and "unknown operator acme.a" in out and "unknown operator acme.b" in out


def test_info_counts_a_function_each_time_it_is_called(command):
    text = "def @f(%x: Tensor[(2, 2), int32]) { nn.dense(%x, %x) } @f(@f([[1, 2], [3, 4]]))"
    assert json.loads(command("info", "-", "--json", stdin=text)[1])["macs"] == 16


def test_graph_folds_weights_into_their_operator(command):
    folded, whole = command("graph", "m.relay")[1], command("graph", "m.relay", "--weights")[1]
    assert 'label="nn.conv2d\\nstrides=[2,2]\\n%conv.w [4\u00d72\u00d73\u00d73]"' in folded
    assert whole.count("fillcolor") == folded.count("fillcolor") + 3


@pytest.mark.skipif(not shutil.which("dot"), reason="Graphviz is not installed")
def test_names_stay_text_in_a_picture(command):
    name = '"]; <b>&lt;\\N'
    text = relay.IRModule.from_expr(-relay.Var(name, relay.scalar_type("int32"))).astext()
    assert command("graph", "-", "-o", "g.svg", stdin=text)[0] == 0
    assert f"%{name}" in ElementTree.parse("g.svg").getroot().itertext()


def test_usage(command):
    assert all(name in command("--help")[1] for name in COMMANDS)
    assert all("example" in command(name, "--help")[1].lower() for name in COMMANDS)
    assert [command(*argv)[0] for argv in ([], ["run"], ["rnu"], ["check", "m.relay", "--limit", "depth=1"])] == [2] * 4


def test_a_limit_is_an_option(command, monkeypatch):
    monkeypatch.setattr(relay.limits, "tensor_bytes", relay.limits.tensor_bytes)
    assert "limit of 10 " in command("run", "m.relay", "--fill", "ones", "--limit", "tensor_bytes=10")[2]


def test_a_limit_raised_past_pythons_stack_is_explained(command, monkeypatch):
    monkeypatch.setattr(relay.limits, "type_depth", relay.limits.type_depth)
    status, _, message = command("check", "-", "--limit", "type_depth=9000", stdin="(" * 3000 + "1" + ",)" * 3000)
    assert status == 1 and "more nesting than Python's stack can hold" in message


def test_fill_refuses_a_huge_empty_tensor(command):
    text = f"fn (%x: Tensor[(0, {2**62}), float32]) {{ %x }}"
    assert "tensor_bytes" in command("run", "-", "--fill", "zeros", stdin=text)[2]


def test_checking_does_not_load_numpy(command):
    script = (
        "import sys; from relay.cli.main import main; main(['check', 'm.relay']); assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_terminal_gets_colour_and_progress(command, tmp_path):
    def start(*argv, **env):
        environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | env
        return spawn(["-m", "relay.cli", *argv], env=environment)

    assert "\x1b[1m" in start("check", "none.relay").read()
    assert "\x1b[1m" not in start("check", "none.relay", NO_COLOR="1").read()
    (tmp_path / "loop.relay").write_text("def @main() -> int32 { @main() }")
    looping = start("run", "loop.relay")
    looping.expect("running on cpu, \\d+ s")
    looping.sendintr()
    assert "Traceback" not in looping.read()
    assert looping.wait() == 130


def test_nth_picks_a_dump_from_a_log(command):
    Path("build.log").write_text("Before the pass:\ndef @main() { 1 + 2 }\nAfter the pass:\ndef @main() { 4 }\nDone.\n")
    status, _, err = command("run", "build.log")
    assert status == 1 and "2 dumps of Relay, at lines 2 and 4; choose one with --nth" in err
    assert [command("run", "build.log", "--nth", nth)[1] for nth in (1, 2, -1)] == ["3\n", "4\n", "4\n"]
    assert "\nbuild.log:4:" in command("diff", "build.log", "build.log", "--nth", 1, "--nth", 2)[1]
    assert "results differ" in command("compare", "build.log", "--against", "build.log", "--nth", 1, "--nth", 2)[1]
