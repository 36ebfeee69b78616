"""Completes commands, files, variables, functions, operators and attributes."""

import re
from collections.abc import Iterable, Iterator

from prompt_toolkit.completion import CompleteEvent, Completer, Completion, PathCompleter
from prompt_toolkit.document import Document

from relay.cli.repl.entries import Nesting
from relay.cli.repl.session import Session
from relay.cli.repl.shell import COMMANDS
from relay.grammar.library import prelude
from relay.ir import dtypes
from relay.ir.op import operators
from relay.ir.text.names import KEYWORDS, format_global, format_local, quote
from relay.runtime.targets import TARGETS

_FILE_ARGUMENT = re.compile(r"\s*:(?:load|save)\s+(.*)")
_OPEN_NAME = re.compile(r"""(?:[^"]|"(?:[^"\\]|\\.)*+")*(%"(?:[^"\\]|\\.)*)""")
"""Text whose last quote opens a variable's name."""


class RelayCompleter(Completer):
    def __init__(self, session: Session) -> None:
        self.session = session

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterable[Completion]:
        text = document.text_before_cursor
        if argument := _FILE_ARGUMENT.fullmatch(text):
            return PathCompleter(expanduser=True).get_completions(Document(argument[1]), complete_event)
        if command := re.fullmatch(r"\s*(:\w*)", text):
            word, candidates = command[1], {f":{name}": each.summary for name, each in COMMANDS.items()}
        elif target := re.fullmatch(r"\s*:target\s+(\S*)", text):
            word, candidates = target[1], dict.fromkeys(TARGETS, "")
        elif (quoted := _OPEN_NAME.fullmatch(text)) is not None:
            word, names = quoted[1], self.session.variables | self.session.model.names
            candidates = {f"%{quote(name)}": str(var.checked_type) for name, var in names.items()}
        else:
            word = local[0] if (local := re.search(r"%[\w./:]*$", text)) else re.split(r"[^\w.@]|(?=@)", text)[-1]
            before = text.removesuffix(word)
            attributes = {name: about for name, about in _attributes(before) if name.startswith(word)}
            candidates = attributes if attributes and not word else attributes | dict(self._names(word, before))
        starts = word, word.replace("%", '%"', 1)  # A name may need quotes that have not been typed.
        return [
            Completion(name, -len(word), display_meta=about)
            for name, about in candidates.items()
            if name.startswith(starts)
        ]

    def _names(self, word: str, before: str) -> Iterator[tuple[str, str]]:
        """Names of the kind of `word`, each with a few words about it."""
        modules = (prelude.load_library(), self.session.definitions.own)
        if word.startswith("%"):
            variables = self.session.variables | self.session.model.names
            yield from ((name, "") for name in re.findall(r"%[\w.]+", before))
            yield from ((format_local(name), str(var.checked_type)) for name, var in variables.items())
        elif word.startswith("@"):
            yield from ((name, "") for name in re.findall(r"@[\w.]+", before))
            yield from ((format_global(var.name_hint), "") for module in reversed(modules) for var in module)
        else:
            for name, op in sorted(operators().items(), key=lambda item: (len(item[0]), item[0])):
                yield name, op.declaration.doc.strip().partition("\n")[0] if op.declaration else ""
            for data in (data for module in modules for data in module.type_definitions.values()):
                yield from ((each.name_hint, str(data.header)) for each in data.constructors)
                yield data.header.name_hint, "type"
            yield from ((name, "") for name in (*sorted(KEYWORDS), *dtypes.RUNNABLE))


def _attributes(before: str) -> Iterator[tuple[str, str]]:
    """The attributes of the operator whose next argument starts after `before`."""
    brackets = Nesting().after(before).brackets
    op = operators().get(brackets[-1][1]) if brackets and before.rstrip().endswith(("(", ",")) else None
    if op and op.declaration:
        yield from ((f"{name}=", each.kind.description) for name, each in op.declaration.attributes.items())
