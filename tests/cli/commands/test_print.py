"""`relay print`."""

from pathlib import Path

import pytest
from command_models import MODEL

import relay


@pytest.fixture
def command(command, tmp_path):
    (tmp_path / "m.relay").write_text(MODEL)
    return command


def test_print(command):
    assert command("print", "m.relay", "-o", "p.rly")[0] == 0
    assert relay.structural_equal(relay.load("p.rly"), relay.load("m.relay"))
    assert "-> int32" in command("print", "-", "--types", stdin="1 + 1")[1]
    assert "#[metadata]" not in command("print", "-", "--no-metadata", stdin="[1, 2]")[1]


def test_nth_picks_a_dump_from_a_log(command):
    Path("build.log").write_text("Before the pass:\ndef @main() { 1 + 2 }\nAfter the pass:\ndef @main() { 4 }\nDone.\n")
    status, _, err = command("run", "build.log")
    assert status == 1 and "2 dumps of Relay, at lines 2 and 4; choose one with --nth" in err
    assert [command("run", "build.log", "--nth", nth)[1] for nth in (1, 2, -1)] == ["3\n", "4\n", "4\n"]
    assert "\nbuild.log:4:" in command("diff", "build.log", "build.log", "--nth", 1, "--nth", 2)[1]
    assert "results differ" in command("compare", "build.log", "--against", "build.log", "--nth", 1, "--nth", 2)[1]
