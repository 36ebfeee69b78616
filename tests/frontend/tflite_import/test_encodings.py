"""The several ways in which a file may write a code, a number or an entry point. Values are worked by hand."""

import ml_dtypes
import numpy as np
import pytest

pytest.importorskip("tflite")

from tflite_files import Graph, Layer, Tensor, constant, file_of, in_relay, packed, run_layers

import relay


@pytest.mark.parametrize("left_out", ["builtin_code", "deprecated_builtin_code"])
def test_an_operators_code_is_in_either_field(left_out):
    layer = Layer("MUL", [Tensor([2]), Tensor([2])], Tensor([2]))
    ((product,),) = in_relay(file_of(Graph(layer), left_out=left_out), 1, [np.float32([[2, 3], [4, 5]])])
    assert product.tolist() == [8, 15]


def test_a_custom_code_may_be_in_the_newer_field_alone():
    content = file_of(Graph(Layer("acme", [Tensor([2])], Tensor([2]))), left_out="deprecated_builtin_code")
    assert relay.frontend.from_tflite(content)[0]["main"].body.op.name == "acme"


@pytest.mark.parametrize(
    ("signatures", "chosen", "expected"),
    [
        ({"other": 0, "serving_default": 1}, None, 9),
        ({"other": 0, "serving_default": 1}, "other", -3),
        ({"only": 1}, None, 9),
        ({"train": 2, "infer": 1}, "infer", 9),
        ({"first": 0, "second": 1}, None, -3),
    ],
)
def test_a_signature_chooses_the_subgraph(signatures, chosen, expected):
    graphs = [Graph(Layer(name, [Tensor([1])], Tensor([1]))) for name in ("NEG", "SQUARE", "SKIP_GRAM")]
    ((result,),) = in_relay(file_of(*graphs, signatures=signatures), 1, [[np.float32([3])]], signature=chosen)
    assert result.tolist() == [expected]


def test_commands_list_and_choose_signatures(command, tmp_path):
    graphs = [Graph(Layer(name, [Tensor([1], name="x")], Tensor([1]))) for name in ("NEG", "SQUARE")]
    (tmp_path / "m.tflite").write_bytes(file_of(*graphs, signatures={"negate": 0, "serving_default": 1}))
    assert "signatures (for --signature)\n  serving_default\n  negate\n" in command("info", "m.tflite")[1]
    assert command("run", "m.tflite", "--input", "x=[3]", "--signature", "negate")[1] == "[-3f]\n"
    assert "it has serving_default, negate" in command("check", "m.tflite", "--signature", "other")[2]


def test_a_buffer_may_be_padded():
    weight = Tensor([3], data=np.frombuffer(np.float32([1, 2, 3]).tobytes() + b"\xff" * 5, np.uint8))
    assert run_layers(Layer("ADD", [Tensor([3]), weight], Tensor([3])), np.float32([1, 1, 1]))[0].tolist() == [2, 3, 4]


@pytest.mark.parametrize(
    ("weight", "expected"),
    [
        (Tensor([5], "int2", 0.5, data=np.uint8([0x39, 0x02])), [0.5, -1, -0.5, 0, -1]),
        (Tensor([3], "int4", 0.5, 1, data=np.uint8([0x87, 0x0F])), [3, -4.5, -1]),
        (Tensor([3], "uint4", 0.5, 1, data=np.uint8([0x87, 0x0F])), [3, 3.5, 7]),
        (packed([[1, 2, 3, -4]], "int4", blocks=constant([[2, 0.5]], "float16")), [[2, 4, 1.5, -2]]),
        (Tensor([2], "e4m3_float8", data=np.array([1.5, -448], ml_dtypes.float8_e4m3fn)), [1.5, -448]),
        (Tensor([2], "e5m2_float8", data=np.array([1.5, -512], ml_dtypes.float8_e5m2)), [1.5, -512]),
    ],
)
def test_narrow_weights_are_unpacked(weight, expected):
    assert run_layers(Layer("DEQUANTIZE", [weight], Tensor(weight.shape)))[0].tolist() == expected


@pytest.mark.parametrize("names", [("QUANTIZE", "DEQUANTIZE"), ("CAST", "CAST")])
@pytest.mark.parametrize(("dtype", "expected"), [("int2", [-2, 1, 1]), ("int4", [-8, 1, 7]), ("uint4", [0, 1, 15])])
def test_a_narrow_activation_saturates(names, dtype, expected):
    narrow = Tensor([3], dtype, 1)
    layers = [Layer(names[0], [Tensor([3])], narrow), Layer(names[1], [narrow], Tensor([3]))]
    assert run_layers(layers, np.float32([-20, 1, 300]))[0].tolist() == expected


@pytest.mark.parametrize("source", ["float16", "float32", "float64"])
@pytest.mark.parametrize("dtype", ["int8", "uint8", "int16", "uint16", "int32", "uint32", "int64"])
def test_a_cast_of_floats_saturates(source, dtype):
    limits = np.iinfo(dtype)
    with np.errstate(over="ignore"):
        values = np.array([-np.inf, -1e30, -0.9, 2.9, float(limits.max + 1), np.inf, np.nan], source)
    (result,) = run_layers(Layer("CAST", [Tensor([7], source)], Tensor([7], dtype)), values)
    assert result.tolist() == [limits.min, limits.min, 0, 2, *[limits.max] * 3]


def test_a_cast_goes_through_complex_numbers():
    pair, outputs = Tensor([2], "complex64"), [Tensor([2], "int32"), Tensor([2])]
    layers = Layer("CAST", [Tensor([2])], pair), Layer("CAST", [pair], outputs[0]), Layer("IMAG", [pair], outputs[1])
    (results,) = in_relay(file_of(Graph(*layers, outputs=outputs)), 2, [[np.float32([1.5, -2])]])
    assert [each.tolist() for each in results] == [[1, -2], [0, 0]]


def test_a_bitcast_has_the_lowest_byte_first():
    narrower = Layer("BITCAST", [Tensor([1])], Tensor([1, 4], "int8"))
    assert run_layers(narrower, np.float32([-1]))[0].tolist() == [[0, 0, -128, -65]]
    wider = Layer("BITCAST", [Tensor([1, 2], "int16")], Tensor([1], "int32"))
    assert run_layers(wider, np.int16([[-1, 2]]))[0].tolist() == [0x2FFFF]


@pytest.mark.parametrize("zero_point", [0, 128])
def test_hybrid_weights_are_signed_and_have_no_zero_point(zero_point):
    weight = constant([[254], [3]], "uint8", 0.5, zero_point)
    layer = Layer("FULLY_CONNECTED", [Tensor([1, 1]), weight, None], Tensor([1, 2]), "FullyConnected")
    np.testing.assert_allclose(run_layers(layer, np.float32([[1]]))[0], [[-1, 1.5]], rtol=1e-6)


def test_the_mean_of_large_integers_does_not_wrap():
    layer = Layer("MEAN", [Tensor([2], "int32"), constant([0])], Tensor([], "int32"), "Reducer")
    assert run_layers(layer, np.int32([2**31 - 1, 2**31 - 3]))[0] == 2**31 - 2


@pytest.mark.parametrize("rounding", ["tflite", "tvm"])
def test_a_narrow_range_has_one_level_fewer(rounding):
    layer = Layer("FAKE_QUANT", [Tensor([4])], Tensor([4]), "FakeQuant", min=-1, max=1, num_bits=2, narrow_range=True)
    assert run_layers(layer, np.float32([-5, -0.4, 0.6, 5]), rounding=rounding)[0].tolist() == [-1, 0, 1, 1]


def test_a_variable_tensor_keeps_what_an_operator_writes_to_it():
    total = Tensor([1], extra={"is_variable": True})
    layers = Layer("ADD", [total, Tensor([1])], total), Layer("NEG", [total], Tensor([1]))
    runs = in_relay(file_of(Graph(*layers)), 1, [[np.float32([2])]] * 3)
    assert [result.item() for (result,) in runs] == [-2, -4, -6]
