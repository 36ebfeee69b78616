"""Whether the patterns of a `match` cover every value, by Maranget's method of specialising a matrix of patterns."""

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
    for first, *_ in rows:
        if isinstance(first, PatternTuple):
            forms = [(None, len(first.patterns))]
        elif isinstance(first, PatternConstructor):
            forms = [(each.name_hint, len(each.inputs)) for each in module[first.constructor.belong_to].constructors]
    for name, arity in forms:
        opened = [(*fields, *row[1:]) for row in rows if (fields := _fields(row[0], name, arity)) is not None]
        missing = yield _uncovered(opened, arity + width - 1, module)
        if missing is not None:
            inside = missing[:arity]
            text = tuple_text(inside) if name is None else f"{name}({', '.join(inside)})" if inside else name
            return [text, *missing[arity:]]
    return None


def _fields(pattern: Pattern, name: str | None, arity: int) -> _Row | None:
    """What `pattern` asks of the fields of a value built by the constructor `name`. None if it rejects the value."""
    if isinstance(pattern, PatternConstructor):
        return pattern.patterns if pattern.constructor.name_hint == name else None
    return pattern.patterns if isinstance(pattern, PatternTuple) else (_ANYTHING,) * arity
