"""What is said of the name under the cursor: its type, or its entry in the reference."""

import re

from relay.cli.lsp.analysis import Analysis
from relay.cli.tools.operator_reference import format_entry
from relay.grammar.recovery.positions import Mention, Symbol, SymbolKind
from relay.ir.declaration import REQUIRED
from relay.ir.module import IRModule
from relay.ir.nodes import Expr
from relay.ir.op import Op, operators
from relay.ir.text.values import ValuePrinter

_WORD = re.compile(r"[%@](?:\w|[./]|::)+|[^\W\d][\w.]*")


def explain_name(now: Analysis, last_good: Analysis | None, offset: int) -> tuple[str, int, int] | None:
    """Markdown, and the part of the text that it is about. Where an error hides a type, the last good check tells."""
    mention = now.mention_at(offset)
    if mention and (text := _describe(now, mention.symbol)):
        return text, mention.start, mention.end
    line = now.source.text.rfind("\n", 0, offset) + 1
    found = next((each for each in _WORD.finditer(now.source.text, line) if each.end() >= offset), None)
    start, end = mention[:2] if mention else found.span() if found else (0, -1)
    if not now.errors or not start <= offset <= end:
        return None
    word = now.source.text[start:end]
    if word in operators():
        text = _describe(now, Symbol(SymbolKind.OPERATOR, word, operators()[word]))
    elif last_good and (earlier := _namesake(last_good, word, start)):
        text = _describe(last_good, earlier.symbol)
        text = text and f"{text}\n\nAs of the last check that found no error."
    else:
        return None
    return (text, start, end) if text else None


def _namesake(analysis: Analysis, word: str, offset: int) -> Mention | None:
    mentions = (each for each in analysis.mentions if each.symbol.name == word)
    return min(mentions, key=lambda each: abs(each.start - offset), default=None)


def _describe(analysis: Analysis, symbol: Symbol) -> str | None:
    meaning, definitions = symbol.meaning, analysis.module.type_definitions
    match symbol.kind:
        case SymbolKind.OPERATOR:
            return format_entry(meaning.declaration) if meaning.declaration else None
        case SymbolKind.ATTRIBUTE:
            return _attribute(*meaning)
        case SymbolKind.TYPE_PARAMETER:
            return f"`{symbol.name}`, a type parameter"
        case SymbolKind.TYPE | SymbolKind.CONSTRUCTOR:
            for header, data in definitions.items():
                if meaning is header or meaning in (each.name_hint for each in data.constructors):
                    return _code(repr(IRModule(type_definitions={header: data})).strip())
            return None
    ty = analysis.type_of(symbol)
    layer = meaning.span.layer if isinstance(meaning, Expr) and meaning.span else None
    return _code(f"{symbol.name}: {ty}" + (f"  // layer {layer!r}" if layer else "")) if ty else None


def _attribute(op: Op, name: str) -> str | None:
    attribute = op.declaration.attributes.get(name) if op.declaration else None
    if attribute is None:
        return None
    is_required = attribute.default is REQUIRED
    default = "must be given" if is_required else f"is `{ValuePrinter().show(attribute.default)}` by default"
    return f"`{name}` of `{op.name}` takes {attribute.kind.description}, and {default}."


def _code(text: str) -> str:
    return f"```relay\n{text}\n```"
