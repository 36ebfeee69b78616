"""What all commands share: usage, limits, colour and progress."""

import os

import pytest
from command_models import MODEL
from support import spawn

import relay
from relay.cli.main import COMMANDS


@pytest.fixture
def command(command, tmp_path):
    (tmp_path / "m.relay").write_text(MODEL)
    return command


def test_usage(command):
    assert all(name in command("--help")[1] for name in COMMANDS)
    assert all("example" in command(name, "--help")[1].lower() for name in COMMANDS)
    assert [command(*argv)[0] for argv in ([], ["run"], ["rnu"], ["check", "m.relay", "--limit", "depth=1"])] == [2] * 4


def test_a_limit_is_an_option(command, monkeypatch):
    monkeypatch.setattr(relay.limits, "tensor_bytes", relay.limits.tensor_bytes)
    assert "limit of 10 " in command("run", "m.relay", "--fill", "ones", "--limit", "tensor_bytes=10")[2]


def test_a_limit_raised_past_pythons_stack_is_explained(command, monkeypatch):
    monkeypatch.setattr(relay.limits, "type_depth", relay.limits.type_depth)
    status, _, message = command("check", "-", "--limit", "type_depth=9000", stdin="(" * 3000 + "1" + ",)" * 3000)
    assert status == 1 and "more nesting than Python's stack can hold" in message


def test_a_terminal_gets_colour_and_progress(command, tmp_path):
    def start(*argv, **env):
        environment = {name: value for name, value in os.environ.items() if name != "NO_COLOR"} | env
        return spawn(["-m", "relay.cli", *argv], env=environment)

    assert "\x1b[1m" in start("check", "none.relay").read()
    assert "\x1b[1m" not in start("check", "none.relay", NO_COLOR="1").read()
    (tmp_path / "loop.relay").write_text("def @main() -> int32 { @main() }")
    looping = start("run", "loop.relay")
    looping.expect("running on cpu, \\d+ s")
    looping.sendintr()
    assert "Traceback" not in looping.read()
    assert looping.wait() == 130
