"""What `rounding="tvm"` and `tvm_inputs` give. The operators, names and numbers are those that TVM 0.19 gives."""

import numpy as np
import pytest

pytest.importorskip("tflite")

from tflite_cases import CASES
from tflite_files import Graph, Layer, Tensor, constant, file_of, run_layers

from relay.frontend import from_tflite
from relay.ir.op import op_name
from relay.ir.traversal import post_order

OPERATORS = {
    "AVERAGE_POOL_2D-int8": "cast nn.avg_pool2d cast",
    "DEQUANTIZE/float16_weights-float32": "reshape cast nn.dense",
    "ELU-float32": "exp subtract nn.relu multiply nn.relu add",
    "FAKE_QUANT-float32": "clip subtract divide multiply add floor multiply add",
    "L2_POOL_2D-float32": "power nn.avg_pool2d sqrt",
    "LOGISTIC-int8": "qnn.dequantize sigmoid qnn.quantize",
    "MATRIX_DIAG-float32": "zeros matrix_set_diag",
    "MEAN-int8": "cast mean qnn.requantize",
    "PACK-int8": "expand_dims expand_dims concatenate",
    "PADV2-int8": "nn.pad",
    "PRELU-float32": "reshape broadcast_to reshape nn.prelu reshape",
    "REDUCE_MAX-int8": "cast max qnn.requantize",
    "ROUND-float32": "round",
    "SQUARE-float32": "power",
    "SQUARED_DIFFERENCE-float32": "subtract power",
    "SQUARED_DIFFERENCE-int8": "qnn.dequantize qnn.dequantize subtract multiply qnn.quantize",
    "STRIDED_SLICE-int8": "strided_slice reshape",
    "STRIDED_SLICE/ellipsis-float32": "strided_slice reshape",
}


def import_as_tvm(graph):
    return from_tflite(file_of(graph), rounding="tvm", tvm_inputs=True)[0]["main"]


def operators(main):
    return " ".join(filter(None, map(op_name, post_order(main.body))))


@pytest.mark.parametrize("name", OPERATORS)
def test_a_layer_is_tvms_operators(name):
    ((graph,), _) = next(case for case in CASES if str(case) == name).drawn(0)
    if options := graph.layers[-1].options:
        options.fields.pop("fused_activation_function", None)
    assert operators(import_as_tvm(graph)) == OPERATORS[name]


def test_tensors_of_one_scale_are_compared_as_they_are():
    inputs = [Tensor([2], "int8", 0.5, 3) for _ in range(2)]
    assert operators(import_as_tvm(Graph(Layer("LESS", inputs, Tensor([2], "bool"))))) == "less"


def test_a_reshape_of_uint8_follows_the_outputs_scale():
    layer = Layer("RESHAPE", [Tensor([2], "uint8", 1), constant([1, 2])], Tensor([1, 2], "uint8", 2))
    assert run_layers(layer, np.uint8([4, 10]), rounding="tvm")[0].tolist() == [[2, 5]]


def test_an_activations_bound_rounds_halves_to_even():
    layer = Layer("RELU6", [Tensor([1], "int8", 12)], Tensor([1], "int8", 12))
    assert [run_layers(layer, np.int8([9]), rounding=whose)[0].item() for whose in ("tvm", "tflite")] == [0, 1]


def test_inputs_are_in_the_order_of_their_use_and_outputs_have_c_names():
    unnamed, unused, last, inner = Tensor([2]), Tensor([2], name="unused"), Tensor([2], name="b"), Tensor([2], name="t")
    outputs = [Tensor([2], name="Partitioned/Call:0"), Tensor([2], name="\u00e9")]
    layers = Layer("ADD", [last, constant([1, 2], "float32")], inner), Layer("SUB", [inner, unnamed], outputs[0])
    main = import_as_tvm(
        Graph(*layers, Layer("NEG", [inner], outputs[1]), inputs=[unused, unnamed, last], outputs=outputs)
    )
    assert [param.name_hint for param in main.params] == ["b", "_param_1", "tvmgen_tensor_1"]
    assert main.attrs["output_tensor_names"] == ("Partitioned_Call_0", "__")
