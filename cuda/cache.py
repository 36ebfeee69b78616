"""Compiled code on disk. An entry appears whole or not at all, so processes may share the folder and be killed."""

import hashlib
import os
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

from platformdirs import user_cache_path

from relay.ir.errors import RelayRuntimeError

INCLUDE = Path(__file__).parent / "include"


@cache
def sources(folder: Path, *patterns: str) -> tuple[str, ...]:
    """The text of files that ship with the package, as part of a key."""
    return tuple(path.read_text(encoding="utf-8-sig") for pattern in patterns for path in sorted(folder.glob(pattern)))


def cached(kind: str, key: Iterable[str], build: Callable[[Path], object]) -> Path:
    """The folder that `build` fills, unless it has already done so for `key`, which is all that it depends on."""
    root = Path(os.environ.get("RELAY_CACHE_DIR") or user_cache_path("relay-ir")).absolute() / kind
    entry = root / hashlib.sha256("\0".join(key).encode()).hexdigest()[:32]
    try:
        if not entry.is_dir():
            root.mkdir(parents=True, exist_ok=True)
            with TemporaryDirectory(prefix="partial-", dir=root) as partial:
                build(Path(partial))
                os.rename(partial, entry)
    except OSError as error:
        if not entry.is_dir():  # Otherwise another process got there first, with the same contents.
            raise RelayRuntimeError(f"cannot keep compiled kernels in {root}: {error} (set RELAY_CACHE_DIR)") from error
    return entry
