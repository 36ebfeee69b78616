"""Parsing that goes on after an error, to find the others.

As in yacc, the parser backs out to the nearest rule that has the terminal `UNREAD`, and passes over text until a token
can follow that. Whatever the lost text may have defined is then excused, so that one slip gives one error.
"""

import re
from collections.abc import Iterator, Sequence
from itertools import dropwhile, pairwise, takewhile
from typing import Any, NamedTuple

from relay.grammar.library import prelude
from relay.grammar.parser import ProgramReader
from relay.grammar.recovery.tolerant_builder import TolerantBuilder, bare_name
from relay.grammar.text.driver import CarefulDriver, load_grammar
from relay.grammar.text.scanner import END, find_longest_prefix
from relay.grammar.text.sections import Sections
from relay.grammar.text.tokens import Token
from relay.ir import dtypes
from relay.ir.errors import RelayError, RelaySyntaxError, limit_suggestions
from relay.ir.inference.faults import Faults
from relay.ir.module import IRModule
from relay.ir.nodes import Expr
from relay.ir.op import operators
from relay.ir.support.memory import pause_collector
from relay.ir.types import GlobalTypeVar
from relay.ir.variables import as_function

UNREAD = "UNREAD"
_OPENERS = {")": "(", "]": "[", "}": "{"}
_DEFINITION = re.compile(r"def\s*@|(?:extern\s+)?type\s+\w")
_BINDING = re.compile(r"let\b|free_var\b|%[^\s=(,]+\s*=(?![=>])")
_ANNOTATED = re.compile(r"\s*(?::|\{\s*virtual_device)")
_ARM = re.compile(r"[^\n;{=]{1,200}=>")
_TABLE = re.compile(r"""\{\s*(?:["']|[\w.]+=)""")
_LINE_END = re.compile(r"[ \t]*(?:$|[\n;,)}/]|else\b)")
_NAME_ENDS = frozenset({"LOCAL", "STRING", "RBRACE", "RSQB"})
_TOKENS_TO_SETTLE = 3
_MOST_ATTEMPTS = 20
"""The most blocks to back out of for one error, and the most parses of one text. It keeps the time linear."""
_METADATA = "meta["

Lost = dict[str, range]
"""The types and constructors whose definitions could not be read, each with the place of that text."""


class _Mark(NamedTuple):
    """How things stood where a symbol on the parser's stack began."""

    tokens: int
    variables: int
    type_variables: int
    bound: int


class _Brackets(list[str]):
    """Those that are open in the text that is being passed over. Parentheses around bindings count as braces."""

    def add(self, token: Token) -> None:
        if token.text in _OPENERS.values():
            self.append(token.text)
        elif token.type == "LET" and self[-1:] == ["("]:
            self[-1] = "({"
        elif token.text in _OPENERS:
            for depth in reversed(range(len(self))):
                if self[depth].startswith(_OPENERS[token.text]):
                    del self[depth:]
                    return
                if self[depth] == "{":
                    return

    @property
    def has_block(self) -> bool:
        return "{" in self or "({" in self


class _Recovery(CarefulDriver):
    builder: TolerantBuilder

    def __init__(self, builder: TolerantBuilder, lost: Lost, *, lines_end_bindings: bool) -> None:
        super().__init__(builder, builder.source, "module", lines_end_bindings=lines_end_bindings)
        self.lost = lost
        self.seen: list[Token] = []
        self.marks: list[_Mark] = []
        self.unsettled = 0
        """For so many more tokens, an error is put down to the last one."""
        self.last_fault: Token | None = None
        self.has_slipped = False
        """Whether this definition has had an error of syntax, after which its brackets may not pair."""

    def run(self) -> Any:
        with self.use_builder():
            pending = [next(self.tokens)]
            while True:
                token = pending.pop(0)
                try:
                    result = self.take(token)
                except RelaySyntaxError as error:
                    # What is made up cannot be at fault, but may finish a rule that is.
                    pending = self.recover(error, [token, *pending][-1])
                    continue
                if token.type == END:
                    return result
                pending = pending or [next(self.tokens)]

    def take(self, token: Token) -> Any:
        if self.unsettled and self.seen and self.seen[-1].text in (";", "{") and self.starts_line(token):
            self.unsettled *= token is self.last_fault
        place = self.lost.get(_METADATA if token.type == "META" else token.text)
        if place is not None and token.start not in place and token.type in ("NAME", "META"):
            self.unsettled = _TOKENS_TO_SETTLE
            raise self.builder.error(f"the definition of {token.text} is lost", token)
        result = super().take(token)
        self.marks[len(self.state.value_stack) - 1 :] = [self.mark()]
        if token.start < token.end and token.type != UNREAD:
            self.seen.append(token)
            self.unsettled = max(self.unsettled - 1, 0)
        if self.ends_definition(token):
            self.unsettled, self.has_slipped = 0, False
        return result

    def mark(self) -> _Mark:
        builder = self.builder
        scopes = len(builder.variables.shadowed), len(builder.type_variables.shadowed)
        return _Mark(len(self.seen), *scopes, len(builder.bound))

    def recover(self, error: RelaySyntaxError, token: Token) -> list[Token]:
        """Reports `error`, which `token` brought to light, and gives the tokens with which to go on."""
        is_unexpected = len(self.marks) == len(self.state.value_stack) and not self.fits([token.type])
        is_new = not self.unsettled and not (self.has_slipped and is_unexpected and self.ends_definition(token))
        if is_new:
            self.builder.report(error)
        self.builder.faults.has_gaps, self.builder.last_gap = True, token.start
        self.unsettled, self.last_fault = _TOKENS_TO_SETTLE, token
        self.has_slipped |= is_unexpected
        if is_unexpected and (missing := self.omission(token)):
            return [*self.made_up(missing, token), token]
        del self.marks[len(self.state.value_stack) + 1 :]  # A rule that failed has taken its symbols off the stack.
        self.marks.append(self.mark())
        attempts = 0
        for depth in reversed(range(len(self.state.value_stack) + 1)):
            is_outermost = self.fits(["DEF"], depth)
            is_hopeless = attempts > _MOST_ATTEMPTS or (is_outermost and self.is_definition(depth, token))
            if not is_hopeless and self.fits([UNREAD], depth):
                attempts += 1
                token, missing = self.pass_over(depth, token)
                if missing is not None:
                    lost = self.back_out(depth)
                    return [self.stand_in(lost, token), *self.made_up(missing, token), token]
            if is_outermost:
                break
        while not self.ends_definition(token):
            token = self.skip(token)
        self.lose_definition(self.back_out(depth), error if is_new else None)
        return [token]

    def omission(self, token: Token) -> str | None:
        """What was merely left out before `token`: a `;` at the end of a line, a `,` before an arm, or braces."""
        if self.fits(["DEF"]):
            return None
        choices = [";", "{"] if self.starts_line(token) else ["{"] if token.type in ("LET", "LOCAL") else []
        if _ARM.match(self.source.text, token.start):
            choices = [","]
        # Text that was cut off within a line has lost more than its braces.
        if token.type == "ELSE" or (self.ends_definition(token) and (choices or self.seen[-1].text in ")}")):
            choices += ["}", "}}"]
        return next((marks for marks in choices if self.fits([*self.terminals(marks), token.type])), None)

    def is_definition(self, depth: int, token: Token) -> bool:
        """Whether what starts at the outermost `depth` is more likely a definition than a bare expression."""
        first = [*self.seen[self.marks[depth].tokens :][:1], token][0]
        has_definitions = self.builder.defined.functions or self.builder.defined.type_definitions
        return bool(has_definitions) or first.type in ("DEF", "TYPE", "EXTERN", "VERSION", END)

    def pass_over(self, depth: int, token: Token) -> tuple[Token, str | None]:
        """Skips to a token that can follow `UNREAD` at `depth` after some marks, or else to one that ends the rule."""
        brackets = _Brackets()
        for each in self.seen[self.marks[depth].tokens :]:
            brackets.add(each)
        outer = self.state.value_stack[depth - 1] if depth else None
        # `(` may start a block, but where an error follows at once, it is mostly a tuple's or a condition's.
        is_in_parentheses = type(outer) is Token and outer.text == "("
        while True:
            for marks in self.ways_on(token, brackets):
                is_statement = (marks or token.text) == ";"
                if is_statement and is_in_parentheses:
                    return token, None
                if self.fits([UNREAD, *self.terminals(marks), token.type], depth):
                    return token, marks
                if is_statement or (token.text == "}" and not marks):
                    return token, None
            if self.ends_definition(token):
                return token, None
            brackets.add(token)
            token = self.skip(token)

    def ways_on(self, token: Token, brackets: _Brackets) -> Iterator[str]:
        """The marks that may be missing before `token`, if the text is sound again from there."""
        text = self.source.text
        if self.ends_definition(token):
            yield from ("}", "}}", "}}}")
            if token.type == END:
                yield ""
        elif brackets.has_block:
            return
        elif token.text == "{":
            if not _TABLE.match(text, token.start):
                yield from ("", ")")
        elif token.text == "}":
            line = text[text.rfind("\n", 0, token.start) + 1 : token.start]
            if not line.strip() or "{" in line or _LINE_END.match(text, token.end):
                yield ""
        elif token.text == ";" or (not brackets and token.text in (",", ")")):
            yield ""
        elif self.starts_line(token) and _BINDING.match(text, token.start):
            yield ";"
        elif token.type == "LOCAL" and _ANNOTATED.match(text, token.end) and self.seen[-1].type != "LET":
            yield ","

    def skip(self, token: Token) -> Token:
        self.seen.append(token)
        return next(self.tokens)

    def back_out(self, depth: int) -> list[Token]:
        """Leaves `depth` symbols on the parser's stack, and gives the tokens that are lost."""
        builder, mark = self.builder, self.marks[depth]
        del self.state.value_stack[depth:], self.state.state_stack[depth + 1 :], self.marks[depth:]
        builder.variables.unwind(len(builder.variables.shadowed) - mark.variables)
        builder.type_variables.unwind(len(builder.type_variables.shadowed) - mark.type_variables)
        del builder.bound[mark.bound :]
        return self.seen[mark.tokens :]

    def stand_in(self, lost: Sequence[Token], following: Token) -> Token:
        """The `UNREAD` for `lost`. Its text is the name that they start with, for the sake of a parameter."""
        for token in lost:
            if token.type == "LOCAL" and not find_longest_prefix(bare_name(token), self.builder.variables):
                self.builder.excuse(token)
        for before, token in pairwise([following, *lost]):
            self.builder.nameless += token.text in (":", "=") and (token is lost[0] or before.type not in _NAME_ENDS)
        first = lost[0] if lost else following._replace(text="")
        return Token(UNREAD, bare_name(first), first.start, first.end)

    def lose_definition(self, lost: Sequence[Token], cause: RelayError | None) -> None:
        builder, faults = self.builder, self.builder.faults
        builder.reset_variables()
        if not lost:
            return
        place = range(lost[0].start, lost[-1].end)
        if cause and lost[0].type != "DEF":
            # It was read as an expression, and may not be one.
            faults.errors[:] = [each for each in faults.errors if each is cause or _start(each) not in place]
        faults.broken.update(bare_name(each) for each in lost[:2] if each.type == "GLOBAL")
        if any(token.type in ("LOCAL", "GLOBAL") for token in lost):
            return
        head = takewhile(lambda token: token.text != "]", lost if "[" in [each.text for each in lost[:3]] else ())
        parameters = dropwhile(lambda token: token.text != "[", head)
        for name in {token.text for token in lost if token.type == "NAME"} - {token.text for token in parameters}:
            is_type = GlobalTypeVar(name) in builder.defined or GlobalTypeVar(name) in prelude.load_library_for(name)
            if not (is_type or dtypes.lookup(name) or name in builder.constructors or name in operators()):
                self.lost.setdefault(name, place)

    def ends_definition(self, token: Token) -> bool:
        return token.type == END or bool(_DEFINITION.match(self.source.text, token.start))

    def starts_line(self, token: Token) -> bool:
        return (
            bool(self.seen) and "\n" in self.source.text[self.seen[-1].end : None if token.type == END else token.start]
        )

    def terminals(self, marks: str) -> list[str]:
        return [self.scanner.fixed[mark] for mark in marks]

    def made_up(self, marks: str, before: Token) -> list[Token]:
        return [Token(self.scanner.fixed[mark], mark, before.start, before.start) for mark in marks]


class TolerantReader(ProgramReader):
    """Reads what it can of a program. What is wrong with it is left in `builder.faults`."""

    builder: TolerantBuilder
    builder_type: type[TolerantBuilder] = TolerantBuilder
    metadata_error: RelayError | None = None

    def read(self) -> Expr | None:
        expr = self.attempt(lines_end_bindings=False)
        if self.builder.faults.errors and load_grammar()[1].has_only_unended_bindings(self.source):
            return self.attempt(lines_end_bindings=True)
        return expr

    def attempt(self, *, lines_end_bindings: bool) -> Expr | None:
        lost: Lost = {_METADATA: range(0)} if self.metadata_error else {}
        earlier: list[RelayError] = []
        for _ in range(_MOST_ATTEMPTS):  # A type may be used before the definition that is lost.
            count = len(lost)
            self.start()
            expr = _Recovery(self.builder, lost, lines_end_bindings=lines_end_bindings).run()
            earlier = self.builder.faults.errors = self.builder.faults.errors or earlier
            if len(lost) == count:
                break
        return expr

    def whole(self, outer: IRModule | None = None) -> tuple[IRModule, Faults]:
        with pause_collector(), limit_suggestions():
            module, expr = self.program(outer)
        if expr is not None and "main" not in self.builder.defined:
            module["main"] = as_function(expr)
        if self.metadata_error:
            self.builder.report(self.metadata_error)
        return module, self.builder.faults


def parse_tolerantly(text: str, name: str, faults: Faults, outer: IRModule | None = None) -> IRModule:
    """What can be read of Relay text, which is fit only to be checked. What is wrong with the rest goes to `faults`."""
    sections = Sections(text, name)
    reader = TolerantReader(sections.source, None)
    try:
        reader.metadata = sections.metadata()
    except RelayError as error:
        reader.metadata_error = error
    module, found = reader.whole(outer)
    vars(faults).update(vars(found))
    return module


def _start(error: RelayError) -> int:
    return getattr(error.span, "start", -1)
