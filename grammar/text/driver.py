"""Feeds the scanner's tokens to Lark's LALR parser, whose reductions call the methods of a builder."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from copy import copy
from functools import cache
from pathlib import Path
from typing import Any

from lark import Lark, UnexpectedToken
from lark import __version__ as lark_version
from platformdirs import user_cache_path

from relay.grammar.text.builder import Builder
from relay.grammar.text.scanner import END, Scanner
from relay.grammar.text.syntax_errors import explain_unexpected
from relay.grammar.text.tokens import Token
from relay.ir.errors import RelayError, RelaySyntaxError
from relay.ir.source import Source, TextSpan
from relay.ir.support.cache import ensure_cache_entry

_builder: ContextVar[Builder] = ContextVar("builder")


class Driver:
    """One parse of `source`, as the rule `start`. It is quick, and gives up with `UnexpectedToken`."""

    takes_short_cuts = True

    def __init__(self, builder: Builder, source: Source, start: str, *, lines_end_bindings: bool = False) -> None:
        lark, self.scanner = load_grammar()
        self.builder, self.source = builder, source
        # Lark reads only a token's `type`, so ours need not be its slower kind.
        self.state: Any = lark.parse_interactive(start=start).parser_state
        states, stack = self.state.parse_conf.states, self.state.state_stack
        self.tokens = self.scanner.scan(
            source,
            builder.variables,
            lambda: "IF" in states[stack[-1]],
            builder.end_of_name,
            builder.read_repeats if self.takes_short_cuts else None,
            lines_end_bindings=lines_end_bindings,
        )

    def run(self) -> Any:
        builder, feed, token = self.builder, self.state.feed_token, Token(END, "", 0, 0)
        with self.use_builder():
            try:
                for token in self.tokens:
                    result = feed(token, token.type == END)
                    builder.position = token.end
            except RelayError as error:
                raise self.locate_error(error, token) from None
        return result

    @contextmanager
    def use_builder(self) -> Iterator[None]:
        outer, position = _builder.set(self.builder), self.builder.position
        try:
            yield
        finally:
            _builder.reset(outer)
            self.builder.position = position

    def locate_error(self, error: RelayError, token: Token) -> RelaySyntaxError:
        return RelaySyntaxError(error.message, error.span or TextSpan(self.source, token.start, token.end))


class CarefulDriver(Driver):
    """Tries each token before it builds anything, and so can say what was expected in its place."""

    takes_short_cuts = False

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self._building_nothing = copy(self.state.parse_conf)
        self._building_nothing.callbacks = {}

    def run(self) -> Any:
        with self.use_builder():
            for token in self.tokens:
                result = self.take(token)
        return result

    def take(self, token: Token) -> Any:
        if not self.fits([token.type]):
            raise self.complaint(token)
        try:
            result = self.state.feed_token(token, token.type == END)
        except RelayError as error:
            raise self.locate_error(error, token) from None
        self.builder.position = token.end
        return result

    def fits(self, terminals: Sequence[str], depth: int | None = None) -> bool:
        """Whether `terminals` may come next, or after the first `depth` symbols on the parser's stack."""
        height = len(self.state.state_stack) if depth is None else depth + 1
        with suppress(IndexError):  # Few tokens reduce more than this, and the stack is as deep as the text nests.
            return self._fits(terminals, self.state.state_stack[max(height - 64, 0) : height])
        return self._fits(terminals, self.state.state_stack[:height])

    def _fits(self, terminals: Sequence[str], stack: list[int]) -> bool:
        trial = type(self.state)(self._building_nothing, None, stack, stack[1:])
        try:
            for terminal in terminals:
                trial.feed_token(Token(terminal, "", 0, 0), terminal == END)
        except UnexpectedToken:
            return False
        return True

    def complaint(self, token: Token) -> RelaySyntaxError:
        known = self.state.parse_conf.states[self.state.position]
        accepted = [name for name in known if name.isupper() and self.fits([name])]
        unreduced = [part for part in self.state.value_stack if type(part) is Token]
        return explain_unexpected(self.source, token, unreduced, accepted, self.scanner.fixed)


class _CurrentBuilder:
    """Lark binds its callbacks once, and these pass each reduction to the builder of the parse in progress."""

    def __getattr__(self, rule: str) -> Callable[[Iterable[Any]], Any]:
        if rule.startswith("_") or rule.isupper():
            raise AttributeError(rule)
        current = _builder.get
        return lambda parts: getattr(current(), rule)(parts)


@cache
def load_grammar() -> tuple[Lark, Scanner]:
    text = Path(__file__).with_name("relay.lark").read_text(encoding="utf-8-sig")
    options: dict[str, Any] = {"parser": "lalr", "lexer": "basic", "start": ["module", "type"], "keep_all_tokens": True}

    def build() -> Lark:
        return Lark(text, **options, transformer=_CurrentBuilder())

    def save(folder: Path) -> None:
        with (folder / "tables").open("wb") as file:
            build().save(file)

    # Lark pickles its tables, so they stay out of RELAY_CACHE_DIR, which other users may write.
    root, key = user_cache_path("relay-ir") / "grammar", (text, repr(options), __name__, lark_version, sys.version)
    try:
        with (ensure_cache_entry(root, key, save, megabytes=8) / "tables").open("rb") as file:
            lark = Lark.load(file)
    except OSError:
        lark = build()
    return lark, Scanner(lark.terminals)
