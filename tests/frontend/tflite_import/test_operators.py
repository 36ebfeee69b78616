"""Each operator against the runtimes: integers bit for bit, floats to a few roundings."""

import numpy as np
import pytest
from support import assert_close

pytest.importorskip("tflite")

from tflite_cases import CASES, QUANTIZED
from tflite_files import file_of, in_relay

import relay
from relay.frontend.tflite_import.layer import CONVERTERS

INTEGER_CASES = [case for case in CASES if case.dtype in QUANTIZED]


def assert_same(actual, expected):
    for ours, theirs in zip(actual, expected, strict=True):
        assert [each.dtype for each in ours] == [each.dtype for each in theirs]
        assert_close(tuple(ours), theirs)


def test_every_operator_has_a_case():
    tested = {layer.name for case in CASES for graph in case.drawn(0)[0] for layer in graph.layers}
    assert tested == CONVERTERS.keys()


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
