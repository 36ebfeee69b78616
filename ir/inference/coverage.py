"""Whether the patterns of a `match` cover every value, by Maranget's method of specialising a matrix of patterns."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from relay.ir.module import IRModule
from relay.ir.nodes import Match
from relay.ir.patterns import Pattern, PatternConstructor, PatternTuple, PatternWildcard
from relay.ir.text.types import format_tuple
from relay.ir.traversal import Task, trampoline

_ANYTHING = PatternWildcard()
_MOST_LISTED = 1000
_Row = tuple[Pattern, ...]
_Form = tuple[str | None, int, Callable[[_Row], Pattern]]
"""One way to build a value: its constructor's name, its number of fields, and its pattern given theirs."""


def find_missing_case(patterns: Iterable[Pattern], module: IRModule) -> str | None:
    """The text of a pattern whose values none of `patterns` matches, if there is one."""
    missing = trampoline(_find_uncovered([(pattern,) for pattern in patterns], 1, module, 1))
    return _text(missing[0][0]) if missing else None


def unmatched_cases(match: Match, mod: IRModule | None = None) -> list[Pattern]:
    """Patterns for the values that no clause takes. There can be exponentially many, so 1,000 at most are given."""
    rows: list[_Row] = [(clause.lhs,) for clause in match.clauses]
    return [row[0] for row in trampoline(_find_uncovered(rows, 1, IRModule() if mod is None else mod, _MOST_LISTED))]


def _find_uncovered(rows: list[_Row], width: int, module: IRModule, most: int) -> Task[list[_Row]]:
    """Up to `most` rows of `width` patterns, for values that none of `rows` matches."""
    if not rows:
        return [(_ANYTHING,) * width]
    if any(not any(isinstance(part, PatternConstructor | PatternTuple) for part in row) for row in rows):
        return []
    forms: list[_Form] = [("_", 0, lambda _: _ANYTHING)]
    # The rows that ask for each form, with its fields in place of their first pattern.
    opened: dict[str | None, list[_Row]] = defaultdict(list)
    unspecific: list[_Row] = []
    for first, *rest in rows:
        if isinstance(first, PatternConstructor | PatternTuple):
            forms = forms if opened else _forms(first, module)
            opened[None if isinstance(first, PatternTuple) else first.constructor.name_hint].append(
                (*first.patterns, *rest)
            )
        else:
            unspecific.append(tuple(rest))
    missing: list[_Row] = []
    for name, arity, form in sorted(forms, key=lambda form: form[0] in opened):
        fitting = opened.get(name, []) + [(_ANYTHING,) * arity + row for row in unspecific]
        found = yield _find_uncovered(fitting, arity + width - 1, module, most - len(missing))
        missing += [(form(row[:arity]), *row[arity:]) for row in found]
        # If the rows that take any form cover a form that has no row of its own, they cover all.
        if len(missing) == most or not (found or name in opened):
            break
    return missing


def _forms(example: PatternConstructor | PatternTuple, module: IRModule) -> list[_Form]:
    if isinstance(example, PatternTuple):
        return [(None, len(example.patterns), PatternTuple)]
    constructors = module[example.constructor.belong_to].constructors
    return [(each.name_hint, len(each.inputs), partial(PatternConstructor, each)) for each in constructors]


def _text(pattern: Pattern) -> str:
    if not isinstance(pattern, PatternConstructor | PatternTuple):
        return "_"
    inside = list(map(_text, pattern.patterns))
    if isinstance(pattern, PatternTuple):
        return format_tuple(inside)
    return pattern.constructor.name_hint + (f"({', '.join(inside)})" if inside else "")
