"""Hints to the managers of memory."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache


@contextmanager
def pause_collector() -> Iterator[None]:
    """Keeps Python's cycle collector from walking a large program again and again while it is built."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


@cache
def reuse_freed_buffers() -> None:
    """Has dead tensors' memory serve the next ones, where each would otherwise fault in new pages from the system.

    glibc keeps blocks as large as the largest that it has seen freed, up to 32 MiB (mallopt(3), M_MMAP_THRESHOLD).
    This block is never touched, so it costs nothing. bench/shortcuts.py measures the gain.
    """
    bytes(31 << 20)
