"""Which tensors `relay compare` matches to which values, and what it makes of the rest."""

import json
from pathlib import Path

import numpy as np
import onnx.parser
import pytest

LONG = ";".join(f"net/block_{n}/FusedBatchNorm" for n in range(9))
CHAIN = "def @main(%x: Tensor[(2), float32]) { %0 = %x + 1f; %1 = %0 * 2f; %2 = -%1; %2 }"


def save_model(text, **names):
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18]> {text}')
    for node in model.graph.node:
        node.name = names.get(node.name, node.name)
        for values in node.input, node.output:
            values[:] = [names.get(name, name) for name in values]
    onnx.save(model, "m.onnx")


def compare(command, program, reference, *options):
    return command("compare", program, "--input", "x=[1, 2]", "--against", reference, *options)


@pytest.mark.parametrize("file", ["fc_MatMul;fc_Add:0", "fc_MatMul_fc_Add_0"])
def test_a_files_name_may_replace_only_the_slashes_or_every_separator(command, file):
    save_model("g (float[2] x) => (float[2] z) { y = Neg(x)  z = Abs(y) }", y="fc/MatMul;fc/Add:0")
    Path("device").mkdir()
    np.float32([-1, -2]).tofile(f"device/{file}.bin")
    assert compare(command, "m.onnx", "device")[1].endswith("1 of 1 tensor matched a value; none differed\n")


@pytest.mark.parametrize("compared", ["m.onnx", "m.relay", "m.json"])
@pytest.mark.parametrize("dumped", ["m.onnx", "m.relay"])
@pytest.mark.parametrize("prefix", ["", LONG, "层" * 80], ids=["short", "long", "long when quoted"])
def test_every_file_of_a_dump_is_checked_in_any_form_of_the_model(command, dumped, compared, prefix):
    save_model(
        """g (float[2] x) => (float[1] y) { [A] a = Exp(x)  [B] b = Softsign(a)
           [C] c, d = Split <num_outputs = 2> (b)  [D] y = Sub(c, d) }""",
        **{name: prefix + name for name in "ABCDabcd"},
    )
    for form in "m.relay", "m.json":
        command("convert", "m.onnx", "-o", form)
    command("run", dumped, "--input", "x=[1, 2]", "--dump", "d")
    files = list(Path("d").glob("*.npy"))
    status, out, _ = compare(command, compared, "d")
    assert status == 0 and f"{len(files)} of {len(files)} tensors" in out and len(files) > 4
    for file in files:
        np.save(file, -np.load(file))
        status, out, _ = compare(command, compared, "d")
        assert status == 1 and "; 1 differed" in out
        np.save(file, -np.load(file))


def test_a_layer_made_of_other_operators_is_compared_by_its_result(command):
    text = "fn (%x: Tensor[(2), float32]) { %0 = A /* span=L:0:0 */; %1 = B /* span=L:0:0 */; %1 }"
    Path("old.relay").write_text(text.replace("A", "add(%x, %x)").replace("B", "negative(%0)"))
    command("run", "old.relay", "--input", "x=[1, 2]", "--dump", "d")
    for factor, status in ("2f", 0), ("3f", 1):
        new = text.replace("A", "negative(%x)").replace("B", f"multiply(%0, {factor})").replace("%1", "%7")
        Path("new.relay").write_text(new)
        assert compare(command, "new.relay", "d", "--allow-unmatched")[0] == status


@pytest.mark.parametrize(
    ("tensors", "status"),
    [
        ({"0": [2, 3], "misspelt": [0, 0]}, 1),
        ({"out0": [-4, -6], "misspelt": [0, 0]}, 1),
        ({"0": [2, 3], "1": [4, 6], "2": [-4, -6], "a layer that is lost": 0}, 1),
        ({"0": [2, 3], "%0": [0, 0]}, 1),
        ({"x": [1, 2]}, 1),
        ({"x": [9, 9], "0": [2, 3]}, 1),
        ({"x": [1, 2], "0": [2, 3]}, 0),
        ({"out0": [-4, -6], "no layer has its size": [0, 0, 0]}, 0),
        ({"0": [2, 3], "1": [4, 6], "out0": [-4, -6], "every layer is checked": [0, 0]}, 0),
    ],
    ids=lambda each: ", ".join(each) if isinstance(each, dict) else None,
)
def test_a_tensor_that_matches_no_value_lets_no_wrong_layer_pass(command, tensors, status):
    Path("m.relay").write_text(CHAIN)
    np.savez("t.npz", **{name: np.float32(value) for name, value in tensors.items()})
    assert compare(command, "m.relay", "t.npz")[0] == status


def test_unmatched_tensors_are_named_and_can_be_allowed(command):
    Path("m.relay").write_text(CHAIN)
    np.savez("t.npz", **{"0": np.float32([2, 3]), "fused": np.float32([0, 0])})
    assert "no value matches fused" in compare(command, "m.relay", "t.npz")[2]
    status, out, _ = compare(command, "m.relay", "t.npz", "--allow-unmatched")
    assert status == 0 and "matching no value: fused\n1 of 2 tensors" in out


def test_what_an_importer_folds_away_needs_no_match(command):
    save_model(
        "g (float[2] x) => (float[2] y) { [one] c = Constant <value_floats = [1.0, 1.0]> ()  [sum] y = Add(x, c) }"
    )
    np.savez("t.npz", one=np.float32([1, 1]), sum=np.float32([2, 3]))
    assert compare(command, "m.onnx", "t.npz")[0] == 0


@pytest.mark.parametrize("file", ["%1.npy", "1.NPY"])
def test_a_file_is_found_as_people_name_it(command, file):
    Path("m.relay").write_text(CHAIN)
    Path("d").mkdir()
    np.save("t.npy", np.float32([4, 7]))
    Path("t.npy").rename(Path("d", file))
    assert "%1 (multiply) is the first to differ" in compare(command, "m.relay", "d")[1]


def test_only_the_files_of_the_last_dump_count(command):
    Path("m.relay").write_text(CHAIN)
    command("run", "m.relay", "--input", "x=[1, 2]", "--dump", "d", "-o", "d/out0.npy")
    # Version 0.2 left the files of an earlier dump in place.
    Path("d/index.json").write_text(json.dumps(json.loads(Path("d/index.json").read_text())[1:]))
    for stale in "0", "1#2", "gone":
        np.save(f"d/{stale}.npy", np.float32([9, 9]))
    status, out, _ = compare(command, "m.relay", "d")
    assert status == 0 and "3 files that the dump's index does not list: ignored\n3 of 3 tensors" in out


def test_a_loop_that_stops_early_does_not_match_its_dump(command):
    text = "def @f(%n: int32) -> int32 { if (%n == END) { 0 } else { @f(%n - 1) } } @f(3)"
    command("run", "-", "--dump", "d", stdin=text.replace("%n == END", "%n == 0"))
    np.save("d/line1.equal#3.npy", True)
    status, out, _ = command("compare", "-", "--against", "d", stdin=text.replace("END", "1"))
    assert status == 1 and "none differed" in out


def test_both_sides_draw_the_same_random_numbers(command):
    save_model("g (float[2] x) => (float[2] y) { r = RandomUniformLike(x)  y = Add(x, r) }")
    assert compare(command, "m.onnx", "m.onnx")[0] == 0
    command("run", "m.onnx", "--input", "x=[1, 2]", "--seed", 5, "--dump", "d", "-o", "y.npy")
    assert [compare(command, "m.onnx", "d", "--seed", seed)[0] for seed in (5, 6)] == [0, 1]
    command("convert", "m.onnx", "-o", "g.relay")
    Path("g.relay").write_text("// input: %x = [1f, 2f]\n// expect:\n" + Path("g.relay").read_text())
    assert command("test", "g.relay", "--update")[0] == command("test", "g.relay")[0] == 0


def test_a_given_input_wins_over_a_default_that_would_be_folded(command):
    save_model("g (float[2] x, int64[2] to) => (float[?, ?] y) <int64[2] to = {1, 2}> { y = Reshape(x, to) }")
    np.savez("to.npz", to=np.int64([2, 1]))
    for given in ["--inputs", "to.npz"], ["--input", "to=[2, 1]"]:
        assert command("run", "m.onnx", "--input", "x=[1, 2]", *given)[1] == "[[1f], [2f]]\n"
