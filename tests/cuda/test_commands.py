"""`relay lower`, and `relay compare` on the CUDA targets."""

import re

import numpy as np
import pytest
from kernel_checks import program
from support import CORPUS, needs_corpus
from varying_programs import DECODER

from relay.cli.main import main
from relay.codegen.rules import RULES

LAYER = """def @main(%x: Tensor[(64, 64), float32], %w: Tensor[(64, 64), float32]) {
  %0 = nn.relu(%x);
  %1 = nn.dense(%0, exp(%w));
  %1 - mean(%1, axis=[1], keepdims=True)
}"""


@pytest.fixture
def command(tmp_path, capsys):
    def run(name, text, *options):
        (tmp_path / "model.relay").write_text(text)
        status = main([name, str(tmp_path / "model.relay"), *map(str, options)])
        return status, "".join(capsys.readouterr()).splitlines()

    return run


def test_lower_lists_and_writes_kernels(command, tmp_path):
    status, lines = command("lower", LAYER, "--arch", "sm_80", "-o", tmp_path / "kernels")
    rows = [line.split(maxsplit=6) for line in lines[1:-2]]
    assert status == 0 and lines[-1] == f"{len(rows)} kernels, 0 host fallbacks"
    assert any("nn.dense" in operators for *_, operators in rows) and not any("exp" in row[-1] for row in rows)
    for name, registers, spills, *_ in rows:
        source = (tmp_path / "kernels" / f"{name}.cu").read_text()
        assert int(registers) > 0 and spills == "0" and "__global__" in source
        assert all((tmp_path / "kernels" / header).exists() for header in re.findall(r'#include "(.*)"', source))


def test_lower_counts_what_depends_on_data(command):
    text = "def @main(%x: Tensor[(4), float32], %y: Tensor[(9), float32]) { (-%x, exp(%y)) }"
    assert command("lower", text)[1][-1] == "1 kernels, 0 host fallbacks"
    assert command("lower", text, "--data", "x", "--data", "%y")[1][-1] == "2 kernels, 0 host fallbacks"
    assert command("lower", text, "--data", "yy") == (1, ["relay: there is no parameter %yy; did you mean %y?"])
    assert "cannot be compiled for sm_70" in command("lower", text, "--arch", "sm_70")[1][0]


def test_lower_takes_the_weights_from_files(command, tmp_path):
    text = "def @main(%w: Tensor[(4), float32], %x: Tensor[(9), float32]) { (exp(%w), -%x) }"
    np.savez(weights := tmp_path / "weights.npz", w=np.ones(4, "float32"))
    np.savez(sample := tmp_path / "sample.npz", x=np.ones(9, "float32"))

    def in_each_run(*options):
        return {line.split()[-1] for line in command("lower", text, *options)[1] if "_fused" in line}

    assert in_each_run() == {"exp"}
    assert in_each_run("--inputs", weights) == {"negative"}
    assert in_each_run("--inputs", weights, "--inputs", sample) == {"exp"}
    assert in_each_run("--inputs", weights, "--inputs", sample, "--data", "x") == {"negative"}
    assert command("lower", text, "--inputs", tmp_path / "absent.npz")[0] == 1


def test_lower_shows_occupancy_and_bytes_moved(command):
    inputs = {"ids": ((512,), "int32"), "table": ((9000, 64), "float16"), "w": ((8192, 64), "float16")}
    text = program("%0 = take(%table, %ids, axis=0); (%0, nn.dense(%0, %w))", **inputs)
    heading, gather, product, _ = (line.split() for line in command("lower", text, "--arch", "sm_80")[1])
    assert heading[4:6] == ["occupancy", "moved"]
    assert gather[4:6] == ["100%", str(512 * 4 + 2 * 512 * 64 * 2)]
    assert product[4:6] == ["25%", str(2 * (512 * 64 + 8192 * 64 + 512 * 8192))]  # Two blocks of 256, in 2,048.


def test_lower_names_what_it_cannot_compile(command, monkeypatch):
    monkeypatch.delitem(RULES.entries, "abs")
    text = 'def @main(%x: Tensor[(2), int32]) { (-argwhere(abs(-%x)), dyn.zeros(%x, dtype="int8")) }'
    lines = command("lower", text)[1]
    assert {line.split()[3] for line in lines if line.startswith("on the host")} == {"abs", "argwhere"}
    assert "only at run time: " in lines[-2] and "dyn.zeros" in lines[-2]
    assert re.fullmatch(r"\d kernels, at least 2 host fallbacks, \d calls? not lowered", lines[-1])


def test_lower_shows_the_kernels_of_sizes_that_vary(command):
    *rows, note, total = command("lower", DECODER, "--data", "x", "--data", "cache", "--data", "mask")[1]
    assert any(re.match(r"\S+\* ", row) for row in rows) and "sizes that vary" in "".join([*rows, note])
    assert re.fullmatch(r"\d+ kernels, 0 host fallbacks", total)


@pytest.mark.parametrize(
    "text",
    [
        "fn (%x: Tensor[(4), float32], %shape: Tensor[(2), int32]) { dyn.reshape(%x, %shape) }",
        "fn (%x: float32) { @hd(@map(exp, Cons(%x, Nil))) }",
    ],
)
def test_lower_does_not_vouch_for_calls_that_it_left_out(command, text):
    assert command("lower", text)[1][-1] == "0 kernels, an unknown number of host fallbacks, 1 call not lowered"


@needs_corpus
@pytest.mark.parametrize(("model", "most"), [("resnet18", 26), ("minilm", 50)])
def test_real_models_need_few_kernels(command, model, most):
    _, lines = command("lower", (CORPUS / "models" / f"{model}.relay").read_text())
    assert int(lines[-1].removesuffix(" kernels, 0 host fallbacks")) <= most


@needs_corpus
@pytest.mark.slow
@pytest.mark.parametrize("arch", ["sm_75", "sm_80", "sm_90"])
@pytest.mark.parametrize("model", ["bert", "small_qnn"])
def test_real_models_do_not_spill(command, model, arch):
    _, (_, *rows, once, total) = command("lower", (CORPUS / "models" / f"{model}.relay").read_text(), "--arch", arch)
    assert {row.split()[2] for row in rows} == {"0"}
    assert once.endswith(" 0 bytes of spills") and total.endswith(" 0 host fallbacks")


def test_compare_agrees(command, target):
    status, lines = command("compare", LAYER, "--target", target, "--fill", "random")
    assert status == 0 and lines[-2:] == [f"{target} agrees with the CPU", "6 values matched; the results agree"]


def test_compare_points_at_the_first_difference(command, target, device):
    if device.chip.capability < 80:
        pytest.skip("TF32 needs sm_80")
    status, lines = command("compare", LAYER, "--target", target, "--fill", "random", "--tf32", "--rtol", "1e-5")
    assert status == 1 and re.search(
        r"model.relay:3:8: %1 \(nn.dense\) is the first to differ: \d+ of 4096 elements", lines[0]
    )
