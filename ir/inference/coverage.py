"""Whether the patterns of a `match` cover every value, by Maranget's method of specialising a matrix of patterns."""

from collections import defaultdict
from collections.abc import Iterable

from relay.ir.module import IRModule
from relay.ir.patterns import Pattern, PatternConstructor, PatternTuple, PatternWildcard
from relay.ir.text.types import tuple_text
from relay.ir.traversal import Task, trampoline

_ANYTHING = PatternWildcard()
_Row = tuple[Pattern, ...]


def missing_case(patterns: Iterable[Pattern], module: IRModule) -> str | None:
    """The text of a pattern whose values none of `patterns` matches, if there is one."""
    missing = trampoline(_uncovered([(pattern,) for pattern in patterns], 1, module))
    return None if missing is None else missing[0]


def _uncovered(rows: list[_Row], width: int, module: IRModule) -> Task[list[str] | None]:
    """`width` patterns for values that no row matches."""
    if not rows:
        return ["_"] * width
    if any(not any(isinstance(part, PatternConstructor | PatternTuple) for part in row) for row in rows):
        return None
    forms: list[tuple[str | None, int]] = [("_", 0)]
    # The rows that ask for each form, with its fields in place of their first pattern.
    opened: dict[str | None, list[_Row]] = defaultdict(list)
    unspecific: list[_Row] = []
    for first, *rest in rows:
        if isinstance(first, PatternConstructor):
            if not opened:
                forms = [
                    (each.name_hint, len(each.inputs)) for each in module[first.constructor.belong_to].constructors
                ]
            opened[first.constructor.name_hint].append((*first.patterns, *rest))
        elif isinstance(first, PatternTuple):
            forms = [(None, len(first.patterns))]
            opened[None].append((*first.patterns, *rest))
        else:
            unspecific.append(tuple(rest))
    # If some form has no row of its own, the rows that take any form decide alone.
    forms = [form for form in forms if form[0] not in opened][:1] or forms
    for name, arity in forms:
        fitting = opened[name] + [(_ANYTHING,) * arity + row for row in unspecific]
        missing = yield _uncovered(fitting, arity + width - 1, module)
        if missing is not None:
            inside = missing[:arity]
            text = tuple_text(inside) if name is None else f"{name}({', '.join(inside)})" if inside else name
            return [text, *missing[arity:]]
    return None
