"""Where compiled kernels are kept."""

import os
import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

from relay.ir.errors import RelayRuntimeError
from relay.ir.support.cache import ensure_cache_entry

_DEFAULT_MEGABYTES = "256"


@cache
def read_sources(folder: Path, *patterns: str) -> tuple[str, ...]:
    """The text of files that ship with the package, as part of a key."""
    return tuple(path.read_text(encoding="utf-8-sig") for pattern in patterns for path in sorted(folder.glob(pattern)))


def build_cached(kind: str, key: Iterable[str], build: Callable[[Path], object]) -> Path:
    """A folder with the files that `build` makes for `key`, which is all that it depends on. Open them at once."""
    root = Path(os.environ.get("RELAY_CACHE_DIR") or user_cache_path("relay-ir")).absolute() / kind
    megabytes = os.environ.get("RELAY_CACHE_MB") or _DEFAULT_MEGABYTES
    if not re.fullmatch(r"[0-9]{1,12}", megabytes):
        raise RelayRuntimeError(f"RELAY_CACHE_MB must be a whole number of megabytes, not {megabytes!r}")
    try:
        return ensure_cache_entry(root, key, build, int(megabytes))
    except OSError as error:
        raise RelayRuntimeError(f"cannot keep compiled kernels in {root}: {error} (set RELAY_CACHE_DIR)") from error
