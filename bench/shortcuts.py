"""Measures what each fragile shortcut gains.

    python bench/shortcuts.py [--models DIR]

DIR has bert.relay, minilm.relay and resnet18.relay. A shortcut that gains less than a tenth on every model is to be
removed. Each timing has a process of its own.
"""

from collections.abc import Iterator
from functools import partial
from itertools import product
from pathlib import Path
from unittest.mock import patch

import numpy as np
from harness import call_apart, run_tables, time_in_turns

import relay

SHORTCUTS = {
    "repeated bindings": ("parse", "relay.grammar.text.driver.Driver.takes_short_cuts", False),
    "reused buffers": ("run", "relay.interp.machine.reuse_freed_buffers", lambda: None),
}
"""What each speeds up, where it is, and what switches it off."""
MODELS = ("bert", "minilm", "resnet18")
ROUNDS = 3


def time_task(shortcut: str, is_on: bool, path: str) -> float:
    """The least processor time, which other work on the machine disturbs least."""
    task, place, replacement = SHORTCUTS[shortcut]
    if not is_on:
        patch(place, replacement).start()
    text = Path(path).read_text(encoding="utf-8-sig")
    module = relay.transform.InferType()(relay.parse(text))
    if task == "run":
        # Random weights would pass through large temporaries, and freeing one does what the shortcut does.
        types = {param.name_hint: param.checked_type for param in module["main"].params}
        data, *weights = ((name, np.full(ty.shape, 0.01, ty.dtype)) for name, ty in types.items())
        function = relay.create_executor(mod=module, params=dict(weights)).evaluate()
    work = partial(function, data[1]) if task == "run" else partial(relay.parse, text)
    return time_in_turns(8, work, summarize=min)[0]


def tabulate_gains(models: Path) -> Iterator[list[str]]:
    yield ["Shortcut", "Model", "With", "Without", "Ratio"]
    for name, model in product(SHORTCUTS, MODELS):
        path = models / f"{model}.relay"
        rounds = [[call_apart(time_task, name, is_on, path) for is_on in (True, False)] for _ in range(ROUNDS)]
        on, off = map(min, zip(*rounds))
        yield [name, model, f"{1e3 * on:.1f} ms", f"{1e3 * off:.1f} ms", f"{on / off:.2f}"]


if __name__ == "__main__":
    run_tables(__doc__, "corpus/models", gains=lambda options, work: tabulate_gains(options.models))
