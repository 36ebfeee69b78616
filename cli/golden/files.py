"""Finds, reads and updates golden files, and describes their failures."""

import re
import shlex
from collections.abc import Iterable
from difflib import unified_diff
from pathlib import Path

from relay.cli.golden.cases import Failure
from relay.cli.golden.directives import CONTINUATION, Directive, Golden, parse_golden
from relay.grammar.parser import decode
from relay.ir.errors import RelayError
from relay.ir.support.files import report_file_errors, write_text

SUFFIXES = (".relay", ".rly")


def find_golden_files(path: Path) -> list[Path]:
    """`path` if it is a file, or else the programs anywhere under it."""
    with report_file_errors(path):
        path.stat()
        if not path.is_dir():
            return [path]
        return sorted(file for file in path.rglob("*") if file.suffix.lower() in SUFFIXES and not file.is_dir())


def read_golden(path: Path) -> Golden:
    return parse_golden(_exact_text(path), path)


def _exact_text(path: Path) -> str:
    with report_file_errors(path):
        data = path.read_bytes()
    decode(data, str(path))  # Says where the text is not UTF-8.
    return data.decode()


def describe(failure: Failure, golden: Golden, target: str) -> str:
    """The failure, with a diff and the command that accepts it if there is one."""
    error, directive, actual = failure
    if directive is None or actual is None:
        return str(error)
    diff = unified_diff(directive.value.splitlines(), actual.splitlines(), "expected", "actual", lineterm="")
    command = ["relay", "test", "--update", *([] if target == "cpu" else ["--target", target]), str(golden.path)]
    return "\n".join([f"{error.span}: {error.message}", *diff, f"to accept this: {shlex.join(command)}"])


def accept(golden: Golden, failures: Iterable[Failure]) -> Golden:
    """Writes what was found in place of what was expected, and leaves every other byte."""
    changes = {directive: actual for _, directive, actual in failures if directive and actual is not None}
    if not changes:
        return golden
    text = golden.text
    for directive in sorted(changes, key=lambda each: -each.start):
        written = _format_expectation(directive, changes[directive], golden.text)
        text = text[: directive.start] + written + text[directive.end :]
    updated = parse_golden(text, golden.path)
    if _exact_text(golden.path) != golden.text:
        raise RelayError(f"{golden.path} changed while it was being tested, so it is not updated")
    write_text(golden.path, text, in_place=True)
    return updated


def _format_expectation(directive: Directive, value: str, text: str) -> str:
    """What follows the directive's colon."""
    if "\n" not in value:
        return f" {value}"
    line_ends = re.compile(r"\r\n?|\n")
    line_end = line_ends.search(text, directive.start) or line_ends.search(text)
    indent = re.split(r"\S", directive.span.line_text, maxsplit=1)[0]
    start = (line_end[0] if line_end else "\n") + indent + CONTINUATION
    return "".join(f"{start} {line}".rstrip() for line in value.split("\n"))
