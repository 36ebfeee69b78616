"""What the rules of the grammar share while one text is parsed."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Generic, TypeVar

from relay.grammar.json.node_graph import NodeGraph
from relay.grammar.text.tokens import Token
from relay.ir.attrs import MetaRef
from relay.ir.errors import RelayError, RelaySyntaxError
from relay.ir.source import Source, TextSpan
from relay.ir.types import Type

Meaning = TypeVar("Meaning")
Parts = list[Any]
"""The tokens and finished values of one rule, in order."""


class Names(dict[str, Meaning], Generic[Meaning]):
    """The names in scope. Assigning one is for good; `bind` lasts until `unwind`."""

    def __init__(self) -> None:
        self.shadowed: list[tuple[str, Meaning | None]] = []

    def bind(self, name: str, meaning: Meaning) -> None:
        self.shadowed.append((name, self.get(name)))
        self[name] = meaning

    def unwind(self, count: int) -> None:
        """Undoes the last `count` bindings."""
        for _ in range(count):
            name, earlier = self.shadowed.pop()
            if earlier is None:
                self.pop(name, None)
            else:
                self[name] = earlier


class Context:
    def __init__(self, source: Source, metadata: NodeGraph | None, parse_type: Callable[[str, Any], Type]) -> None:
        self.source = source
        self.metadata = metadata
        self.meta_table: Mapping[str, Sequence[Any]] = {}
        """Python objects that stand in for a metadata section."""
        self.parse_type = parse_type
        self.position = 0
        """The end of the last token taken, which is that of the rule being reduced."""

    def span(self, first: Token, last: Token | None = None) -> TextSpan:
        return tuple.__new__(TextSpan, (self.source, first.start, (last or first).end))

    def head_span(self, head: Token) -> TextSpan:
        """The span of the rule being reduced, where errors mark only its first word. Its comment follows its last."""
        if self.source.has_labels:
            self.source.node_ends[head.end] = self.position
        return self.span(head)

    def error(self, message: str, token: Token) -> RelaySyntaxError:
        return RelaySyntaxError(message, self.span(token))

    def report(self, error: RelayError) -> None:
        """For an error after which the text could be read on."""
        raise error

    def read(self, reader: Callable[[str], Meaning], token: Token) -> Meaning:
        """`reader` applied to the text of `token`, where its errors are placed."""
        try:
            return reader(token.text)
        except RelayError as error:
            raise self.error(error.message, token) from None

    def metadata_entry(self, token: Token) -> Any:
        """What a `meta[key][index]` stands for: a `MetaRef` if the text does not have it."""
        key, index = token.text[len("meta[") : -1].split("][")
        reference = MetaRef(key.strip(), int(index))
        if metadata := self.metadata:
            return self.read(lambda _: metadata.entry(reference), token)
        if not self.meta_table:
            return reference
        try:
            return self.meta_table[reference.key][reference.index]
        except LookupError:
            raise self.error(f"init_meta_table has no entry for {reference}", token) from None


def values_of(parts: Sequence[Any]) -> Parts:
    """The parts of a rule that are not tokens."""
    return [part for part in parts if type(part) is not Token]
