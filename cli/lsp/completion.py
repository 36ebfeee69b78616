"""The names that may stand at the cursor."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from lsprotocol.types import CompletionItemKind as Item

from relay.cli.lsp.analysis import Analysis
from relay.cli.repl.entries import Nesting
from relay.grammar.library import prelude
from relay.grammar.recovery.positions import Symbol, SymbolKind
from relay.ir import dtypes
from relay.ir.op import operators
from relay.ir.text.names import KEYWORDS, format_global

_WORD_SO_FAR = re.compile(r"(?:%[\w.:/]*|@?[\w.]*)\Z")
_LONGEST_WORD, _LONGEST_CALL = 200, 4000


class Candidate(NamedTuple):
    name: str
    kind: Item
    detail: str = ""


def list_candidates(analysis: Analysis, offset: int) -> tuple[int, list[Candidate]]:
    """Where the word before `offset` starts, and the names that it may become, the likeliest first."""
    text = analysis.source.text
    found = _WORD_SO_FAR.search(text, max(offset - _LONGEST_WORD, 0), offset)
    assert found
    word, start = found[0], found.start()
    before = text[text.rfind("\n", 0, max(start - _LONGEST_CALL, 0)) + 1 : start]
    nesting = Nesting().after(before)
    if nesting.comments or word[:1].isdigit() or word.startswith(".") or "//" in before.rpartition("\n")[2]:
        return start, []
    if word.startswith("%"):
        return start, list(_variables(analysis, start))
    if word.startswith("@"):
        return start, list(_globals(analysis))
    attributes = list(_attributes(nesting, before))
    return start, attributes if attributes and not word else [*attributes, *_words(analysis)]


def _variables(analysis: Analysis, offset: int) -> Iterator[Candidate]:
    visible: dict[str, Symbol] = {}
    for symbol in analysis.definitions():
        assert symbol.definition
        if symbol.definition.start >= offset:
            break
        if symbol.kind is SymbolKind.FUNCTION:
            visible = {}
        elif symbol.kind is SymbolKind.VARIABLE and offset <= (symbol.end or offset):
            visible[symbol.name] = symbol
    return (Candidate(name, Item.Variable, str(analysis.type_of(visible[name]) or "")) for name in reversed(visible))


def _globals(analysis: Analysis) -> Iterator[Candidate]:
    module = analysis.module
    for var in module:
        yield Candidate(format_global(var.name_hint), Item.Function, str(analysis.types.get(module[var], "")))
    for var in prelude.load_library():
        if var not in module:
            yield Candidate(format_global(var.name_hint), Item.Function, "Prelude")


def _attributes(nesting: Nesting, before: str) -> Iterator[Candidate]:
    """Those that are not given yet, of the operator whose next argument starts after `before`."""
    bracket, callee = nesting.brackets[-1] if nesting.brackets else ("", "")
    op = operators().get(callee) if bracket == "(" and before.rstrip().endswith(("(", ",")) else None
    if op and op.declaration:
        given = re.findall(r"(\w+)\s*=", before.rpartition(f"{callee}(")[2])
        for name, attribute in op.declaration.attributes.items():
            if name not in given:
                yield Candidate(f"{name}=", Item.Property, attribute.kind.description)


def _words(analysis: Analysis) -> Iterator[Candidate]:
    for name, op in sorted(operators().items(), key=lambda item: (len(item[0]), item[0])):
        yield Candidate(name, Item.Operator, f"({', '.join(op.declaration.inputs)})" if op.declaration else "")
    for data in (prelude.load_library().type_definitions | analysis.module.type_definitions).values():
        yield Candidate(data.header.name_hint, Item.Enum)
        yield from (Candidate(each.name_hint, Item.EnumMember, data.header.name_hint) for each in data.constructors)
    yield from (Candidate(name, Item.Keyword) for name in (*sorted(KEYWORDS), *dtypes.RUNNABLE))
