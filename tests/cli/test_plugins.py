"""Each runs in a process of its own, since a plugin changes the tables for good."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

PLUGIN = """
import relay
from relay.dataflow_pattern import is_op, wildcard

@relay.register_op("acme.triple", kernel=lambda data: data * 3)
def triple(data):
    return data

@relay.op.contrib.register_pattern_table("acme")
def table():
    return [("acme.block", is_op("acme.triple")(wildcard()))]

@relay.transform.function_pass(opt_level=0, name="Negate")
def negate(function, mod, ctx):
    return relay.Function(function.params, -function.body)
"""
PROGRAM = "def @main() { acme.triple(2) }\n// expect: 6\n"


@pytest.fixture
def relay(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("acme.py").write_text(PLUGIN)
    Path("p.relay").write_text(PROGRAM)

    def run(*argv, stdin=""):
        done = subprocess.run([sys.executable, "-m", "relay.cli", *argv], input=stdin, capture_output=True, text=True)
        assert "Traceback" not in done.stderr
        return done.returncode, done.stdout + done.stderr

    return run


@pytest.mark.parametrize(
    ("argv", "stdin", "shown"),
    [
        (["run", "p.relay"], "", "6\n"),
        (["test", "p.relay"], "", "1 passed"),
        (["opt", "p.relay", "-p", "Negate"], "", "negative("),
        (["opt", "p.relay", "-p", "MergeComposite"], "", 'Composite="acme.block"'),
        (["repl"], "acme.triple(5)", "15 "),
    ],
)
def test_a_named_plugin(relay, argv, stdin, shown):
    status, output = relay(*argv, "--plugin", "acme.py", stdin=stdin)
    assert status == 0 and shown in output


def test_an_installed_plugin(relay, tmp_path, monkeypatch):
    (record := tmp_path / "acme-1.0.dist-info").mkdir()
    (record / "METADATA").write_text("Metadata-Version: 2.1\nName: acme\nVersion: 1.0\n")
    (record / "entry_points.txt").write_text("[relay.plugins]\nacme = acme\n")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=os.pathsep)
    assert relay("run", "p.relay") == (0, "6\n")
    assert "returns int32" in relay("check", "p.relay")[1]


def test_a_program_loads_no_code(relay):
    Path("p.relay").write_text(f"// plugin: acme.py\n// --plugin acme.py\n{PROGRAM}")
    status, output = relay("run", "p.relay")
    assert status == 1 and "acme.triple" in output


@pytest.mark.parametrize(
    ("source", "message"),
    [("\n1 / 0", "bad.py:2 failed: ZeroDivisionError"), ("def (", "SyntaxError"), (None, "cannot read bad.py")],
)
def test_a_broken_plugin_is_named(relay, source, message):
    if source:
        Path("bad.py").write_text(source)
    status, output = relay("check", "p.relay", "--plugin", "bad.py")
    assert status == 1 and message in output


def test_a_plugin_that_exits_does_not_pass_for_success(relay):
    Path("script.py").write_text("raise SystemExit(0)")
    assert relay("check", "p.relay", "--plug", "script.py") == (
        1,
        "relay: the plugin script.py:1 failed: SystemExit: 0\n",
    )


@pytest.mark.parametrize(
    ("argv", "stdin", "shown"),
    [
        (["run", "p.relay"], "", ""),
        (["test", "p.relay"], "", "1 failed"),
        (["repl"], "acme.triple(5)\n3 * 7", "21 "),
    ],
)
def test_a_slip_in_a_plugins_rule_is_given_its_line(relay, argv, stdin, shown):
    Path("acme.py").write_text(PLUGIN.replace("return data", "return data.shap"))
    status, output = relay(*argv, "--plugin", "acme.py", stdin=stdin)
    assert status == 1 and "the plugin acme.py:7 failed: AttributeError" in output and shown in output
