"""Helpers that the tests share."""

import os
import signal
import subprocess
import sys
from functools import partial
from pathlib import Path

import numpy as np
import pexpect
import pytest

import relay
from relay.interp.values import type_of
from relay.ir import dims, dtypes
from relay.ir.types import tensors_in

ROOT = Path(__file__).parents[2]
CORPUS = ROOT.parent / "shared" / "corpus"
needs_corpus = pytest.mark.skipif(not CORPUS.is_dir(), reason="the conformance corpus is not beside the checkout")

TOLERANCE = {"bfloat16": 3e-2, "float16": 1e-2, "float32": 1e-4, "float64": 1e-9}


def compile_main(text, **options):
    """The program's @main as a Python function. `options` are those of `create_executor`."""
    return relay.create_executor(mod=relay.parse(text, "test.relay"), **options).evaluate()


def run(text, *args, target="cpu", **named):
    """The result of the program's @main."""
    return compile_main(text, target=target)(*args, **named)


def evaluate(expr):
    return relay.create_executor().evaluate(expr)


def check(text):
    return relay.transform.InferType()(relay.parse(text, "test.relay"))


def _as_value(given):
    return tuple(map(_as_value, given)) if isinstance(given, tuple | list) else np.asarray(given)


def _plain(result):
    return tuple(map(_plain, result)) if isinstance(result, tuple) else result.numpy()


def apply(name, /, *inputs, target="cpu", **attrs):
    """One operator on arrays (a tuple or list of them is a Relay tuple), by way of text, checker and interpreter."""
    values = [_as_value(given) for given in inputs]
    params = [relay.Var(f"x{n}", type_of(value, None)) for n, value in enumerate(values)]
    built = relay.IRModule.from_expr(relay.Function(params, relay.Call(relay.Op.get(name), params, attrs)))
    module = relay.parse(built.astext())
    assert relay.structural_equal(module, built)
    inferred = relay.transform.InferType()(module)["main"].ret_type
    result = _plain(relay.create_executor(mod=module, target=target).evaluate()(*values))
    for expected, actual in zip(tensors_in(inferred), tensors_in(type_of(result, None)), strict=True):
        assert expected.dtype == actual.dtype and dims.shapes_may_equal(expected.shape, actual.shape), (
            inferred,
            actual,
        )
    return result


def assert_close(actual, expected, rtol=None):
    """Shapes are equal, integers are equal, and floats agree within the tolerance of `actual`'s dtype."""
    if isinstance(actual, tuple):
        for pair in zip(actual, expected, strict=True):
            assert_close(*pair, rtol)
        return
    actual, expected = np.asarray(actual), np.asarray(expected)
    assert actual.shape == expected.shape
    dtype = dtypes.from_numpy(actual.dtype)
    if not dtypes.is_float(dtype):
        np.testing.assert_array_equal(actual, expected)
        return
    rtol = rtol or TOLERANCE[dtype]
    expected = expected.astype(np.float64)
    sizes = np.abs(expected[np.isfinite(expected) & (expected != 0)])
    atol = rtol * max(np.median(sizes) if sizes.size else 0, 1e-2)
    np.testing.assert_allclose(actual.astype(np.float64), expected, rtol, atol)


def run_python(*arguments, cwd=None, **variables):
    """The finished process. `variables` are added to its environment."""
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | variables, capture_output=True, text=True)


def spawn(arguments, **options):
    """Python on a terminal of its own. It hears Ctrl-C even where the tests ignore that, as a background job does."""
    listen = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    return pexpect.spawn(sys.executable, arguments, 120, encoding="utf-8", preexec_fn=listen, **options)
