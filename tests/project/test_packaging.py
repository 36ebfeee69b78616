"""What a user of the installed package gets: every file, and types that tools can read."""

import json
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from support import ROOT, run_python

SETTINGS = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["tool"]["setuptools"]
SCRIPT = """import relay

mod = relay.parse("1 + 2")
y = relay.nn.conv2d(relay.var("x"), relay.var("w"), strides=(2, 2))
reveal_type(mod)
reveal_type(y)
relay.prase("1")
relay.nn.conv2d(y, y, stridez=(2, 2))
"""


def test_every_folder_is_a_listed_package():
    found = set()
    for package, top in SETTINGS["package-dir"].items():
        folders = {file.parent for suffix in ("py", "cuh", "h") for file in (ROOT / top).rglob(f"*.{suffix}")}
        found |= {".".join([package, *each.relative_to(ROOT / top).parts]) for each in folders}
    assert found == set(SETTINGS["packages"])


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """A folder with the wheel of a checkout that has no links, as on Windows, and a user's script."""
    checkout, site = tmp_path_factory.mktemp("checkout"), tmp_path_factory.mktemp("site")

    def links(folder, names):
        return [name for name in names if Path(folder, name).is_symlink() or name == "__pycache__"]

    for top in SETTINGS["package-dir"].values():
        shutil.copytree(ROOT / top, checkout / top, ignore=links)
    for file in "pyproject.toml", "README.md":
        shutil.copy(ROOT / file, checkout)
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, checkout], check=True)
    (site / "script.py").write_text(SCRIPT)
    return site


def output_of(folder, *arguments):
    return run_python(*arguments, cwd=folder).stdout


@pytest.mark.slow
class TestInstalled:
    def test_it_runs_a_program(self, installed):
        assert output_of(installed, "-c", "import relay; print(relay.__file__)").startswith(str(installed))
        assert "3 passed" in output_of(installed, "-m", "relay.cli", "test", ROOT / "examples", "--target", "cuda-sim")

    def test_mypy(self, installed):
        pytest.importorskip("mypy")
        notes = output_of(installed, "-m", "mypy", "--follow-imports=silent", "script.py")
        assert 'module.IRModule"' in notes and 'nodes.Call"' in notes
        assert '"prase"' in notes and '"stridez"' in notes and "Found 2 errors" in notes

    def test_pyright(self, installed):
        pytest.importorskip("pyright")
        report = output_of(installed, "-m", "pyright", "--outputjson", "--pythonpath", sys.executable, "script.py")
        messages = [each["message"] for each in json.loads(report)["generalDiagnostics"]]
        words = ['is "IRModule"', 'is "Call"', '"prase"', '"stridez"']
        assert len(messages) == len(words) and all(map(str.__contains__, messages, words)), messages

    def test_jedi(self, installed):
        jedi = pytest.importorskip("jedi")
        script = jedi.Script(SCRIPT, project=jedi.Project(installed))
        (signature,) = script.get_signatures(4, len("y = relay.nn.conv2d("))
        assert "strides" in [param.name for param in signature.params] and "`out_dtype`" in signature.docstring(True)
        assert [each.name for each in script.infer(3, 1)] == ["IRModule"]
