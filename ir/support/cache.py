"""Built files on disk. An entry is checked at each use, so processes may share a folder and be killed.

`diskcache` keeps no checksums, and a damaged library must never be loaded.
"""

import hashlib
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from tempfile import TemporaryDirectory

_CHECKSUM = ".checksum"
_OURS = re.compile(r"[0-9a-f]{32}|partial-\w+")
_IN_USE_SECONDS = 60
"""For so long after an entry is asked for, a process may be about to open its files."""


def ensure_cache_entry(root: Path, key: Iterable[str], build: Callable[[Path], object], megabytes: int) -> Path:
    """A folder with the files that `build` makes for `key`, which is all that it depends on. Open them at once.

    Other entries are removed to keep `root` within `megabytes`. If it cannot be written, this raises `OSError`.
    """
    entry = root / hashlib.sha256("\0".join(key).encode()).hexdigest()[:32]
    with suppress(OSError):  # It may be missing, or another user's.
        os.utime(entry)
    with suppress(OSError):
        if (entry / _CHECKSUM).read_bytes() == _checksum(entry):
            return entry
    _fill(entry, build)
    _trim(root, megabytes * 1_000_000, time.time() // _IN_USE_SECONDS)
    return entry


def _checksum(folder: Path) -> bytes:
    digests = [(file.name, hashlib.sha256(file.read_bytes()).hexdigest()) for file in sorted(folder.glob("[!.]*"))]
    return hashlib.sha256(ascii(digests).encode()).digest()


def _fill(entry: Path, build: Callable[[Path], object]) -> None:
    """Files are replaced one by one, so that none goes missing for a process that has just done the same."""
    entry.parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(prefix="partial-", dir=entry.parent) as name:
        partial = Path(name)
        build(partial)
        (partial / _CHECKSUM).write_bytes(_checksum(partial))
        if entry.is_file():
            entry.unlink(missing_ok=True)
        entry.mkdir(exist_ok=True)
        for file in list(partial.iterdir()):
            file.replace(entry / file.name)


@lru_cache(maxsize=8)
def _trim(root: Path, most_bytes: int, period: float) -> None:
    """Removes the entries that were used longest ago, and what killed builds left. It looks once in each `period`."""
    entries = []
    for entry in root.glob("*"):
        with suppress(OSError):  # Another process is at the same work.
            if _OURS.fullmatch(entry.name):
                entries.append((entry.stat().st_mtime, sum(file.stat().st_size for file in entry.iterdir()), entry))
    room = most_bytes
    for _, nbytes, entry in sorted(entries, reverse=True):
        room -= nbytes
        # A build may be slow, but none takes as long as this.
        patience = 60 * _IN_USE_SECONDS if entry.name.startswith("partial-") else _IN_USE_SECONDS
        with suppress(OSError):
            if room < 0 and entry.stat().st_mtime < time.time() - patience:
                shutil.rmtree(entry)
