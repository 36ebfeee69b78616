"""Small ONNX models from text, and their imports beside ONNX Runtime."""

from collections import Counter

import numpy as np
import pytest
from support import assert_close

import relay
from relay.ir.op import op_name
from relay.ir.traversal import post_order

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")


def model_of(text, opset=21, **stored):
    """`text` is a graph, less its name, in ONNX's own syntax. Functions of the domain `own` may follow it."""
    header = f'<ir_version: 10, opset_import: ["" : {opset}, "own" : 1]>'
    model = onnx.parser.parse_model(f"{header} graph {text}")
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.asarray(x), name) for name, x in stored.items())
    return model


def floats(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def results(module, *inputs, target="cpu", **named):
    found = relay.create_executor(mod=module, target=target).evaluate()(*inputs, **named)
    return found if isinstance(found, tuple) else (found,)


def expected(model, *inputs):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level, options.log_severity_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL, 3
    options.intra_op_num_threads = 1  # A quantized LSTM finds its scales for each thread's part of the batch.
    session = onnxruntime.InferenceSession(model.SerializeToString(), options)
    return session.run(None, {each.name: np.asarray(x) for each, x in zip(session.get_inputs(), inputs, strict=True)})


def assert_agrees(model, *runs, **options):
    """One import, read back from its text, gives ONNX Runtime's results for each list of inputs. Gives the module."""
    module, params = relay.frontend.from_onnx(model, **options)
    again = relay.parse(module.astext())
    assert relay.structural_equal(module, again)
    for inputs in runs:
        found, wanted = results(again, *inputs, **params), expected(model, *inputs)
        assert [each.dtype for each in found] == [each.dtype for each in wanted]
        assert_close(found, wanted)
    return module


def operators(module):
    return Counter(filter(None, map(op_name, post_order(module["main"]))))
