"""Runs exports in ONNX Runtime, beside the interpreter."""

import numpy as np
import pytest
from support import assert_close

import relay
from relay.interp.values import flatten

onnx, onnxruntime = pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")


def in_onnxruntime(model, *inputs):
    """`model` is a ModelProto or a path."""
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 3
    session = onnxruntime.InferenceSession(model if isinstance(model, str) else model.SerializeToString(), options)
    given = zip(session.get_inputs(), map(np.asarray, flatten(inputs)), strict=True)
    return session.run(None, {declared.name: array for declared, array in given})


def assert_same(actual, expected):
    for ours, theirs in zip(flatten(tuple(actual)), flatten(expected), strict=True):
        assert ours.dtype == theirs.dtype
        assert_close(ours, theirs)


def exported(program, *runs, params=None):
    """The export, which has given the interpreter's results for each tuple of inputs in `runs`."""
    module = relay.parse(program, "test.relay") if isinstance(program, str) else program
    model, run = relay.to_onnx(module, params), relay.create_executor(mod=module, params=params).evaluate()
    for inputs in runs:
        assert_same(in_onnxruntime(model, *inputs), run(*inputs))
    return model


def op_types(model):
    return [node.op_type for node in model.graph.node]


def drawn(*shape, dtype="float32", seed=0):
    generator = np.random.default_rng([seed, *shape])
    if "int" in dtype:
        return generator.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)
    return generator.standard_normal(shape).astype(dtype)
