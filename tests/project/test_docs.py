"""The examples in the README, the manual and the language's definition."""

import dataclasses
import doctest
import os
import re
import shlex
import shutil
import subprocess
import sys

import pytest
from support import ROOT, run_python

import relay
from relay.cli.main import main

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md")), ROOT / "spec" / "language.md"]
NEEDS_A_GPU = 'device="cuda"'
MARKS = {"hf download": pytest.mark.pretrained, "relay reduce": pytest.mark.slow, "torch.onnx": pytest.mark.slow}


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def pages_with(language):
    found = {page: "".join(blocks(page, language)) for page in PAGES if blocks(page, language)}
    marks = {page: [mark for words, mark in MARKS.items() if words in text] for page, text in found.items()}
    return pytest.mark.parametrize("page", [pytest.param(page, id=page.name, marks=marks[page]) for page in found])


@pytest.fixture(autouse=True)
def checkout(tmp_path, monkeypatch):
    """The examples, in a place where files may be written, with the commands of this Python on the path."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    (folder := tmp_path / "bin").mkdir()
    commands = {
        "python": '"$@"',
        "relay": '-m relay.cli "$@"',
        # Its hints and notices vary with its version and its cache, so they are shown only if it fails.
        "hf": '-m huggingface_hub.cli.hf "$@" 2> hf.log || cat hf.log >&2',
    }
    for name, arguments in commands.items():
        (folder / name).write_text(f"#!/bin/sh\n{shlex.quote(sys.executable)} {arguments}\n")
        (folder / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


@pages_with("relay")
def test_programs(page, tmp_path, capsys):
    for block in blocks(page, "relay"):
        (tmp_path / "example.relay").write_text(block.replace("// error:", "// expect-error: anywhere:"), "utf-8")
        assert main(["test", "example.relay"]) == 0, capsys.readouterr().out


@pages_with("python")
def test_python(page):
    script = "\n".join(block for block in blocks(page, "python") if NEEDS_A_GPU not in block)
    script = script.replace('target="cuda"', 'target="cuda-sim"')
    finished = run_python("-c", script)
    assert finished.returncode == 0, finished.stderr


@pages_with("console")
def test_commands(page):
    for command, shown in re.findall(r"^\$ (.*)\n((?:(?!\$ ).*\n)*)", "".join(blocks(page, "console")), re.MULTILINE):
        finished = subprocess.run(command, shell=True, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
        assert doctest.OutputChecker().check_output(shown, finished.stdout, doctest.ELLIPSIS), finished.stdout


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links(page):
    prose = re.sub(r"```.*?```|`[^`\n]*\]\([^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for file, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", prose):
        target = page.parent / file if file else page
        assert target.exists(), file
        headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE) if anchor else ()
        assert not anchor or anchor in [re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings]


def test_the_limits_are_those_documented():
    rows = re.findall(r"^\| `(\w+)` \| ([\d,]+) ", (ROOT / "docs" / "limits.md").read_text("utf-8"), re.MULTILINE)
    assert {name: int(value.replace(",", "")) for name, value in rows} == dataclasses.asdict(relay.limits)


@pytest.mark.pretrained
def test_the_resnet_example_sees_a_cat():
    finished = run_python("examples/resnet18.py")
    assert finished.stdout.partition("\n")[0].endswith(" cat"), finished.stderr
