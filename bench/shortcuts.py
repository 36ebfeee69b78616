"""What each fragile shortcut gains: `shortcuts.py DIR`, where DIR has bert.relay, minilm.relay and resnet18.relay.

One that gains less than a tenth on every model is to be removed. Each timing has a process of its own.
"""

import subprocess
import sys
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np

import relay

SHORTCUTS = {
    "repeated bindings": ("parse", "relay.grammar.text.driver.Driver.takes_short_cuts", False),
    "reused buffers": ("run", "relay.interp.machine.reuse_freed_buffers", lambda: None),
}
"""What each speeds up, where it is, and what switches it off."""
MODELS = ("bert", "minilm", "resnet18")
ROUNDS = 3


def measure(task: str, path: Path) -> float:
    """The least processor time, which other work on the machine disturbs least."""
    text = path.read_text(encoding="utf-8-sig")
    module = relay.transform.InferType()(relay.parse(text))
    if task == "run":
        # Random weights would pass through large temporaries, and freeing one does what the shortcut does.
        types = {param.name_hint: param.checked_type for param in module["main"].params}
        data, *weights = ((name, np.full(ty.shape, 0.01, ty.dtype)) for name, ty in types.items())
        function = relay.create_executor(mod=module, params=dict(weights)).evaluate()
    times = []
    for _ in range(8):
        start = time.process_time()
        function(data[1]) if task == "run" else relay.parse(text)
        times.append(time.process_time() - start)
    return min(times)


def measure_apart(*arguments: object) -> float:
    return float(subprocess.check_output([sys.executable, __file__, *map(str, arguments)]))


if __name__ == "__main__":
    if len(sys.argv) == 2:
        for name in SHORTCUTS:
            for path in (Path(sys.argv[1], f"{model}.relay") for model in MODELS):
                rounds = [[measure_apart(path, name, state) for state in ("on", "off")] for _ in range(ROUNDS)]
                on, off = map(min, zip(*rounds))
                print(f"{name}, {path.stem}: {1e3 * on:.1f} ms with, {1e3 * off:.1f} ms without, {on / off:.2f}")
    else:
        task, place, replacement = SHORTCUTS[sys.argv[2]]
        if sys.argv[3] == "off":
            patch(place, replacement).start()
        print(measure(task, Path(sys.argv[1])))
