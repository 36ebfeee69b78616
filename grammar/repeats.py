"""Most of a model's text is bindings of a few forms, such as `%8 = reshape(%7, newshape=[1, 12]);`.

The grammar reads the first of each form. The others differ only in their variables, so one pattern is enough for them.
"""

import re
from collections.abc import Callable, Iterator

from relay.grammar.context import Names
from relay.ir.nodes import Call, Expr
from relay.ir.source import Source, TextSpan

_NAME = r"(?:[\w.]++|::|:(?=\d))++"
_BINDING = re.compile(
    rf"""\s*+(?P<let>let )?%(?P<name>{_NAME}) = """
    rf"""(?P<call>(?P<operator>[\w.]++)\(%(?P<operands>{_NAME}(?:, %{_NAME})*+)"""
    r"""(?P<attributes>(?:, \w++=[-\w .,=+\[\]"]++)?)\))(?: /\*[^*]*+(?<!/)\*/)?;"""
)
Maker = Callable[[tuple[Expr, ...], TextSpan], Call]
"""Makes a call of one form, from its operands and its place."""


class Repeats:
    def __init__(self, source: Source, variables: Names[Expr]) -> None:
        self._source, self._variables = source, variables
        self._makers: dict[tuple[str, int, str], Maker] = {}
        """By operator, number of operands, and the text of the attributes."""
        self._awaited: tuple[TextSpan, tuple[Expr, ...], tuple[str, int, str]] | None = None

    def bindings(self, position: int) -> Iterator[tuple[re.Match[str], Call]]:
        """Those that follow one another from `position` on, while their forms are known. Each must be bound in turn."""
        source, meaning = self._source, self._variables.__getitem__
        while found := _BINDING.match(source.text, position):
            operator, operands, attributes = found.group("operator", "operands", "attributes")
            try:
                args = tuple(map(meaning, operands.split(", %")))
            except KeyError:
                return
            form, span = (operator, len(args), attributes), tuple.__new__(TextSpan, (source, *found.span("call")))
            if form not in self._makers:
                self._awaited = span, args, form
                return
            yield found, self._makers[form](args, span)
            position = found.end()

    def learn(self, call: Call, maker: Maker) -> None:
        """Is told of each call that the grammar reads, and how to make its like."""
        if self._awaited and self._awaited[:2] == (call.span, call.args):
            self._makers[self._awaited[2]] = maker
