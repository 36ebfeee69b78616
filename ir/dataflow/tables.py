"""Each external compiler's patterns, by its name."""

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

PatternTable: TypeAlias = Sequence[tuple[Any, ...]]
"""Rows of `(name, pattern)` or `(name, pattern, check)`, from the first to be tried to the last."""

PATTERN_TABLES: dict[str, PatternTable] = {}


def register_pattern_table(compiler: str, table: Callable[[], PatternTable] | None = None) -> Any:
    """Records what `table()` gives as the patterns of `compiler`. Without `table`, it is a decorator."""

    def register(table: Callable[[], PatternTable]) -> Callable[[], PatternTable]:
        PATTERN_TABLES[compiler] = table()
        return table

    return register if table is None else register(table)


def get_pattern_table(compiler: str) -> PatternTable | None:
    return PATTERN_TABLES.get(compiler)
