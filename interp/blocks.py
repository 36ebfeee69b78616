"""Cuts large tensors into blocks that fit the cache, and shares those among the cores."""

import math
import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from contextvars import copy_context
from functools import cache
from typing import TypeVar

import numpy as np

from relay.ir.ops.layout import ceil_divide

Item = TypeVar("Item")
Box = tuple[slice, ...]

BLOCK = 1 << 16
"""So many elements stay in a core's cache through several passes, each of which is long beside a call into NumPy."""
WORTH_SHARING = 1 << 19
"""Below so many elements, waking another thread and passing it Python's lock cost more than they save."""
_MOST_THREADS = 4
"""More would only queue for that lock."""


def split_into_boxes(shape: tuple[int, ...], most: int) -> Iterator[Box]:
    """Cuts an index space into boxes of at most `most` elements, each of which is one run in row-major order."""
    cut = next(axis for axis in range(len(shape)) if math.prod(shape[axis + 1 :]) <= most)
    count = ceil_divide(shape[cut], most // math.prod(shape[cut + 1 :]))
    step = ceil_divide(shape[cut], count)
    for outer in np.ndindex(shape[:cut]):
        for start in range(0, shape[cut], step):
            box = [*(slice(index, index + 1) for index in outer), slice(start, start + step)]
            yield (*box, *[slice(None)] * (len(shape) - len(box)))


@cache
def _thread_count() -> int:
    """`OMP_NUM_THREADS` bounds it, as it does for BLAS."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0]
    return min(cores, _MOST_THREADS, int(wanted) or cores if wanted.isdecimal() else cores)


@cache
def _helpers() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(_MOST_THREADS - 1, "relay")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)


def block_size(elements: int) -> int:
    """For a tensor of so many elements. Threads pass Python's lock at each call into NumPy, so theirs are longer."""
    return 4 * BLOCK if elements >= WORTH_SHARING and _thread_count() > 1 else BLOCK


def for_each(items: Iterable[Item], work: Callable[[Item], object], elements: int) -> None:
    """Does `work` for all items, in no set order, and on several cores if they have that many `elements` in all."""
    waiting = deque(items)

    def take_items() -> None:
        try:
            while True:
                try:
                    item = waiting.popleft()
                except IndexError:
                    return
                work(item)
        finally:
            waiting.clear()  # After a fault or Ctrl-C, the others stop too.

    helping: list[Future[None]] = []
    with suppress(RuntimeError):  # No thread can be had, as when Python is exiting.
        for _ in range(_thread_count() - 1 if elements >= WORTH_SHARING else 0):
            helping.append(_helpers().submit(copy_context().run, take_items))  # NumPy's errstate is in the context.
    take_items()
    for helper in helping:
        if not helper.cancel():
            helper.result()
