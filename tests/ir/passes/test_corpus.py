"""Each pass keeps the results of the corpus's programs. RELAY_WHOLE_CORPUS=1 checks all of them, not a sample."""

import json
import os

import numpy as np
import pytest
from pass_checks import EVERY_PASS
from support import CORPUS, assert_close, needs_corpus

import relay

pytestmark = needs_corpus
STRIDE = 1 if os.environ.get("RELAY_WHOLE_CORPUS") else 5

BEYOND_FLOAT16 = {
    "language-a3e3c8": "a gradient of -170,196 overflows",
    "sqrt-7cdc02": "an input of 1e30 overflows",
    "language-c9c1b2": "1 / (1 - x * x) magnifies the rounding of x = 0.997",
    "language-f73d58": "1 / (1 - x * x) magnifies the rounding of x = 0.999",
    "nn.dense-6ea88f": "sums of terms in the tens of thousands are quantized in steps of 1",
    "nn.dense-7e4bb6": "sums of terms in the tens of thousands are quantized in steps of 1",
}


def run_cases():
    lines = (CORPUS / "cases.jsonl").read_text(encoding="utf-8-sig").splitlines() if CORPUS.is_dir() else []
    return [case for case in map(json.loads, lines) if case["suite"] == "run"][::STRIDE]


def argument(tree, arrays):
    return arrays[tree] if isinstance(tree, str) else tuple(argument(field, arrays) for field in tree["tuple"])


def leaves(value):
    """The tensors of a result, and the names of its constructors."""
    found, pending = [], [value]
    while pending:
        value = pending.pop()
        if isinstance(value, relay.DataValue):
            found.append(value.constructor.name_hint)
            pending += value.fields
        elif isinstance(value, tuple):
            pending += value
        else:
            found.append(value)
    return found


def results(module, args):
    return leaves(relay.create_executor(mod=module).evaluate()(*args))


def assert_within_float16(actual, expected):
    """Rounding errors are as large in a sum that cancels, so they are measured against the largest element."""
    if expected.dtype.kind != "f":
        return np.testing.assert_array_equal(actual, expected, strict=True)
    assert actual.dtype in (expected.dtype, np.float16)
    largest = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    np.testing.assert_allclose(actual.astype(np.float64), expected, 0, 1e-2 * float(largest))


@pytest.mark.parametrize("case", run_cases(), ids=lambda case: case["id"])
def test_passes_keep_results(case):
    path = CORPUS / case.get("folder", "run") / case["id"]
    module = relay.transform.InferType()(relay.load(f"{path}.relay"))
    with np.load(f"{path}.npz") as arrays:
        args = [argument(tree, arrays) for tree in case["args"]]
    assert_kept(module, args, fits_float16=case["id"] not in BEYOND_FLOAT16)


def assert_kept(module, args, fits_float16=True):
    before = results(module, args)
    for name, transformation in EVERY_PASS.items():
        after = transformation(module)
        if relay.structural_equal(after, module):
            continue
        for actual, expected in zip(results(after, args), before, strict=True):
            try:
                if isinstance(expected, str):
                    assert actual == expected
                elif name == "ToMixedPrecision":
                    assert actual.shape == expected.shape
                    if fits_float16:
                        assert_within_float16(actual, expected)
                elif name == "FakeQuantizationToInteger" and expected.dtype.kind in "iu":
                    assert actual.dtype == expected.dtype and actual.shape == expected.shape
                    np.testing.assert_allclose(actual.astype(np.int64), expected, 0, 1)  # It rounds at other points.
                else:
                    assert actual.dtype == expected.dtype
                    assert_close(actual, expected)
            except AssertionError as error:
                raise AssertionError(f"{name} changed the result: {error}") from None


@pytest.mark.parametrize("name", ["small_convnet", "small_convnet_partitioned", "small_gru_script", "small_qnn"])
def test_passes_keep_the_results_of_models(name):
    module = relay.transform.InferType()(relay.load(CORPUS / "models" / f"{name}.relay"))
    with np.load(CORPUS / "models" / f"{name}.npz") as arrays:
        assert_kept(module, [arrays[param.name_hint] for param in module["main"].params])
