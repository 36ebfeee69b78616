"""Times rewriting and partitioning ResNet-50 beside TVM 0.19, and again on ten ResNet-50s in a row.

    python bench/rewriting.py [--tvm PYTHON]

Both engines run `rewriting_tasks.py` on the same text, taking turns. Times are CPU times, with the result's types
inferred. It fails if the two results differ.
"""

import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from harness import run_tables

import relay
from relay.testing import resnet

_TASKS = Path(__file__).with_name("rewriting_tasks.py")
_ROUNDS = 3


def chain_resnets(count: int) -> relay.IRModule:
    """Each reads the scores of the one before it, scaled up to an image."""
    result = None
    for number in range(count):
        net = resnet.get_net(1, 3 * 16 * 16, num_layers=50)
        data, *weights = net.params
        renamed = {each: relay.var(f"net{number}_{each.name_hint}") for each in weights}
        if result is not None:
            renamed[data] = relay.image.resize2d(relay.reshape(result, (1, 3, 16, 16)), (224, 224))
        result = relay.bind(net.body, renamed)
    return relay.transform.InferType()(relay.IRModule.from_expr(result))


def time_tasks(commands: dict[str, list[str]]) -> dict[str, dict[str, float]]:
    """The median seconds of each task, for each command."""
    rounds = [
        {name: json.loads(subprocess.check_output(each)) for name, each in commands.items()} for _ in range(_ROUNDS)
    ]
    return {
        name: {task: statistics.median(each[name][task] for each in rounds) for task in tasks}
        for name, tasks in rounds[0].items()
    }


def tabulate_speed(tvm: str | None, work: Path) -> Iterator[list[str]]:
    ours = [sys.executable, "-m", "relay.as_tvm"]
    engines = {"ours": (ours, 1), "large": (ours, 10)} | ({"TVM": ([tvm], 1)} if tvm else {})
    programs = {name: work / name / "model.relay" for name in engines}
    for name, program in programs.items():
        program.parent.mkdir()
        program.write_text(chain_resnets(engines[name][1]).astext(), encoding="utf-8")
    found = time_tasks({name: [*python, str(_TASKS), str(programs[name])] for name, (python, _) in engines.items()})
    for result in programs["TVM"].parent.glob("*.txt") if tvm else ():
        relay.assert_structural_equal(relay.load(programs["ours"].with_name(result.name)), relay.load(result))
    yield ["Work", "relay-ir", "TVM", "Ratio", "At 10 times the size", "Time grows"]
    for task, seconds in found["ours"].items():
        peer, large = found.get("TVM", {}).get(task), found["large"][task]
        compared = [f"{peer * 1e3:.1f} ms", f"{seconds / peer:.2f}"] if peer else ["skipped", ""]
        yield [task, f"{seconds * 1e3:.1f} ms", *compared, f"{large * 1e3:.0f} ms", f"{large / seconds:.1f}x"]


if __name__ == "__main__":
    run_tables(__doc__, speed=lambda options, work: tabulate_speed(options.tvm, work))
