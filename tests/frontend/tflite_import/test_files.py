"""What an import gives, the commands on a .tflite file, and files that are wrong."""

import random
import subprocess
import sys

import numpy as np
import pytest
from support import ROOT

pytest.importorskip("tflite")

import tflite
from tflite_cases import CASES, like
from tflite_files import Graph, Layer, Tensor, constant, file_of, in_relay, table

import relay
from relay.cli.main import main
from relay.frontend import from_tflite
from relay.ir.errors import RelayInternalError

EXAMPLE = ROOT / "examples" / "stripes.tflite"


def stripes():
    """Tells upright stripes from level ones, by the mean response of two edge filters."""
    image, edges = Tensor([1, 8, 8, 1], "int8", 1 / 255, -128, name="image"), Tensor([1, 6, 6, 2], "int8", 0.0157, -128)
    means, scores = like(edges, [1, 1, 1, 2]), Tensor([1, 2], "int8", 0.061)
    edges.name, means.name, scores.name = "edges", "means", "scores"
    sobel = np.outer([1, 2, 1], [-1, 0, 1]) * 63
    filters = constant(np.stack([sobel, sobel.T])[..., None], "int8", [1 / 63] * 2)
    bias = constant([0, 0], scale=[1 / 255 / 63] * 2)
    strides, window = {"stride_h": 1, "stride_w": 1, "padding": 1}, {"filter_height": 6, "filter_width": 6}
    weights = constant([[127, -127], [-127, 127]], "int8", 2 / 127)
    layers = (
        Layer("CONV_2D", [image, filters, bias], edges, "Conv2D", fused_activation_function=1, **strides),
        Layer("AVERAGE_POOL_2D", [edges], means, "Pool2D", **strides, **window),
        Layer("FULLY_CONNECTED", [means, weights, None], scores, "FullyConnected"),
        Layer("SOFTMAX", [scores], Tensor([1, 2], "int8", 1 / 256, -128, name="shares"), "Softmax", beta=1),
    )
    return file_of(Graph(*layers))


def drawn(name):
    return next(case for case in CASES if str(case) == name).drawn(0)


def calls(module):
    found = []
    relay.analysis.post_order_visit(module["main"], found.append)
    return [node for node in found if isinstance(node, relay.Call)]


def test_the_example_is_that_model_and_tells_the_stripes_apart():
    assert EXAMPLE.read_bytes() == stripes()
    upright = np.tile(np.int8([-128, -128, 127, 127]), (8, 2))
    runs = [[image.reshape(1, 8, 8, 1)] for image in (upright, upright.T)]
    assert [shares.argmax() for (shares,) in in_relay(stripes(), 1, runs)] == [0, 1]


@pytest.mark.parametrize("rounding", ["tflite", "tvm"])
def test_a_layer_is_the_calls_that_toolchains_match(rounding):
    module, params = from_tflite(EXAMPLE, rounding=rounding)
    names = [call.op.name for call in calls(module) if call.span.source_name.name == "edges"]
    assert names == ["qnn.conv2d", "nn.bias_add", "qnn.requantize", "clip"]
    assert [var.name_hint for var in module["main"].params] == ["image", *params]
    assert params["_param_1"].numpy().shape == (3, 3, 1, 2)


def test_a_model_is_bytes_a_path_or_a_table():
    content = stripes()
    sources = bytearray(content), EXAMPLE, str(EXAMPLE), tflite.Model.GetRootAs(content)
    assert all(relay.structural_equal(from_tflite(each)[0], from_tflite(content)[0]) for each in sources)


def test_the_json_of_an_import_reads_back():
    module = relay.load(EXAMPLE)
    assert relay.structural_equal(relay.load_json(relay.save_json(module)), module)


@pytest.mark.parametrize("batch", [3, -1])
def test_an_input_takes_another_batch(batch):
    images = np.random.default_rng(0).integers(-128, 128, (3, 8, 8, 1), np.int8)
    ((together,),) = in_relay(stripes(), 1, [[images]], shape_dict={"image": (batch, 8, 8, 1)})
    apart = in_relay(stripes(), 1, [[image[None]] for image in images])
    np.testing.assert_array_equal(together, np.concatenate([shares for (shares,) in apart]))


def test_inputs_with_no_name_or_one_name_are_told_apart():
    inputs = [Tensor([2], name=name) for name in ("", "x", "x", "_param_1")]
    module, params = from_tflite(file_of(Graph(Layer("ADD_N", [*inputs, constant([1, 2], "float32")], Tensor([2])))))
    assert [var.name_hint for var in module["main"].params] == ["input_0", "x", "x_1", "_param_1", *params]
    assert list(params) == ["_param_1_1"]


def test_state_is_the_last_parameter_and_the_last_result():
    graphs, runs = drawn("ASSIGN_VARIABLE-float32")
    module, params = from_tflite(file_of(*graphs))
    first, (step,) = graphs[1].layers[1].inputs[1].data, runs[0]
    assert module["main"].params[-1].name_hint == "total"
    np.testing.assert_array_equal(params["total"], first)
    for result in relay.create_executor(mod=module).evaluate()(step, **params):
        np.testing.assert_array_equal(result, first + step)


def test_a_custom_operator_checks_and_draws_and_a_run_names_it(tmp_path, capsys):
    data, inner, scratch = Tensor([2], name="x"), Tensor([3], name="offloaded"), Tensor([64], "uint8")
    layers = Layer("acme-npu", [data, scratch], inner), Layer("NEG", [inner], Tensor([3]))
    (path := tmp_path / "custom.tflite").write_bytes(file_of(Graph(*layers, inputs=[data])))
    assert [main([command, str(path)]) for command in ("check", "print", "graph")] == [0, 0, 0]
    assert "-> Tensor[(3), float32]" in capsys.readouterr().out
    assert main(["run", str(path), "--fill", "ones"]) == 1
    error = capsys.readouterr().err
    assert "acme-npu" in error and "offloaded" in error


def test_a_custom_operator_means_what_the_user_registers_and_never_a_built_in():
    def run(name):
        return in_relay(file_of(Graph(Layer(name, [Tensor([2])], Tensor([2])))), 1, [[np.float32([1, 2])]])[0][0]

    relay.register_op("acme_halve", kernel=lambda data: data / 2)(lambda data: data)
    assert run("acme_halve").tolist() == [0.5, 1]
    with pytest.raises(relay.RelayError, match=r"unknown operator custom\.exp"):
        run("exp")


@pytest.mark.parametrize(
    "command",
    [
        "check",
        "print --rounding tvm",
        "info",
        "graph",
        "opt --passes FoldConstant",
        "lower",
        "run --fill random --shape image=2,8,8,1",
        "cut --from edges --to scores",
        "convert -o out.relay",
        "convert -o out.json",
    ],
)
def test_commands_take_the_file(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    name, *options = command.split()
    assert main([name, str(EXAMPLE), *options]) == 0


def _branching(name, then_index):
    inputs = [Tensor([1], "bool"), Tensor([2])]
    return Graph(Layer(name, inputs, Tensor([2]), "If", then_subgraph_index=then_index, else_subgraph_index=0))


def _negated(data, output=None):
    return file_of(Graph(Layer("NEG", [data], output or Tensor([2], name="out"))))


_A, _B = Tensor([2], name="a"), Tensor([2], name="b")
_COMPRESSED = "COMPRESSION_METADATA"
WRONG = {
    "not a TFLite model": b"",
    "lacks the identifier": b"GIF89a" * 9,
    "leads outside the file": stripes()[:300],
    "must be bytes, a path or a tflite.Model, not int": 3,
    "missing.tflite: cannot read it": "missing.tflite",
    "needs 8 bytes, but its buffer has 4": _negated(Tensor([2], data=np.zeros(1, np.float32))),
    "holds complex128, for which": _negated(Tensor([1], "complex128", data=np.zeros(2))),
    "compressed weights": file_of(Graph(Layer("NEG", [_A], _B)), metadata=[table("Metadata", name=_COMPRESSED)]),
    "refers to buffer 7": _negated(Tensor([2], extra={"buffer": 7})),
    "impossible shape": _negated(Tensor([-5])),
    "negative or infinite scale": _negated(Tensor([2], "int8", -1)),
    "holds string, for which Relay has no dtype": _negated(Tensor([2], "string")),
    "layer out: NEG: .* is said to hold int32": _negated(Tensor([2]), Tensor([2], "int32", name="out")),
    "'b', of float32, is used before it has a value": file_of(Graph(Layer("NEG", [_B], _A), Layer("NEG", [_A], _B))),
    "not supported: HASHTABLE, SKIP_GRAM": file_of(Graph(Layer("SKIP_GRAM", [], _A), Layer("HASHTABLE", [], _B))),
    "layer b: ADD: it cannot take 1 input": file_of(Graph(Layer("ADD", [_A], _B))),
    "subgraph 0 calls itself": file_of(_branching("IF", 0)),
    "there is no subgraph 4": file_of(_branching("IF", 4)),
}


@pytest.mark.parametrize("message", WRONG)
def test_a_wrong_file_is_refused(message):
    with pytest.raises(relay.RelayError, match=message):
        from_tflite(WRONG[message])


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"rounding": "up"}, 'must be "tflite" or "tvm"'),
        ({"shape_dict": {"imgae": (1,)}}, "no input imgae; did you mean image"),
        ({"shape_dict": {"image": (8, 8)}}, "layer edges: CONV_2D: .* must have rank 4"),
        ({"shape_dict": {"image": (2.5, 8, 8, 1)}}, "2.5 cannot be the size of a dimension"),
        ({"shape_dict": {"image": 3}}, "3 is not a shape"),
        ({"signature": "decode"}, "no signature decode; it has none"),
        ({"dtype_dict": "int8"}, "by the names of inputs"),
        ({"dtype_dict": {"image": "uint8"}}, "is int8, not uint8"),
    ],
)
def test_a_wrong_argument_is_refused(options, message):
    with pytest.raises(relay.RelayError, match=message):
        from_tflite(EXAMPLE, **options)


@pytest.mark.filterwarnings("error")
def test_a_damaged_file_is_refused_or_gives_a_module_that_checks():
    chance, modules = random.Random(0), []
    for case in CASES:
        content = file_of(*case.drawn(0)[0])
        for value in (0, 1, 5, -1, 2**31 - 1):
            place = chance.randrange(8, len(content), 4)
            damaged = content[:place] + value.to_bytes(4, "little", signed=True) + content[place + 4 :]
            try:
                modules.append(from_tflite(damaged)[0])
            except relay.RelayError as error:
                assert not isinstance(error, RelayInternalError)
    assert 0 < len(modules) < 5 * len(CASES)
    for module in modules:
        relay.transform.InferType()(module)


def test_without_the_extra_the_error_says_what_to_install():
    script = "import sys, relay; sys.modules['tflite'] = None; relay.frontend.from_tflite(b'')"
    finished = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert "pip install 'relay-ir[tflite]'" in finished.stderr
