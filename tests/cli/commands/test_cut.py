"""`relay cut`."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from layered_model import BY_HAND, INPUTS, MODEL, floats

import relay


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


@pytest.mark.parametrize("stem", ["weights", "m"])
def test_cut_keeps_tensors_that_belong_to_no_earlier_part(command, stem):
    np.savez(f"{stem}.npz", precious=7)
    status, _, err = command("cut", "m.relay", "--from", "%0", "--fill", "ones", "-o", f"{stem}.json")
    assert status == 2 and f"would replace {stem}.npz" in err
    assert np.load(f"{stem}.npz")["precious"] == 7 and not Path(f"{stem}.json").exists()


@pytest.mark.parametrize("output", ["part.relay", "part.json"])
def test_cutting_again_replaces_the_tensors_of_the_earlier_part(command, output):
    command("cut", "m.relay", "--from", "%0", "--inputs", "in.npz", "-o", "part.relay")
    assert command("cut", "m.relay", "--from", "%1", "--inputs", "in.npz", "-o", output)[0] == 0
    assert np.load("part.npz")["v1"].tolist() == BY_HAND["1"]


def test_a_part_keeps_the_functions_that_it_calls(command):
    text = "def @f(%a: int32) { %a * 2 } def @g() { 1 } def @main(%x: int32) { %0 = %x + @g(); %1 = @f(%0); -%1 }"
    Path("part.relay").write_text(command("cut", "-", "--from", "%0", "--to", "%1", stdin=text)[1])
    assert_is("part.relay", "def @f(%a: int32) { %a * 2 } def @main(%x: int32) { @f(%x) }")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--to", "fc/Matmul"], 1, "did you mean fc/MatMul?"),
        (["--from", "%2", "--to", "%0"], 1, "m.relay:4:8: the part's result does not depend on"),
        (["--from", "%0", "--from", "%1"], 1, "the part's result does not depend on %0"),
        (["--to", "%0", "-o", "in.npz"], 2, "in.npz must end in one of .relay"),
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


REGIONS = """def @region(%x: int32, Compiler="npu") {
  %1 = fn (%p: int32, Primitive=1) { %0 = %p * 10; %0 + 1 };
  %2 = %1(%x);
  -%2
}
def @other(%x: int32, Compiler="npu") { %x * 2 }
def @main(%x: int32) { %3 = @region(%x + 1); @other(%3) }
"""


@pytest.mark.parametrize(
    ("names", "saved", "result"),
    [
        (["--to", "%0"], {"x": 2}, 30),
        (["--from", "%0"], {"v0": 30}, -62),
        (["--from", "%0", "--to", "%2"], {"v0": 30}, 31),
    ],
)
def test_a_part_may_start_or_end_inside_a_region(command, names, saved, result):
    assert command("cut", "-", *names, "--input", "x=2", "-o", "part.relay", stdin=REGIONS)[0] == 0
    assert dict(np.load("part.npz")) == saved
    assert command("run", "part.relay", "--inputs", "part.npz")[1] == f"{result}\n"
    assert ("@other" in Path("part.relay").read_text()) == ("--to" not in names)


def test_the_repl_computes_a_value_inside_a_region_from_the_models_input(command):
    Path("regions.relay").write_text(REGIONS)
    assert command("repl", "regions.relay", stdin="let %x = 2\n%0\n")[1] == "30 /* ty=int32 */\n"


LOOP = "(%x: int32) -> int32 { if (%x < 9) { %0 = %x * 2; %1 = %0 + 1; LOOP(%1) } else { %x } }"


@pytest.mark.parametrize(
    "text",
    [
        f"def @f{LOOP.replace('LOOP', '@f')} def @main(%x: int32) {{ @f(%x + 1) }}",
        f"def @main(%x: int32) {{ let %f = fn {LOOP.replace('LOOP', '%f')}; %f(%x + 1) }}",
    ],
    ids=["global", "local"],
)
def test_a_part_of_a_loop_lies_within_one_turn_and_has_no_saved_inputs(command, text):
    assert command("cut", "-", "--from", "%0", "--to", "%1", "-o", "turn.relay", stdin=text)[0] == 0
    assert_is("turn.relay", "fn (%a: int32) { %a + 1 }")
    for options in ["--from", "%0"], ["--to", "%1", "--input", "x=1"], ["--from", "%0", "--to", "%1", "--fill", "ones"]:
        status, _, err = command("cut", "-", *options, "-o", "part.relay", stdin=text)
        assert status == 1 and "may run more than once" in err and not Path("part.relay").exists()


@pytest.mark.parametrize("write", ["ref_write(%r, 5)", "@set(%r)"])
def test_a_part_does_not_lose_a_write_to_its_reference(command, write):
    text = "def @set(%r: ref(int32)) { ref_write(%r, 5) }"
    text += f"def @main(%x: int32) {{ let %r = ref(%x); let %u = {write}; %0 = ref_read(%r) + 1; -%0 }}"
    for options in ["--to", "%0"], ["--from", "%0", "--input", "x=1"]:
        status, _, err = command("cut", "-", *options, "-o", "part.relay", stdin=text)
        assert status == 1 and "may write to it" in err
    command("cut", "-", "--input", "x=1", "-o", "part.relay", stdin=text)
    assert command("run", "part.relay", "--inputs", "part.npz")[1] == "-6\n"


def test_a_constant_that_a_let_names_can_become_a_parameter(command):
    command(
        "cut", "-", "--from", "w", "--input", "x=1", "-o", "p.relay", stdin="fn (%x: int32) { let %w = 7; %x - %w }"
    )
    assert_is("p.relay", "fn (%w: int32, %x: int32) { %x - %w }")
    assert dict(np.load("p.npz")) == {"w": 7, "x": 1}


def imported(text, name="m.onnx"):
    onnx.save(onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 18]> {text}'), name)


@pytest.mark.parametrize("program", ["m.onnx", "m.relay"])
def test_a_part_measures_its_own_input(command, program):
    imported("""g (float[N, M] x) => (float[N, M] y) {
        a = Relu(x)  b = Tanh(a)  s = Shape(b)  t = ConstantOfShape <value = float[1] {1}> (s)  y = Add(b, t) }""")
    command("convert", "m.onnx", "-o", "m.relay")
    assert command("cut", program, "--from", "b", "-o", "part.relay")[0] == 0
    assert command("run", "part.relay", "--input", "b=[[1, 2, 3]]")[1] == "[[2f, 3f, 4f]]\n"


def test_the_shape_of_an_earlier_tensor_enters_the_part_in_its_place(command):
    text = """fn (%x: Tensor[(?), float32]) {
      %0 = concatenate((%x, %x), axis=0); %1 = sum(%0); %1 * cast(shape_of(%0), dtype="float32") }"""
    command("cut", "-", "--from", "%1", "--input", "x=[1, 2]", "-o", "part.relay", stdin=text)
    assert "concatenate" not in Path("part.relay").read_text()
    assert {name: each.tolist() for name, each in np.load("part.npz").items()} == {"v1": 6, "shape": [4]}
    assert command("run", "part.relay", "--inputs", "part.npz")[1] == "[24f]\n"


@pytest.mark.parametrize("bias", [np.float64([10, 0]), np.int32([10, 0]), np.float32([1, 2, 3])])
def test_cut_refuses_an_input_that_the_part_could_not_take(command, bias):
    np.save("b.npy", bias)
    status, _, err = command("cut", "m.relay", "--from", "0", "--inputs", "in.npz", "--input=b=b.npy", "-o", "p.relay")
    assert status == 1 and "%b must be Tensor[(2), float32]" in err and not list(Path().glob("p.*"))


LETS = "fn (%x: int32) { let %a = %x + 1; let %same = %a; let %unused = %same * 2; let %tail = -%unused; %a - 3 }"


@pytest.mark.parametrize(
    ("names", "result"),
    [
        (["--to", "unused"], "12"),
        (["--to", "same"], "6"),
        (["--from", "unused", "--to", "tail"], "-12"),
        (["--from", "same", "--to", "unused", "--to", "a"], "(12, 6)"),
    ],
)
def test_every_let_can_be_named(command, names, result):
    assert command("cut", "-", *names, "--input", "x=5", "-o", "part.relay", stdin=LETS)[0] == 0
    assert command("run", "part.relay", "--inputs", "part.npz")[1] == f"{result}\n"


def test_an_unused_let_starts_no_part(command):
    assert "does not depend on unused" in command("cut", "-", "--from", "unused", stdin=LETS)[2]


def test_a_part_starts_from_the_first_values_of_state(command):
    text = 'def @main(%x: int32, %h: int32, state=[["h", 7]]) { %0 = -%x; %1 = %0 + %h; (%1, %1) }'
    assert command("cut", "-", "--from", "0", "--input", "x=1", "-o", "part.relay", stdin=text)[0] == 0
    assert command("run", "part.relay", "--inputs", "part.npz")[1] == "(6, 6)\n"
    facts = json.loads(command("info", "-", "--json", stdin=text)[1])
    assert (facts["state"], facts["parameter_bytes"]) == (["h"], 0)


@pytest.mark.parametrize("name", ["b", "pool"])
def test_a_part_does_not_work_out_its_sizes_from_those_of_the_models_input(command, name):
    imported("""g (float[N, 1, W] x) => (float[K, N] y) {
        a = Concat <axis = 2> (x, x)  [pool] b = MaxPool <kernel_shape = [2], strides = [3]> (a)
        n = Shape <end = 1> (b)  w = Shape <start = 2> (b)  s = Concat <axis = 0> (w, n)  y = Reshape(b, s) }""")
    assert command("cut", "m.onnx", "--from", name, "-o", "part.relay")[0] == 0
    assert command("run", "part.relay", "--input", f"{name}=[[[1, 2, 3]]]")[1] == "[[1f], [2f], [3f]]\n"
