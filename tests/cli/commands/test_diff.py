"""`relay diff`."""

import pytest
from command_models import MODEL

import relay


@pytest.fixture
def command(command, tmp_path):
    (tmp_path / "m.relay").write_text(MODEL)
    return command


def test_diff(command):
    assert command("diff", "m.relay", "-", stdin=relay.parse(MODEL.replace("%0", "%9")).astext()) == (0, "", "")
    changed = "\n" + MODEL.replace("[2, 2]", "[2, 1]")
    status, out, _ = command("diff", "m.relay", "-", stdin=changed)
    assert status == 1 and "m.relay:3:8: nn.conv2d with strides=[2, 2]" in out
    assert "<stdin>:4:8: nn.conv2d with strides=[2, 1]" in out
    with pytest.raises(ValueError) as raised:
        relay.assert_structural_equal(relay.load("m.relay"), relay.parse(changed, "<stdin>"))
    assert f"{raised.value}\n" == out


@pytest.mark.parametrize(
    ("left", "right", "message"),
    [
        ("exp(1f)", "log(1f)", "log"),
        ("exp(1f)", "exp(2f)", "exp whose operand 1 is 2f"),
        ("fn (%x: int8) { %x }", "fn (%y: int16) { %y }", "%y with the type int16"),
        ("fn (%a, %b) { %a - %b }", "fn (%a, %b) { %b - %a }", "subtract whose operand 1 is %b"),
        ("1", "def @f() { 1 } 1", "only the second program has @f"),
    ],
)
def test_a_difference_is_put_in_words(left, right, message):
    with pytest.raises(relay.RelayError, match=message):
        relay.assert_structural_equal(relay.parse(left), relay.parse(right))
