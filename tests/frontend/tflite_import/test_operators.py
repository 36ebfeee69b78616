"""Each operator against the runtimes: integers bit for bit, floats to a few roundings."""

import re

import numpy as np
import pytest
from support import assert_close

pytest.importorskip("tflite")

from tflite_cases import CASES, QUANTIZED
from tflite_files import Graph, Layer, Tensor, constant, file_of, in_relay, run_layers

import relay
from relay.c.processors import CORES
from relay.c.source import SourcePrinter
from relay.c.tracing import lower_main
from relay.frontend.tflite_import.layer import CONVERTERS

INTEGER_CASES = [case for case in CASES if case.dtype in QUANTIZED]


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert [each.dtype for each in ours] == [each.dtype for each in theirs]
        assert_close(tuple(ours), theirs)


def test_every_operator_has_a_case():
    tested = {layer.name for case in CASES for graph in case.drawn(0)[0] for layer in graph.layers}
    assert tested == {name.removeprefix("custom.") for name in CONVERTERS}


@pytest.mark.parametrize("seeds", [range(2), pytest.param(range(2, 8), marks=pytest.mark.slow)], ids=["few", "more"])
@pytest.mark.parametrize("case", CASES, ids=str)
def test_results_are_the_runtimes(case, seeds):
    for graphs, runs in map(case.drawn, seeds):
        trial = file_of(*graphs), len(graphs[0].outputs), runs
        assert_same(in_relay(*trial), case.judge(*trial))


@pytest.mark.parametrize("case", INTEGER_CASES, ids=str)
def test_the_export_gives_the_same_integers(case):
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnx")
    graphs, (inputs, *_) = case.drawn(0)
    content, count = file_of(*graphs), len(graphs[0].outputs)
    session = onnxruntime.InferenceSession(relay.to_onnx(*relay.frontend.from_tflite(content)).SerializeToString())
    results = session.run(None, {each.name: value for each, value in zip(session.get_inputs(), inputs, strict=True)})
    assert_same([results[:count]], in_relay(content, count, [inputs]))


_SIZED_BY_DATA = ("RANGE", "SLICE/computed", "STRIDED_SLICE/computed", "UNIQUE", "WHERE")
_IN_FLOATS = "DEQUANTIZE|EMBEDDING_LOOKUP|FULLY_CONNECTED-uint8|RESIZE_BILINEAR.*-uint8|SQRT-int16|TFLite_Detection"
"""As TFLite's own kernels compute them."""
_FIXED_CASES = [case for case in CASES if case.name not in _SIZED_BY_DATA]


@pytest.mark.parametrize("dtype", sorted({case.dtype for case in CASES}))
def test_c_gives_the_same_results(dtype):
    """The cases are joined into one model, so that the compiler runs once."""
    drawn = [case.drawn(0) for case in _FIXED_CASES if case.dtype == dtype]
    graphs, runs = zip(*((graphs[0], runs[0]) for graphs, runs in drawn if len(graphs) == 1))
    inputs, outputs = ([each for graph in graphs for each in getattr(graph, end)] for end in ("inputs", "outputs"))
    whole = Graph(*(layer for graph in graphs for layer in graph.layers), inputs=inputs, outputs=outputs)
    trial = file_of(whole), len(outputs), [[each for run in runs for each in run]]
    assert_same(in_relay(*trial, "c"), in_relay(*trial))


@pytest.mark.parametrize("case", [case for case in CASES if len(case.drawn(0)[0]) > 1], ids=str)
def test_c_runs_subgraphs(case):
    graphs, runs = case.drawn(0)
    trial = file_of(*graphs), len(graphs[0].outputs), runs
    assert_same(in_relay(*trial, "c"), in_relay(*trial))


@pytest.mark.parametrize("case", [case for case in _FIXED_CASES if case.dtype in QUANTIZED], ids=str)
def test_quantized_c_has_no_floats_and_no_large_table(case):
    module, params = relay.frontend.from_tflite(file_of(*case.drawn(0)[0]))
    weights = {name: value for name, value in params.items() if name.startswith("_param")}
    program = lower_main(relay.transform.InferType()(module), weights, CORES["cortex-m0"])
    code = re.sub(r"(?s)/\*.*?\*/", "", SourcePrinter(program, "model").print_source())
    assert not re.search(r"\b(float|double)\b", code) or re.match(_IN_FLOATS, str(case))
    assert sum(each.nbytes for each in program.constants) < 4096


def test_a_box_is_listed_for_each_of_its_best_classes():
    """The second box overlaps the first. A detection has three places, of which two classes fill two."""
    anchors = constant([[0.5, 0.5, 1, 1], [0.5, 0.625, 1, 1], [4, 4, 2, 2]], "float32")
    options = {"max_detections": 2, "max_classes_per_detection": 3, "num_classes": 2, "nms_iou_threshold": 0.5}
    options |= {f"{name}_scale": 1.0 for name in "yxhw"}
    inputs, outputs = [Tensor([1, 3, 4]), Tensor([1, 3, 2]), anchors], [Tensor([]) for _ in range(4)]
    layer = Layer("TFLite_Detection_PostProcess", inputs, outputs, **options)
    results = run_layers(layer, np.zeros((1, 3, 4), np.float32), np.float32([[[9, 2], [1, 8], [3, 4]]]))
    boxes = [[0, 0, 1, 1]] * 2 + [[0] * 4] + [[3, 3, 5, 5]] * 2 + [[0] * 4]
    assert [each.tolist() for each in results] == [[boxes], [[0, 1, 0, 1, 0, 0]], [[9, 2, 0, 4, 3, 0]], [2]]


_WITH_ROUNDING = (
    "ADD-int8 SUB-int16 MUL-int8 CONV_2D-int16 MEAN-int8 AVERAGE_POOL_2D-int8 SOFTMAX-int8 SOFTMAX-int16 TANH-int16 "
    "LOGISTIC-int8 LEAKY_RELU-int16 FULLY_CONNECTED-uint8"
)


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("case", [case for case in CASES if str(case) in _WITH_ROUNDING.split()], ids=str)
def test_cuda_gives_the_same_integers(case):
    graphs, runs = case.drawn(0)
    assert_same(in_relay(file_of(*graphs), 1, runs, "cuda-sim"), in_relay(file_of(*graphs), 1, runs))


@pytest.mark.parametrize("case", INTEGER_CASES, ids=str)
def test_tvms_rounding_has_only_tvms_attributes_and_stays_near(case):
    graphs, runs = case.drawn(0)
    content = file_of(*graphs)
    text = relay.frontend.from_tflite(content, rounding="tvm")[0].astext(show_meta_data=False)
    assert "TFLITE" not in text and "float64" not in text
    (theirs,), (exact,) = (in_relay(content, 1, runs[:1], rounding=whose)[0] for whose in ("tvm", "tflite"))
    assert (theirs.dtype, theirs.shape) == (exact.dtype, exact.shape)
    if case.name not in ("ADD_N", "CUMSUM"):  # The device counts their zero point once too often.
        assert np.median(np.abs(theirs.astype(np.float64) - exact)) <= (2 if exact.itemsize == 1 else 16)
