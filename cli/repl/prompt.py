"""The REPL on a terminal."""

import sys

from platformdirs import user_state_path
from prompt_toolkit import PromptSession, print_formatted_text
from prompt_toolkit.filters import is_searching
from prompt_toolkit.formatted_text import PygmentsTokens
from prompt_toolkit.history import FileHistory, History, InMemoryHistory
from prompt_toolkit.key_binding import KeyBindings, KeyPressEvent
from prompt_toolkit.lexers import PygmentsLexer
from prompt_toolkit.styles import Style

import relay
from relay.cli.repl.completion import RelayCompleter
from relay.cli.repl.entries import Nesting, is_unfinished, split_pasted_entries
from relay.cli.repl.shell import Shell
from relay.cli.terminal import has_colour
from relay.grammar.lexer import RelayLexer
from relay.ir.errors import escape_controls

_INDENT = "  "
# The terminal's own colours suit its background, whether that is dark or light.
_STYLE = Style.from_dict(
    {
        "pygments.comment": "ansibrightblack noitalic",
        "pygments.keyword": "ansimagenta nobold",
        "pygments.keyword.type": "ansiyellow",
        "pygments.literal.number": "ansigreen",
        "pygments.literal.string": "ansigreen",
        "pygments.name.attribute": "ansiyellow",
        "pygments.name.builtin": "ansidefault bold",
        "pygments.name.class": "ansiyellow nobold",
        "pygments.name.function": "ansiblue bold",
        "pygments.name.variable": "ansicyan",
        "pygments.operator": "ansidefault",
    }
)


def write_highlighted(text: str) -> None:
    if has_colour(sys.stdout):
        print_formatted_text(PygmentsTokens(list(RelayLexer().get_tokens(escape_controls(text)))), style=_STYLE, end="")
    else:
        print(text)


def interact(shell: Shell) -> None:
    prompt = PromptSession[str](
        "relay> ",
        multiline=True,
        prompt_continuation="  ...> ",
        lexer=PygmentsLexer(RelayLexer) if has_colour(sys.stdout) else None,
        style=_STYLE,
        completer=RelayCompleter(shell.session),
        complete_while_typing=False,
        key_bindings=_keys(),
        history=_history(),
    )
    print(f"relay-ir {relay.__version__}. `help` lists the commands, and `exit` leaves.")
    while not shell.has_quit:
        try:
            text = prompt.prompt()
        except KeyboardInterrupt:
            continue
        except EOFError:
            return
        try:
            shell.run(split_pasted_entries(text))
        except KeyboardInterrupt:
            print("\ninterrupted", file=sys.stderr)


def _history() -> History:
    try:
        path = user_state_path("relay-ir", ensure_exists=True) / "history"
        path.touch(mode=0o600)
    except OSError:
        return InMemoryHistory()
    return FileHistory(path)


def _keys() -> KeyBindings:
    keys = KeyBindings()

    @keys.add("escape", "enter")
    def add_line(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        buffer.insert_text("\n" + _INDENT * len(Nesting().after(buffer.document.text_before_cursor).brackets))

    @keys.add("enter", filter=~is_searching)
    def enter(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.complete_state and buffer.complete_state.current_completion:
            buffer.complete_state = None
        elif is_unfinished(buffer.text):
            add_line(event)
        else:
            buffer.validate_and_handle()

    @keys.add("}")
    def close_block(event: KeyPressEvent) -> None:
        buffer = event.current_buffer
        if buffer.document.current_line_before_cursor.isspace():
            buffer.delete_before_cursor(min(len(_INDENT), buffer.document.cursor_position_col))
        buffer.insert_text("}")

    return keys
