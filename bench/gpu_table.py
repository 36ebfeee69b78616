"""Prints what gpu-check.sh left in a folder as Markdown, however far it got."""

import json
import sys
from collections.abc import Iterator
from pathlib import Path

COLUMNS = {
    "correct": "Right",
    "relay_ms": "Relay, ms",
    "eager_ms": "Eager, ms",
    "share_of_eager_time": "Share of eager's time",
    "eager_default_ms": "Eager with TF32, ms",
    "torch_compile_ms": "torch.compile, ms",
    "share_of_copy_bandwidth": "Share of a copy's bandwidth",
    "meets_goal": "Goal met",
}
OUTCOMES = {"0": "passed", "124": "ran out of time", "137": "was killed"}


def cell(value: object) -> str:
    if isinstance(value, bool):
        return "yes" if value else "NO"
    return f"{value:.3g}" if isinstance(value, float) else str(value)


def report(folder: Path) -> Iterator[str]:
    rows = []
    for stage, status in map(str.split, (folder / "stages.txt").read_text().splitlines()):
        remark = (folder / f"{stage}.log").read_text(errors="replace").strip().rpartition("\n")[2]
        if (file := folder / f"{stage}.json").exists():
            results = json.loads(file.read_text())
            setting = ", ".join(f"{key} {value}" for key, value in results.pop("setting").items())
            remark = setting if status == "0" else f"{setting}; {remark}"
            rows += [[name, stage, *(cell(row.get(key, "")) for key in COLUMNS)] for name, row in results.items()]
        yield f"- {stage} {OUTCOMES.get(status, 'FAILED')}: {remark}"
    if rows:
        yield ""
        for row in ["Case", "Type", *COLUMNS.values()], ["---"] * len(rows[0]), *rows:
            yield f"| {' | '.join(row)} |"


if __name__ == "__main__":
    print(*report(Path(sys.argv[1])), sep="\n")
