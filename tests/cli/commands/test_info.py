"""`relay info`."""

import json

import pytest
from command_models import MODEL


@pytest.fixture
def command(command, tmp_path):
    (tmp_path / "m.relay").write_text(MODEL)
    return command


def test_info(command):
    facts = json.loads(command("info", "m.relay", "--json")[1])
    assert facts["macs"] == 4 * 2 * 2 * 2 * 3 * 3 + 3 * 16
    assert facts["parameter_bytes"] == 4 * (72 + 48 + 3)
    assert facts["operators"]["nn.dense"] == 1 and facts["cannot_run"] == []
    assert facts["outputs"] == ["Tensor[(1, 3), float32]", "Tensor[(1, 4, 2, 2), float32]"]
    status, out, _ = command("info", "-", stdin="(acme.a(1), acme.b(1))")
    assert status == 1 and "unknown operator acme.a" in out and "unknown operator acme.b" in out


def test_info_counts_a_function_each_time_it_is_called(command):
    text = "def @f(%x: Tensor[(2, 2), int32]) { nn.dense(%x, %x) } @f(@f([[1, 2], [3, 4]]))"
    assert json.loads(command("info", "-", "--json", stdin=text)[1])["macs"] == 16
