"""Where the operators that draw fresh random numbers get them."""

import struct
from contextvars import ContextVar

import numpy as np


class Draws:
    """The sequences of one executor: one for its own seed, and one for each seed that operators state."""

    def __init__(self, seed: int | None = None) -> None:
        self._seed = seed
        self._generators: dict[bytes, np.random.Generator] = {}

    def find_generator(self, own_seed: float | None) -> "np.random.Generator":
        if own_seed is None and self._seed is None:
            return np.random.default_rng()  # One that was kept would repeat itself in each fork and each pickled copy.
        key = f"executor {self._seed}".encode() if own_seed is None else struct.pack("<d", own_seed)
        return self._generators.get(key) or self._generators.setdefault(key, np.random.default_rng(list(key)))


current_draws = ContextVar("draws", default=Draws())  # noqa: B039
"""Those of the machine that is running."""
