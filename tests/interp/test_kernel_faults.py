"""Inputs that make no sense are refused by a check in a kernel, and a bug in one is reported as ours."""

import math

import numpy as np
import pytest
from fuzzing import BUILT_IN, Fuzzer, collect_examples
from support import CORPUS, ROOT, apply, run

import relay
from relay.interp.kernel import KERNELS
from relay.interp.operation import OPAQUE, Operation
from relay.interp.values import flatten, type_of
from relay.ir import dims, dtypes
from relay.ir.types import TupleType, tensors_in


class KernelFuzzer(Fuzzer):
    def make_constant(self, ty):
        """Often small numbers alone, which get past the checks of indices."""
        if isinstance(ty, TupleType) or self.random.random() < 0.5:
            return super().make_constant(ty)
        numbers = self.random.choices(range(self.random.choice([1, 2, 4])), k=math.prod(ty.shape))
        return np.array(numbers).astype(dtypes.to_numpy(ty.dtype)).reshape(ty.shape)

    def apply(self, types, attrs):
        call = relay.Call(self.op, [relay.Var("x", ty) for ty in types], attrs)
        promised, given = self.declaration.result_type(types, call.attrs), tensors_in(TupleType(types))
        if all(ty.is_static and ty.dtype in dtypes.RUNNABLE and math.prod(ty.shape) < 5000 for ty in given):
            result = Operation(call).run(*map(self.make_constant, types))
            for ty, tensor in zip(tensors_in(promised), flatten(result), strict=True):
                actual = type_of(tensor, OPAQUE)
                assert actual.dtype == ty.dtype and dims.shapes_may_equal(actual.shape, ty.shape), (types, attrs)


@pytest.mark.parametrize(
    ("count", "folders"),
    [(60, []), pytest.param(1500, [CORPUS / "run"], marks=pytest.mark.slow)],
    ids=["quick", "thorough"],
)
def test_no_inputs_get_past_a_kernels_checks(count, folders, monkeypatch):
    monkeypatch.setattr(relay.limits, "tensor_bytes", 1 << 20)
    examples = collect_examples([ROOT / "tests" / "golden", *folders])
    with np.errstate(all="ignore"):
        for name in BUILT_IN:
            KernelFuzzer(name).run(count, examples.get(name, ()))


def ones(*shape, dtype="float32"):
    return np.ones(shape, dtype)


@pytest.mark.parametrize(
    ("name", "inputs", "attrs", "message"),
    [
        ("clip", [ones(2, dtype="int8")], {"a_min": math.nan, "a_max": 1.0}, "must not be NaN"),
        ("expand_dims", [ones(2)], {"axis": 0, "num_newaxis": 64}, "has 65 axes"),
        ("argsort", [ones(*[1] * 33)], {}, "at most 32"),
        ("broadcast_to", [ones()], {"shape": [0, 2**62, 4]}, "is empty, but"),
        ("nn.adaptive_avg_pool1d", [ones(1, 1, 4)], {"output_size": [relay.Any()]}, "must be known"),
        ("unravel_index", [ones(dtype="int32"), np.uint64([2**63])], {}, "positive int64s"),
    ],
)
def test_what_numpy_would_stumble_on_is_refused(name, inputs, attrs, message):
    with pytest.raises(relay.RelayRuntimeError, match=message):
        apply(name, *inputs, **attrs)


@pytest.mark.parametrize("body", ["abs(%x)", "if (%x < 0f) { abs(%x) } else { %x }"])
def test_a_bug_in_a_kernel_is_reported_as_ours(body, monkeypatch):
    monkeypatch.setitem(KERNELS.entries, "abs", lambda data: data[1])
    with pytest.raises(relay.RelayInternalError, match=r":1:.* in abs \(IndexError.*a bug in relay-ir") as raised:
        run(f"fn (%x: float32) {{ {body} }}", -1.0)
    assert isinstance(raised.value.__cause__, IndexError)
