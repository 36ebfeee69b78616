"""`relay compare`, and the dumps that it reads."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from layered_model import BY_HAND, INPUTS, MODEL, floats
from safetensors.numpy import save_file


@pytest.fixture
def command(command):
    Path("m.relay").write_text(MODEL)
    np.savez("in.npz", **floats(INPUTS))
    return command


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
    worst = [["6", "add", "1", "2", "30", "inf", "sum"], ["4", "nn.relu", "2", "4", "2", "0.13", "act"]]
    assert [line.split() for line in out.splitlines()[-4:-2]] == worst and "nn.dense" not in out
    rows = [line.split() for line in compare(command, "t.npz", "--all")[1].splitlines()[-5:-2]]
    assert rows == [["2", "nn.dense", "0", "4", "0", "0", "%0"], *worst[::-1]]


def test_the_report_has_the_ten_worst(command):
    steps = "".join(f"%{n + 1} = %{n} * FACTOR; " for n in range(30))
    Path("right.relay").write_text(text := f"fn (%x: float32) {{ %0 = -%x; {steps}%30 }}".replace("FACTOR", "1f"))
    out = command("compare", "-", "--against", "right.relay", "--fill", "ones", stdin=text.replace("1f", "2f"))[1]
    listed = [line.split()[-1] for line in out.splitlines() if line.startswith("   1  multiply")]
    assert "%1 (multiply) is the first" in out and listed == ["%30", "out0", *(f"%{n}" for n in range(29, 21, -1))]


def test_the_relative_error_is_the_least_tolerance_that_passes(command):
    np.savez("t.npz", sum=np.float32([[20, 0]]))
    assert " 0.25  sum" in compare(command, "t.npz")[1]
    assert [compare(command, "t.npz", "--rtol", rtol)[0] for rtol in (0.249, 0.251)] == [1, 0]


def test_compare_reads_a_devices_raw_dumps(command):
    Path("device").mkdir()
    floats(BY_HAND)["1"].tofile("device/fc_MatMul.bin")
    Path("device/out0.BIN").write_bytes(bytes([30, 0]))
    assert compare(command, "device")[1].endswith("2 of 2 tensors matched a value; none differed\n")
    assert compare(command, "device/out0.BIN")[0] == 0
    for content, message in (
        (np.float32([13, -1, 17, 5]).tobytes(), "[1, 1] is -1f where 5f is expected"),
        (bytes(12), "Tensor[(2, 2), float32] where Tensor[(3), float32] is expected"),
        (bytes(15), "fc_MatMul: its 15 bytes are not a whole number of float32 elements"),
    ):
        Path("device/fc_MatMul.bin").write_bytes(content)
        status, out, err = compare(command, "device")
        assert status == 1 and message in out + err


def test_a_misspelt_raw_file_lets_no_wrong_layer_pass(command):
    Path("device").mkdir()
    for name, content in {"out0": bytes([30, 0]), "out1": floats(BY_HAND)["2"].tobytes(), "fc1": bytes(16)}.items():
        Path(f"device/{name}.bin").write_bytes(content)
    assert "no value matches fc1" in compare(command, "device")[2]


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
