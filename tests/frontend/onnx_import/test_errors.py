"""What is refused, and how. Also operators of other domains, and a model's files."""

import re

import numpy as np
import pytest
from onnx_checks import expected, floats, model_of, onnx, results
from support import assert_close

import relay
from relay.frontend import from_onnx
from relay.frontend.onnx_import.operators import shapes
from relay.ir.errors import RelayInternalError

DENSE = "(float[n, 200] x) => (float[n, 100] y) { [product] p = MatMul (x, w) [squash] y = Tanh (p) }"
FUNCTION = '<domain: "own", opset_import: ["" : 21, "own" : 1]>'


@pytest.fixture
def dense():
    return model_of(DENSE, w=floats(200, 100))


@pytest.mark.parametrize(
    "nodes, message",
    [
        ("[fold] y = ReduceSum (x, i)", "layer fold: ReduceSum: Relay must know its input axes, 'i', before"),
        ("[bend] y = Reshape (x, many)", "layer bend: Reshape: Relay must know the length of its input shape, 'many',"),
        ("a = Foo (x) b = Foo (a) c = StringSplit (b) y = Neg (c)", "operators: Foo (2), StringSplit (1)"),
        ("a = own.Foo (x) y = Neg (a)", "own.Foo (1). An operator of another domain needs stated result types"),
        ("a = Add (x, y) y = Neg (a)", "the graph has a cycle"),
        ("y = Neg (nothing)", "the tensor 'nothing' is not defined"),
        ("y = Neg (x) y = Abs (x)", "the tensor 'y' is defined twice"),
        ("[mix] y = Add (x, i)", "layer mix: Add: its input B must be float32, like one before, not int64"),
        ("y = Sqrt (i)", "its input X cannot be int64"),
        ("[product] y = MatMul (x, x)", "layer product: MatMul: nn.dense"),
        ("y = Shape (x)", "the output 'y' is stated as float32, but is int64"),
        ("y = Softmax <axes = 1> (x)", "no attribute 'axes' in opset 21; did you mean axis?"),
        ("y = Softmax <axis = 2> (x)", "axis 2 is out of range for Tensor[(2, 3), float32]"),
        ("y = Add (x)", "it cannot take 1 input"),
        (f"y = own.F (x) }} {FUNCTION} F (a) => (b) {{ b = own.F (a)", "the function 'F' calls itself"),
    ],
)
def test_refusals(nodes, message):
    model = model_of(f"(float[2, 3] x, int64[1] i, int64[n] many) => (float[2, 3] y) {{ {nodes} }}")
    with pytest.raises(relay.RelayError, match=re.escape(message)):
        from_onnx(model)


@pytest.mark.parametrize(
    "node, message",
    [
        ("TopK (x, pair)", "TopK: Tensor[(2), int64] must have one element"),
        ("CumSum (x, pair)", "CumSum: Tensor[(2), int64] must have one element"),
        ("OneHot (pair, none, reals)", "OneHot: Tensor[(0), int64] must have one element"),
        ("Clip (x, reals)", "Clip: min and max must each be one number"),
        ("GlobalLpPool <p = 0> (x)", "GlobalLpPool: p cannot be 0"),
        ("STFT (x, zero)", "STFT: frame_step cannot be 0"),
        ("STFT (reals, zero)", "STFT: its input signal cannot have rank 1"),
        ("Col2Im (reals, pair, pair)", "Col2Im: Tensor[(2), float32] does not hold blocks"),
        ("ConvTranspose <output_padding = [0, 0]> (x, x)", "ConvTranspose: output_padding or output_shape does not"),
    ],
)
def test_a_malformed_node_is_the_models_fault(node, message):
    stored = {"pair": [1, 2], "none": np.int64([]), "zero": 0, "reals": floats(2)}
    with pytest.raises(relay.RelayError, match=re.escape(f"layer odd: {message}")):
        from_onnx(model_of(f"(float[2, 2, 1] x) => (float y) {{ [odd] y = {node} }}", **stored))


@pytest.mark.parametrize("slip", [IndexError, ValueError, ZeroDivisionError])
def test_a_slip_in_a_converter_is_ours(slip, monkeypatch):
    def fail(*_):
        raise slip

    monkeypatch.setattr(shapes, "axis_of", fail)
    with pytest.raises(RelayInternalError, match="layer y: internal error in Split") as caught:
        from_onnx(model_of("(float[2] x) => (float[2] y) { y = Split (x) }"))
    assert isinstance(caught.value.__cause__, slip)


@pytest.mark.parametrize(
    "options, message",
    [
        ({"shape": {"xx": (1, 200)}}, "there is no input 'xx'; did you mean x?"),
        ({"shape": {"x": (200,)}}, "the input 'x': it has rank 2, not 1"),
        ({"shape": {0: (1, 200)}}, "there is no input 0, only ['x', 'n']"),
        ({"dtype": np.float32}, "dtype must be a string"),
        ({"opset": "13"}, "opset must be an integer"),
        ({"opset": 1000}, "newer than the installed onnx package"),
        ({"opset": 5}, "Tanh (1). Opset 5 is older than 7"),
    ],
)
def test_bad_options(dense, options, message):
    with pytest.raises(relay.RelayError, match=re.escape(message)):
        from_onnx(dense, **options)


def test_functions_that_double_are_refused_before_they_are_expanded():
    doubles = (f"{FUNCTION} F{n} (a) => (c) {{ b = own.F{n + 1} (a) c = own.F{n + 1} (b) }}" for n in range(40))
    last = f"{FUNCTION} F40 (a) => (b) {{ b = Neg (a) }}"
    with pytest.raises(relay.RelayError, match="over 2,000,000 nodes"):
        from_onnx(model_of(f"(float x) => (float y) {{ y = own.F0 (x) }} {' '.join(doubles)} {last}"))


def test_dtypes_that_onnx_forbids_pass_on_request():
    model = model_of("(int8[1, 1, 2] x) => (float[1, 1, 1] y) { y = Conv (x, x) }")
    assert results(from_onnx(model, check_dtypes=False)[0], np.int8([[[2, 3]]]))[0].tolist() == [[[13]]]


def test_a_run_time_error_names_the_node():
    module, _ = from_onnx(model_of("(float[3] x, int64 i) => (float y) { [look_up] y = Gather (x, i) }"))
    with pytest.raises(relay.RelayError, match=r"layer look_up: take: .*7"):
        results(module, floats(3), np.int64(7))


def test_an_operator_of_another_domain(command, tmp_path):
    model = model_of("(float[2] x) => (float[2] y) <float[2] a> { a = own.Scaled <by = 3> (x) y = Neg (a) }")
    onnx.save(model, tmp_path / "own.onnx")
    for name in ("print", "graph"):
        status, out, _ = command(name, "own.onnx")
        assert status == 0 and "own.Scaled" in out
    module, _ = from_onnx(model)
    assert relay.structural_equal(relay.parse(module.astext()), module)
    with pytest.raises(relay.RelayError, match=r"layer a: cannot run: unknown operator own\.Scaled"):
        results(module, np.float32([1, 2]))

    @relay.register_op("own.Scaled", kernel=lambda data, *, by: data * by)
    def scaled(data, *, by: int):
        return data

    del model.graph.value_info[:]
    for each in (module, from_onnx(model)[0]):
        assert results(each, np.float32([1, 2]))[0].tolist() == [-3, -6]


def test_a_file_cut_off_anywhere_is_refused(dense, tmp_path):
    whole, path = dense.SerializeToString(), tmp_path / "cut.onnx"
    for length in [*range(0, 120, 7), *range(len(whole) - 90, len(whole) - 9), 70_000]:
        path.write_bytes(whole[:length])
        with pytest.raises(relay.RelayError, match=r"cut\.onnx: .*cut off"):
            from_onnx(path)


def test_damaged_files_raise_nothing_else(dense, tmp_path):
    whole, path, random, refused = dense.SerializeToString(), tmp_path / "damaged.onnx", np.random.default_rng(0), 0
    for _ in range(400):
        damaged = bytearray(whole)
        damaged[random.integers(-90, 110)] = random.integers(256)
        path.write_bytes(damaged)
        try:
            from_onnx(path)[0].astext(show_meta_data=False)
        except relay.RelayError:
            refused += 1
    assert refused > 200


@pytest.mark.parametrize("storage", ["raw", "floats", "node", "external"])
def test_weights_are_read_wherever_the_file_keeps_them(dense, storage, tmp_path):
    x, (weight,) = floats(3, 200), dense.graph.initializer
    wanted = expected(dense, x)
    if storage == "floats":
        weight.CopyFrom(onnx.helper.make_tensor("w", weight.data_type, weight.dims, floats(200, 100).ravel()))
    if storage == "node":
        dense.graph.node.append(onnx.helper.make_node("Constant", [], ["w"], value=dense.graph.initializer.pop()))
    onnx.save(dense, tmp_path / "dense.onnx", save_as_external_data=storage == "external")
    assert_close(results(relay.load(tmp_path / "dense.onnx"), x), wanted)


@pytest.mark.parametrize(
    "location, message",
    [
        *((each, "outside the model's folder") for each in ("../data", "ABSOLUTE", "link")),
        ("missing", "no such file"),
        ("short", "cut off"),
    ],
)
def test_bad_external_data(dense, location, message, tmp_path):
    (folder := tmp_path / "model").mkdir()
    (weight,), outside = dense.graph.initializer, tmp_path / "data"
    outside.write_bytes(weight.raw_data)
    (folder / "link").symlink_to(outside)
    (folder / "short").write_bytes(weight.raw_data[:-1])
    weight.ClearField("raw_data")
    weight.data_location = weight.EXTERNAL
    weight.external_data.add(key="location", value=location.replace("ABSOLUTE", str(outside)))
    (folder / "dense.onnx").write_bytes(dense.SerializeToString())
    with pytest.raises(relay.RelayError, match=f"cannot read the tensor 'w': .*{message}"):
        from_onnx(folder / "dense.onnx")
    with pytest.raises(relay.RelayError, match="give the model's path"):
        from_onnx(dense)


@pytest.mark.parametrize(
    "arguments, shown",
    [
        ("run dense.onnx --fill random --shape x=50,200", "Tensor[(50, 100), float32]"),
        ("check dense.onnx", ""),
        ("print dense.onnx", "span=product"),
        ("info dense.onnx", "nn.dense"),
        ("graph dense.onnx", "tanh"),
        ("opt dense.onnx -p FoldConstant", "tanh"),
        ("diff dense.onnx dense.onnx", ""),
        ("cut dense.onnx --from p", "tanh"),
        ("convert dense.onnx -o dense.json", ""),
        ("lower dense.onnx --shape x=2,200", "dense"),
    ],
)
def test_commands_take_the_file(dense, arguments, shown, command, tmp_path):
    onnx.save(dense, tmp_path / "dense.onnx")
    status, out, err = command(*arguments.split())
    assert status == 0 and shown in out, err


def test_the_repl_loads_the_file(dense, command, tmp_path):
    onnx.save(dense, tmp_path / "dense.onnx")
    status, out, err = command("repl", stdin=':load dense.onnx\n@main(zeros(shape=[2, 200], dtype="float32"))\n')
    assert status == 0 and "Tensor[(2, 100), float32]" in out, err
