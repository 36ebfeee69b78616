import json
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import save_file

import relay

MODEL = """def @main(%x: Tensor[(2, 2), float32], %w: Tensor[(2, 2), float32], %b: Tensor[(2), float32]) {
  %0 = nn.dense(%x, %w) /* span=fc/MatMul:0:0 */;
  %1 = add(%0, %b) /* span=fc/MatMul:0:0 */;
  %2 = nn.relu(%1) /* span=act:0:0 */;
  %3 = split(%2, indices_or_sections=2);
  let %sum = %3.0 + %3.1;
  %4 = cast(%sum, dtype="int8");
  (%4, %2)
}
"""
INPUTS = {"x": [[1, 2], [3, 4]], "w": [[1, 1], [1, -1]], "b": [10, 0]}
BY_HAND = {"0": [[3, -1], [7, -1]], "1": [[13, -1], [17, -1]], "2": [[13, 0], [17, 0]], "sum": [[30, 0]]}


def floats(tensors):
    return {name: np.array(value, "float32") for name, value in tensors.items()}


@pytest.fixture
def command(command):
    Path("m.relay").write_text(MODEL)
    np.savez("in.npz", **floats(INPUTS))
    return command


def assert_is(path, text):
    expected = relay.transform.InferType()(relay.parse(text))
    assert relay.structural_equal(relay.load(path), expected), Path(path).read_text()


SQUARE = "Tensor[(2, 2), float32]"


@pytest.mark.parametrize(
    ("names", "part"),
    [
        (["--from", "%0", "--to", "act"], f"fn (%a: {SQUARE}, %b: Tensor[(2), float32]) {{ nn.relu(%a + %b) }}"),
        (["--from", "fc/MatMul", "--to", "%2"], f"fn (%a: {SQUARE}) {{ nn.relu(%a) }}"),
        (["--to", "0"], f"fn (%x: {SQUARE}, %w: {SQUARE}) {{ nn.dense(%x, %w) }}"),
        (["--from", "%3", "--to", "sum"], "fn (%a: Tensor[(1, 2), float32], %b: Tensor[(1, 2), float32]) { %a + %b }"),
        (["--from", "%1", "--to", "%1", "--to", "%2"], f"fn (%a: {SQUARE}) {{ (%a, nn.relu(%a)) }}"),
    ],
)
def test_cut_gives_the_part_between_names(command, names, part):
    assert command("cut", "m.relay", *names, "-o", "part.relay")[0] == 0
    assert_is("part.relay", part)


def test_a_part_runs_alone_on_the_tensors_saved_with_it(command):
    command("cut", "m.relay", "--from", "%0", "--to", "%sum", "--inputs", "in.npz", "-o", "part.relay")
    assert {name: each.tolist() for name, each in np.load("part.npz").items()} == {"v0": BY_HAND["0"], "b": [10, 0]}
    assert command("run", "part.relay", "--inputs", "part.npz")[1] == "[[30f, 0f]]\n"


def test_a_part_keeps_the_functions_that_it_calls(command):
    text = "def @f(%a: int32) { %a * 2 } def @g() { 1 } def @main(%x: int32) { %0 = %x + @g(); %1 = @f(%0); -%1 }"
    Path("part.relay").write_text(command("cut", "-", "--from", "%0", "--to", "%1", stdin=text)[1])
    assert_is("part.relay", "def @f(%a: int32) { %a * 2 } def @main(%x: int32) { @f(%x) }")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--to", "fc/Matmul"], 1, "did you mean fc/MatMul?"),
        (["--from", "%2", "--to", "%0"], 1, "m.relay:4:8: the part's result does not depend on"),
        (["--from", "%0", "--fill", "ones"], 2, "so name it"),
        (["--from", "%0", "-o", "m.relay"], 2, "would be lost"),
        (["--from", "%0", "--inputs", "in.npz", "-o", "in.relay"], 2, "in.npz is read by this command"),
        (["--from", "%0", "--input", "b=[1, 2]", "-o", "part.relay"], 1, "no input is given for %x"),
    ],
)
def test_cut_refuses(command, arguments, status, message):
    found, _, err = command("cut", "m.relay", *arguments)
    assert found == status and message in err
    assert Path("m.relay").read_text() == MODEL and not Path("part.relay").exists()


def compare(command, *options):
    return command("compare", "m.relay", "--inputs", "in.npz", "--against", *options)


def test_compare_matches_every_kind_of_name(command):
    named = {"%0": BY_HAND["0"], "fc/MatMul": BY_HAND["1"], "sum": BY_HAND["sum"], "3.1": [[17, 0]], "other": 1}
    save_file(floats(named | {"out1": BY_HAND["2"]}), "t.safetensors")
    status, out, _ = compare(command, "t.safetensors")
    assert status == 0 and out.endswith("5 of 6 tensors matched a value; none differed\n")


def test_compare_points_at_the_first_difference(command):
    np.savez("t.npz", **floats({"sum": [[0, 0]], "act": [[13, 0], [17.5, 2]], "0": BY_HAND["0"]}))
    status, out, _ = compare(command, "t.npz")
    assert status == 1
    assert out.startswith("m.relay:4:8: act (nn.relu) is the first to differ: 2 of 4 elements are off, by up to 2: ")
    rows = [line.split() for line in out.splitlines()[-5:-2]]
    assert rows == [
        ["2", "%0", "nn.dense", "0", "4", "0"],
        ["4", "act", "nn.relu", "2", "4", "2"],
        ["6", "sum", "add", "1", "2", "30"],
    ]


def test_compare_takes_a_folder_of_flat_tensors_and_its_own_dumps(command):
    Path("device").mkdir()
    np.save("device/fc_MatMul.npy", np.ravel(floats(BY_HAND)["1"]))
    assert "1 of 1 tensor matched" in compare(command, "device")[1]
    command("run", "m.relay", "--inputs", "in.npz", "--dump", "d")
    assert compare(command, "d")[1].endswith("7 of 7 tensors matched a value; none differed\n")


def test_tolerances(command):
    np.savez("integers.npz", **{"4": np.int8([[31, -1]])})
    assert [compare(command, "integers.npz", *each)[0] for each in ([], ["--rtol", 1], ["--atol", 1])] == [1, 1, 0]
    np.savez("floats.npz", sum=np.float32([[30.3, 0]]))
    flags = [], ["--rtol", 0.02], ["--atol", 0.4], ["--atol", 0.2], ["--atol", -1]
    assert [compare(command, "floats.npz", *each)[0] for each in flags] == [1, 0, 0, 1, 2]


@pytest.mark.parametrize(
    ("tensors", "message"),
    [
        ({"conv1": np.ones(1)}, "no tensor of t.npz matches a value: it has 'conv1'"),
        ({"act": np.ones((4, 1, 2), "float32")}, "it is Tensor[(2, 2), float32], not Tensor[(4, 1, 2), float32]"),
        ({"act": np.full((2, 2), np.nan, "float32")}, "4 of 4 elements are off"),
        ({"act": np.array([["a", "b"], ["c", "d"]])}, "act"),
    ],
)
def test_compare_fails_on(command, tensors, message):
    np.savez("t.npz", **tensors)
    status, out, err = compare(command, "t.npz")
    assert status == 1 and message in out + err


def test_compare_follows_each_turn_of_a_loop(command):
    text = "def @f(%n: int32) -> int32 { if (%n == 0) { 0 } else { %next = %n - 1; @f(%next) } } @f(3)"
    np.savez("t.npz", **{"next": np.int32(2), "next#2": np.int32(1), "next#3": np.int32(5)})
    assert "next#3 (subtract) is the first to differ" in command("compare", "-", "--against", "t.npz", stdin=text)[1]


def test_compare_two_programs(command):
    command("opt", "m.relay", "-p", "FuseOps", "-o", "same.relay")
    status, out, _ = command("compare", "same.relay", "--against", "m.relay", "--fill", "random")
    assert status == 0 and out.endswith("the results agree\n")
    Path("wrong.relay").write_text(MODEL.replace("nn.relu", "abs"))
    status, out, _ = command("compare", "wrong.relay", "--against", "m.relay", "--inputs", "in.npz")
    assert status == 1 and out.startswith("wrong.relay:4:8: ") and "the results differ" in out


@pytest.mark.parametrize("suffix", [".json", ".onnx"])
def test_a_model_with_no_lines_is_dumped_by_layer(command, suffix):
    command("convert", "m.relay", "-o", f"m{suffix}")
    command("run", f"m{suffix}", "--inputs", "in.npz", "--dump", "d")
    (entry,) = (each for each in json.loads(Path("d/index.json").read_text()) if each["layer"] == "act")
    assert np.load(f"d/{entry['file']}").tolist() == BY_HAND["2"]
    assert command("compare", f"m{suffix}", "--inputs", "in.npz", "--against", "d")[0] == 0
