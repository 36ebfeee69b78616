"""Python code that adds operators, passes and pattern tables. Only the user names it: a program never does."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import takewhile
from pathlib import Path

from relay.ir.errors import RelayError
from relay.ir.support.files import report_file_errors

GROUP = "relay.plugins"
_named_files: set[str] = set()


def add_plugin_option(parser: argparse.ArgumentParser) -> None:
    summary = "run this Python file first, for the operators, passes and pattern tables that it registers"
    parser.add_argument("--plugin", action="append", default=[], type=Path, metavar="FILE.py", help=summary)


def load_named_plugins(argv: Sequence[str]) -> None:
    """Those of `--plugin`, before the other options are read, since these may name a plugin's pass."""
    parser = argparse.ArgumentParser(prog="relay", add_help=False)
    add_plugin_option(parser)
    for path in parser.parse_known_args(list(takewhile("--".__ne__, argv)))[0].plugin:
        _load_file(path)


def _load_file(path: Path) -> None:
    from types import ModuleType

    with report_file_errors(path):
        source = path.read_bytes()
    # As for a script, its folder's other modules can be imported, though they hide no installed one.
    sys.path.append(str(path.resolve().parent))
    module = sys.modules[f"relay_plugin_{path.stem}"] = ModuleType(f"relay_plugin_{path.stem}")
    module.__file__ = str(path)
    _named_files.add(str(path))
    with _blamed_on(str(path)):
        exec(compile(source, path, "exec"), vars(module))


@cache
def load_installed_plugins() -> None:
    """Imports what installed packages list as entry points of `relay.plugins`, and calls it if it is a function."""
    from importlib.metadata import entry_points

    for entry in entry_points(group=GROUP):
        with _blamed_on(entry.value):
            if callable(loaded := entry.load()):
                loaded()


@contextmanager
def _blamed_on(plugin: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:
        raise _failure(_last_place(error) or plugin, error) from None


@contextmanager
def blame_plugins() -> Iterator[None]:
    """Turns a slip in a named plugin's pass, pattern or type rule into an error that gives its line."""
    try:
        yield
    except (RelayError, BrokenPipeError):
        raise
    except Exception as error:
        if place := _last_place(error):
            raise _failure(place, error) from None
        raise


def _last_place(error: BaseException) -> str | None:
    from traceback import extract_tb

    frames = (frame for frame in reversed(extract_tb(error.__traceback__)) if frame.filename in _named_files)
    return next((f"{frame.filename}:{frame.lineno}" for frame in frames), None)


def _failure(place: str, error: BaseException) -> RelayError:
    return RelayError(f"the plugin {place} failed: {type(error).__name__}: {error}")
