"""Most of a model's text is bindings of a few forms, such as `%8 = reshape(%7, newshape=[1, 12]);`.

The grammar reads the first of each form. The others differ only in their variables, so one pattern is enough for them.
bench/shortcuts.py measures the gain.
"""

import re
from collections.abc import Callable, Iterator

from relay.grammar.text.context import Names
from relay.grammar.text.type_rules import PLAIN_TENSOR_TYPE, read_plain_type
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Expr
from relay.ir.source import Source, TextSpan
from relay.ir.types import Type

_NAME = r"(?:[\w.]++|::|:(?=\d))++"
_COMMENT = r"(?: /\*[^*]*+(?<!/)\*/)?"
_BINDING = re.compile(
    rf"""\s*+(?P<let>let )?%(?P<name>{_NAME})(?(let)(?:: (?P<type>{PLAIN_TENSOR_TYPE.pattern}))?{_COMMENT}) = """
    rf"""(?P<call>(?P<operator>[\w.]++)\(%(?P<operands>{_NAME}(?:, %{_NAME})*+)"""
    rf"""(?P<attributes>(?:, \w++=[-\w .,=+\[\]"]++)?)\)){_COMMENT};"""
)
Maker = Callable[[tuple[Expr, ...], TextSpan], Call]
"""Makes a call of one form, from its operands and its place."""


class Repeats:
    def __init__(self, source: Source, variables: Names[Expr]) -> None:
        self._source, self._variables = source, variables
        self._makers: dict[tuple[str, int, str], Maker] = {}
        """By operator, number of operands, and the text of the attributes."""
        self._awaited: tuple[TextSpan, tuple[Expr, ...], tuple[str, int, str]] | None = None

    def bindings(self, position: int) -> Iterator[tuple[re.Match[str], Type | None, Call]]:
        """Those that follow one another from `position` on, while their forms are known. Each must be bound in turn."""
        source, meaning = self._source, self._variables.__getitem__
        while found := _BINDING.match(source.text, position):
            stated, operator, operands, attributes = found.group("type", "operator", "operands", "attributes")
            try:
                args = tuple(map(meaning, operands.split(", %")))
                annotation = read_plain_type(stated) if stated else None
            except (KeyError, RelayError):  # The grammar says what is wrong.
                return
            form, span = (operator, len(args), attributes), tuple.__new__(TextSpan, (source, *found.span("call")))
            if form not in self._makers:
                self._awaited = span, args, form
                return
            yield found, annotation, self._makers[form](args, span)
            position = found.end()

    def learn(self, call: Call, maker: Maker) -> None:
        """Is told of each call that the grammar reads, and how to make its like."""
        if self._awaited and self._awaited[:2] == (call.span, call.args):
            self._makers[self._awaited[2]] = maker
