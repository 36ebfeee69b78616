"""A call that makes no sense is refused by a check of ours, and a bug of ours is reported as one."""

import numpy as np
import pytest
from fuzzing import BUILT_IN, Fuzzer, collect_examples
from support import CORPUS, ROOT, check

import relay


@pytest.mark.parametrize(
    ("count", "folders"),
    [(100, []), pytest.param(2000, [CORPUS / "run", CORPUS / "types"], marks=pytest.mark.slow)],
    ids=["quick", "thorough"],
)
def test_no_attributes_or_shapes_get_past_an_operators_checks(count, folders):
    examples = collect_examples([ROOT / "tests" / "golden", *folders])
    with np.errstate(all="ignore"):
        for name in BUILT_IN:
            Fuzzer(name).run(count, examples.get(name, ()))


def test_a_bug_in_a_built_in_rule_is_reported_as_ours(monkeypatch):
    monkeypatch.setattr("relay.ir.dims.normalize_axis", lambda axis, rank: [][axis])
    with pytest.raises(relay.RelayInternalError, match=r"^test\.relay:1:.*IndexError.*a bug in relay-ir") as raised:
        check("fn (%x: Tensor[(17, 19), float32]) { nn.softmax(%x) }")
    assert isinstance(raised.value.__cause__, IndexError)


def test_a_users_rule_may_refuse_a_call_with_a_value_error():
    @relay.register_op("faults.matrix")
    def matrix(data):
        _, _ = data.shape
        return data

    with pytest.raises(relay.RelayTypeError, match=r"faults\.matrix: not enough values"):
        check("faults.matrix(1f)")
