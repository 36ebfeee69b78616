"""`relay compare`, `--dump` and `--profile` on the targets that compile."""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

MODEL = """def @main(%x: Tensor[(?, 8), int8], %w: Tensor[(8, 8), int8]) {
  %0 = qnn.dense(%x, %w, 0, 0, 0.5f, 0.25f, units=8, out_dtype="int32") /* span=fc:0:0 */;
  %1 = qnn.requantize(%0, 0.125f, 0, 32f, -3, out_dtype="int8") /* span=fc:0:0 */;
  %2 = cast(%1, dtype="int32") /* span=widen:0:0 */;
  %3 = multiply(%2, 2) /* span=scale:0:0 */;
  %4 = multiply(%3, 3) /* span=scale:0:0 */;
  negative(%4) /* span=flip:0:0 */
}"""
NEEDS_A_BOARD = pytest.mark.skipif(
    not (shutil.which("arm-none-eabi-gcc") and shutil.which("qemu-system-arm")), reason="no Arm toolchain"
)
CORE = pytest.param("cortex-m4", marks=NEEDS_A_BOARD)


@pytest.fixture
def command(command):
    Path("m.relay").write_text(MODEL)
    random = np.random.default_rng(0)
    np.savez("in.npz", x=random.integers(-99, 99, (5, 8), np.int8), w=random.integers(-99, 99, (8, 8), np.int8))
    return lambda name, file, *options: command(name, file, "--inputs", "in.npz", *options)


@pytest.mark.parametrize("target", ["cpu", "native", "c", CORE, "cuda-sim"])
def test_isolation_blames_one_layer(command, target):
    Path("wrong.relay").write_text(MODEL.replace("32f, -3", "32f, -1"))
    command("run", "m.relay", "--dump", "d")
    for reference in "m.relay", "d":
        status, out, _ = command("compare", "wrong.relay", "--against", reference, "--target", target, "--isolate")
        assert status == 1 and "(in layer fc)" in out and " 2 steps " in out
        assert {*re.findall(r"^ +(\d+)  [a-z]", out, re.MULTILINE)} == {"3"}
    assert "negative" in command("compare", "wrong.relay", "--against", "m.relay", "--target", target)[1]


def test_a_fused_dump_and_a_whole_one_match_either_way(command):
    command("convert", "m.relay", "-o", "other.json")
    for dumped, compared in ("cpu", "native"), ("native", "cpu"):
        command("run", "m.relay", "--dump", dumped, "--target", dumped)
        for program in "m.relay", "other.json":
            status, out, _ = command("compare", program, "--against", dumped, "--target", compared)
            assert status == 0 and "4 of 4 tensors" in out
    index = json.loads(Path("native/index.json").read_text())
    assert [(each["layer"], each.get("scale"), each.get("zero_point")) for each in index[::2]] == [
        ("fc", 32, -3),
        ("scale", None, None),
    ]


@pytest.mark.parametrize("target", ["native", "c"])
def test_each_turn_of_a_loop_is_watched(command, target):
    loop = "def @f(%n: int32) -> int32 { if (%n == 0) { 0 } else { %next = %n - 1; @f(%next) } }"
    Path("loop.relay").write_text(loop + " def @main(%n: int32) { @f(%n) }")
    assert command("run", "loop.relay", "--input", "n=2", "--dump", "d", "--target", target)[1] == "0\n"
    assert (np.load("d/next.npy"), np.load("d/next#2.npy")) == (1, 0)


def test_isolation_does_not_run_in_numpy_what_c_refuses(command):
    text = '<ir_version: 10, opset_import: ["" : 18]> g (float[2] a) => (float[2] y) { y = RandomUniformLike(a) }'
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    assert "no source of random" in command("compare", "m.onnx", "--target", "c", "--isolate", "--fill", "ones")[2]


def test_the_result_is_that_of_the_program_without_probes(command, monkeypatch):
    from relay.c.standalone import StandaloneBackend

    call_whole = StandaloneBackend.call_whole

    def spoil_the_whole(self, module, function, args, omitted):
        result = call_whole(self, module, function, args, omitted)
        return result if isinstance(result, tuple) else result + 1

    assert command("compare", "m.relay", "--target", "c")[1].startswith("c agrees with the CPU\n5 values")
    monkeypatch.setattr(StandaloneBackend, "call_whole", spoil_the_whole)
    status, out, _ = command("compare", "m.relay", "--target", "c")
    assert status == 1 and "out0 (negative) is the first to differ" in out


@pytest.mark.parametrize("target", ["cpu", "native", "cuda-sim"])
def test_a_profile_has_the_shapes_and_the_work_of_the_run(command, target, monkeypatch):
    from relay.interp.backend import KernelCosts

    add = KernelCosts.add
    monkeypatch.setattr(KernelCosts, "add", lambda self, key, amount, *rest: add(self, key, 1e-7, *rest))
    err = command("run", "m.relay", "--profile", "--target", target)[2]
    (product,) = (line for line in err.splitlines() if re.search(r" 3\.20 .* m.relay:2 ", line))  # 5 * 8 * 8 in 100 ns
    assert "5\u00d78 int32" in product and ("+multiply+negative" in err) == (target != "cpu")


@NEEDS_A_BOARD
def test_a_cores_profile_counts_instructions_and_memory(command):
    err = command("run", "m.relay", "--profile", "--target", "cortex-m4")[2]
    count, rate = re.search(r"([\d,]+) +[\d.]+% +([\d.]+) .* layer\d+_\w+ qnn.dense", err).groups()
    assert float(rate) == round(320 / int(count.replace(",", "")), 2)
    assert re.search(r"[\d,]+ instructions in \d+ calls?, [\d,]+ bytes of flash, [\d,]+ bytes of RAM\n$", err)
