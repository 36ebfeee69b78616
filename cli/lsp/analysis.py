"""All that is known of one state of a text: its errors, its names and their types."""

from bisect import bisect_right
from operator import attrgetter

from relay.grammar.json.node_graph import NodeGraph
from relay.grammar.logs.dumps import explain_log_error
from relay.grammar.recovery.positions import IndexingReader, Mention, Symbol, SymbolKind
from relay.grammar.text.sections import is_saved_json
from relay.ir.errors import RelayError
from relay.ir.inference import find_types
from relay.ir.nodes import Expr, GlobalVar
from relay.ir.source import Source, TextSpan
from relay.ir.types import Type, as_annotation


class Analysis:
    def __init__(self, source: Source, metadata: NodeGraph | RelayError | None) -> None:
        reader = IndexingReader(Source(source.name) if is_saved_json(source.text) else source, None)
        if isinstance(metadata, RelayError):
            reader.metadata_error = RelayError(metadata.message, TextSpan(source, len(source.text), len(source.text)))
        else:
            reader.metadata = metadata
        self.module, faults = reader.whole()
        as_log = explain_log_error(source.text, "this", faults.errors[0]) if faults.errors else None
        self.types = find_types(self.module, faults)
        self.errors = [as_log] if as_log else faults.in_order()
        self.source = source
        self.mentions = sorted(reader.builder.mentions.values(), key=attrgetter("start"))
        self.open_results = reader.builder.open_results

    def mention_at(self, offset: int) -> Mention | None:
        """The name that has `offset` within it or at its end."""
        index = bisect_right(self.mentions, offset, key=attrgetter("start"))
        return self.mentions[index - 1] if index and offset <= self.mentions[index - 1].end else None

    def definitions(self) -> list[Symbol]:
        """What the text defines, in order."""
        return [each.symbol for each in self.mentions if is_definition(each)]

    def type_of(self, symbol: Symbol) -> Type | None:
        node = symbol.meaning
        is_global = symbol.kind is SymbolKind.FUNCTION or isinstance(node, GlobalVar)
        if is_global and node in self.module:
            node = self.module[node]
        return as_annotation(self.types.get(node) or node.known_type) if isinstance(node, Expr) else None


def is_definition(mention: Mention) -> bool:
    return mention.symbol.definition is not None and mention.symbol.definition.start == mention.start
