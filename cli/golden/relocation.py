"""Carries the directives of a golden file over to a new text of its program."""

from collections import defaultdict
from pathlib import Path

from relay.cli.golden.cases import ERROR_PLACE, run_case
from relay.cli.golden.directives import Case, Directive, Golden, find_directive_comments, parse_golden
from relay.ir.errors import RelayError
from relay.runtime.formats import ReadOptions


def move_directives(old: str, new: str, path: Path, reading: ReadOptions) -> str:
    """`new` with the directives of `old` after its header. A case that expects an error goes above that error."""
    header, *lines = new.split("\n")
    comments = find_directive_comments(old)
    draft = "\n".join([header, *comments, *lines])
    try:
        before, after = parse_golden(old, path), parse_golden(draft, path)
    except RelayError:
        return draft  # It is no valid test, so its directives have no places to keep.
    first_line = len(comments) + 2
    above: dict[int, list[str]] = defaultdict(list)
    moved: set[Directive] = set()
    for old_case, case in zip(before.cases, after.cases):
        line = _find_error_line(after, case, reading) if case.last("expect-error") else None
        if line is not None and not run_case(before, old_case, "cpu", reading):
            # Shared settings come before the heading, and stay. With no headings, only the expectation moves.
            start = case.directives.index(case.last("case") or case.all("expect-error")[0])
            own = case.directives[start:] if case.name else case.all("expect-error")
            above[line - first_line] += (_spell(each, draft) for each in own)
            moved.update(own)
    if not moved:
        return draft
    staying = dict.fromkeys(each for case in after.cases for each in case.directives if each not in moved)
    body = (each for number, line in enumerate(lines) for each in (*above.get(number, ()), line))
    return "\n".join([header, *(_spell(each, draft) for each in staying), *body])


def _find_error_line(golden: Golden, case: Case, reading: ReadOptions) -> int | None:
    """Where the expected error is, unless it may be anywhere."""
    (expected,) = case.all("expect-error")
    if (stated := ERROR_PLACE.match(expected.value)) and stated[2]:
        return None
    failures = run_case(golden, case, "cpu", reading)
    if not failures:
        return int(stated[1]) if stated else expected.program_line
    found = ERROR_PLACE.match(failures[0].actual or "")
    return int(found[1]) if found and found[1] else None


def _spell(directive: Directive, text: str) -> str:
    """Its lines in `text`. An error's line is then told by where the directive stands."""
    start, end = text.rfind("\n", 0, directive.start) + 1, text.index("\n", directive.end)
    value = text[directive.start : end]
    if directive.name == "expect-error" and (place := ERROR_PLACE.match(value.lstrip())) and place[1]:
        value = " " + value.lstrip()[place.end() :]
    return text[start : directive.start] + value
