"""The benchmark for a GPU, and the notebook that runs it."""

import json
import re
import sys

import pytest
from support import ROOT


def test_the_benchmark_works(target, tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    import gpu

    cases = ["--only=layer_norm", "--only=product", "--only=resnet18", "--only=bert_batch32", "--only=decoder"]
    options = ["--tiny", "--no-compile", f"--target={target}", f"--json={tmp_path / 'results.json'}", *cases]
    monkeypatch.setattr(sys, "argv", ["gpu.py", *options])
    assert gpu.main() == 0
    results = json.loads((tmp_path / "results.json").read_text())
    assert results["bert_batch32"]["error"] < 1e-4 and results["resnet18"]["eager_default_ms"] > 0


def test_the_table_holds_what_a_stage_measured_before_it_stopped(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    from gpu_table import report

    results = {"setting": {"device": "T4"}, "bert": {"correct": False, "relay_ms": 1.2345}}
    files = {"stages.txt": "float16 124", "float16.log": "last words", "float16.json": json.dumps(results)}
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    outcome, *_, row = report(tmp_path)
    assert outcome == "- float16 ran out of time: device T4; last words"
    assert row.startswith("| bert | float16 | NO | 1.23 |")


@pytest.mark.slow
def test_with_no_gpu_the_notebook_reports_that_each_stage_failed(tmp_path, monkeypatch, capsys):
    """It runs each cell but the one that installs."""
    cells = json.loads((ROOT / "examples" / "gpu_check.ipynb").read_text())["cells"]
    settings, *others = ("".join(cell["source"]) for cell in cells if cell["cell_type"] == "code")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    exec("\n".join([settings, f"SOURCE = {str(ROOT)!r}", *(cell for cell in others if '"pip"' not in cell)]), {})
    shown = capsys.readouterr().out
    assert shown.endswith("Some stage did not pass.\n")
    assert all(re.search(f"- {stage} FAILED: .*the target cuda", shown) for stage in ("tests", "float16", "float32"))
