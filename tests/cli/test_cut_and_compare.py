import json
from pathlib import Path

import numpy as np
import onnx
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


def compare(command, *options):
    return command("compare", "m.relay", "--inputs", "in.npz", "--against", *options)


def test_compare_matches_every_kind_of_name(command):
    named = {"%0": BY_HAND["0"], "fc/MatMul": BY_HAND["1"], "sum": BY_HAND["sum"], "3.1": [[17, 0]], "b": [10, 0]}
    save_file(floats(named | {"out1": BY_HAND["2"]}), "t.safetensors")
    status, out, _ = compare(command, "t.safetensors")
    assert status == 0 and out.endswith("6 of 6 tensors matched a value; none differed\n")


def test_compare_points_at_the_first_difference(command):
    np.savez("t.npz", **floats({"sum": [[0, 0]], "act": [[13, 0], [17.5, 2]], "0": BY_HAND["0"]}))
    status, out, _ = compare(command, "t.npz")
    assert status == 1
    assert out.startswith("m.relay:4:8: act (nn.relu) is the first to differ: 2 of 4 elements are off, by up to 2: ")
    rows = [line.split() for line in out.splitlines()[-5:-2]]
    assert rows == [
        ["2", "nn.dense", "0", "4", "0", "%0"],
        ["4", "nn.relu", "2", "4", "2", "act"],
        ["6", "add", "1", "2", "30", "sum"],
    ]


def test_compare_takes_a_folder_of_flat_tensors_and_its_own_dumps(command):
    Path("device").mkdir()
    np.save("device/fc_MatMul.npy", np.ravel(floats(BY_HAND)["1"]))
    assert "1 of 1 tensor matched" in compare(command, "device")[1]
    command("run", "m.relay", "--inputs", "in.npz", "--dump", "d")
    assert compare(command, "d")[1].endswith("7 of 7 tensors matched a value; none differed\n")


@pytest.mark.parametrize(
    "text",
    [
        "fn (%x: float32) { let %a = exp(%x); let %a = %a * 2f; let %A = %a + 1f; -%A }",
        "def @f(%x: float32) { %0 = exp(%x); -%0 } def @main(%x: float32) { %0 = @f(%x); %0 * 2f + 1f }",
        f"fn (%x: float32) {{ let %{'long' * 70}1 = exp(%x); let %{'long' * 70}2 = -%x; %x * 2f + 1f }}",
    ],
    ids=["shadowed", "in two functions", "too long for a file"],
)
@pytest.mark.parametrize("program", ["p.relay", "p.json"])
def test_every_file_of_a_dump_is_compared_with_its_own_value(command, text, program):
    command("convert", "-", "-o", program, stdin=text)
    Path("p.relay").write_text(text)
    command("run", program, "--input", "x=1", "--dump", "d")
    arguments = "compare", program, "--input", "x=1", "--against", "d"
    assert command(*arguments)[1].endswith("4 of 4 tensors matched a value; none differed\n")
    np.save(Path("d", json.loads(Path("d/index.json").read_text())[0]["file"]), np.float32(3))
    assert "(exp) is the first to differ" in command(*arguments)[1]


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
        ({"act": np.ones((4, 1, 2), "float32")}, "Tensor[(2, 2), float32] where Tensor[(4, 1, 2), float32] is"),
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


def test_inputs_that_are_made_up_for_one_program_alone_are_pointed_out(command):
    Path("renamed.relay").write_text(MODEL.replace("%w", "%weight"))
    err = command("compare", "renamed.relay", "--against", "m.relay", "--fill", "random")[2]
    assert "2 inputs that only one of the programs has, such as weight" in err


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--input", "x=x.npy", "-o", "x.npy"], 2, "x.npy is read by this command"),
        (["-o", "out.rly"], 2, "out.rly must end in one of .npy"),
        (["--inputs", "x.npy"], 1, "use --input NAME=x.npy"),
        (["--input", "x=in.npz"], 1, "--input reads only .npy files"),
    ],
)
def test_files_in_the_wrong_place(command, arguments, status, message):
    np.save("x.npy", floats(INPUTS)["x"])
    found, _, err = command("run", "m.relay", "--fill", "ones", *arguments)
    assert found == status and message in err and np.load("x.npy").tolist() == INPUTS["x"]


@pytest.mark.parametrize("suffix", [".json", ".onnx"])
def test_a_model_with_no_lines_is_dumped_by_layer(command, suffix):
    command("convert", "m.relay", "-o", f"m{suffix}")
    command("run", f"m{suffix}", "--inputs", "in.npz", "--dump", "d")
    (entry,) = (each for each in json.loads(Path("d/index.json").read_text()) if each["layer"] == "act")
    assert np.load(f"d/{entry['file']}").tolist() == BY_HAND["2"]
    assert command("compare", f"m{suffix}", "--inputs", "in.npz", "--against", "d")[0] == 0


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


def test_a_dump_of_a_log_is_compared_with_a_program_in_json(command):
    Path("build.log").write_text(f"before\n{MODEL.replace('nn.relu', 'abs')}after\n{MODEL}")
    command("convert", "m.relay", "-o", "m.json")
    arguments = "compare", "build.log", "--against", "m.json", "--inputs", "in.npz", "--nth"
    assert [command(*arguments, nth)[0] for nth in (1, 2)] == [1, 0]


@pytest.mark.parametrize(
    ("dtype", "text", "shown"), [("uint64", str(2**64 - 1), f"{2**64 - 1}u64"), ("bool", "true", "True")]
)
def test_a_literal_without_a_suffix_takes_the_inputs_dtype(command, dtype, text, shown):
    assert command("run", "-", "--input", f"x={text}", stdin=f"fn (%x: {dtype}) {{ %x }}")[1] == f"{shown}\n"


def test_a_literal_takes_a_dtype_that_is_only_inferred(command):
    text = "def @f(%a: int8) { %a } def @main(%x) { @f(%x) }"
    assert command("run", "-", "--input", "x=3", stdin=text)[1] == "3i8\n"


def test_a_layer_whose_name_is_a_number_is_not_mistaken_for_a_binding(command):
    Path("m.relay").write_text(MODEL.replace("span=act", "span=0"))
    np.savez("t.npz", **floats({"0": BY_HAND["2"], "%0": BY_HAND["0"], "1": BY_HAND["1"]}))
    assert compare(command, "t.npz")[1].endswith("3 of 3 tensors matched a value; none differed\n")
    assert ["relu" in command("cut", "m.relay", "--to", name)[1] for name in ("0", "%0")] == [True, False]
    assert command("repl", "m.relay", stdin=":load in.npz\nsum(%0)")[1].startswith("8f ")


def test_text_is_compared_with_an_imported_model_layer_by_layer(command):
    onnx.save(
        onnx.parser.parse_model("""<ir_version: 10, opset_import: ["" : 21]>
            g (float[2] x) => (float[2] z) { [first] y = Exp(x) [second] z = Neg(y) }"""),
        "m.onnx",
    )
    text = command("print", "m.onnx")[1].replace("exp(", "erf(")
    out = command("compare", "-", "--against", "m.onnx", "--fill", "ones", stdin=text)[1]
    assert "first (erf) is the first to differ" in out


def test_a_constant_that_a_let_names_can_become_a_parameter(command):
    command(
        "cut", "-", "--from", "w", "--input", "x=1", "-o", "p.relay", stdin="fn (%x: int32) { let %w = 7; %x - %w }"
    )
    assert_is("p.relay", "fn (%w: int32, %x: int32) { %x - %w }")
    assert dict(np.load("p.npz")) == {"w": 7, "x": 1}


def test_a_tolerance_for_integers_does_not_excuse_a_wrong_truth_value(command):
    np.save("t.npy", [True, True])
    assert command("compare", "-", "--against", "t.npy", "--atol", 1, stdin="[1, 2] < 2")[0] == 1


def test_compare_reads_bfloat16_as_numpy_saves_it(command):
    np.save("t.npy", np.uint16([0x3F80, 0x4040]).view("V2"))
    assert "[1] is 2bf16 where 3bf16" in command("compare", "-", "--against", "t.npy", stdin="[1bf16, 2bf16]")[1]


@pytest.mark.parametrize("program", ["m.onnx", "m.relay"])
def test_one_size_of_a_shape_is_not_taken_for_the_shape(command, program):
    text = """<ir_version: 10, opset_import: ["" : 21]>
        g (float[n, 3] x) => (int64 rows) <int64 zero = {0}> { [measure] s = Shape(x) [pick] rows = Gather(s, zero) }"""
    onnx.save(onnx.parser.parse_model(text), "m.onnx")
    command("convert", "m.onnx", "-o", "m.relay")
    np.savez("t.npz", measure=np.int64([2, 3]), pick=np.int64(2))
    assert command("compare", program, "--input", "x=[[1, 2, 3], [4, 5, 6]]", "--against", "t.npz")[0] == 0


def test_a_model_with_another_suffix_is_not_only_called_bad_text(command):
    command("convert", "m.relay", "-o", "m.onnx")
    Path("m.bin").write_bytes(Path("m.onnx").read_bytes())
    assert "a name that ends in .onnx or .tflite" in command("info", "m.bin")[2]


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
