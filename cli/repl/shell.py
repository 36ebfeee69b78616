"""Carries out entries and `:` commands, and prints what comes of them."""

import inspect
import os
import re
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import NamedTuple

from relay.cli.plugins import blame_plugins
from relay.cli.repl import files
from relay.cli.repl.entries import Entry
from relay.cli.repl.session import EntryResult, Session, TypedValue
from relay.cli.terminal import report
from relay.grammar.library import prelude
from relay.interp.display import show
from relay.interp.values import type_of
from relay.ir.declaration import REQUIRED, Declaration
from relay.ir.errors import RelayError, suggest_name
from relay.ir.module import IRModule
from relay.ir.op import operators
from relay.ir.support.progress import show_progress
from relay.ir.text.names import format_global, format_local
from relay.ir.text.values import ValuePrinter

_COMMAND = re.compile(r"\s*:(\w*)")
_BARE_COMMAND = re.compile(r"\s*:?(help|exit|quit)(?:\(\))?\s*")
"""What people type first, from other shells."""
_MOST_ECHOED = 12
_INTRODUCTION = """\
Enter an expression, `let %x = VALUE`, `def @f(...) {...}` or `type T {...}`.
Names persist, and can be redefined. An entry goes on while a bracket is open,
and a `;` at its end hides its value. Tab completes, Alt-Enter adds a line,
Ctrl-R searches the history, Ctrl-C interrupts, and exit or Ctrl-D leaves.
"""


class Shell:
    def __init__(self, *, is_interactive: bool, write: Callable[[str], None] = print) -> None:
        """`write` prints Relay text. Only an interactive shell echoes definitions."""
        self.session = Session("<repl>" if is_interactive else "<stdin>", _note)
        self.is_interactive, self.write = is_interactive, write
        self.has_failed = self.has_quit = False

    def run(self, entries: Iterable[Entry]) -> None:
        for entry in entries:
            try:
                with blame_plugins():
                    self.enter(entry)
            except RelayError as error:
                self.has_failed = True
                has_place = error.span or self.is_interactive
                report(error if has_place else RelayError(f"line {entry.line}: {error.message}"))
            sys.stdout.flush()
            if self.has_quit:
                break

    def enter(self, entry: Entry) -> None:
        if word := _BARE_COMMAND.fullmatch(entry.text):
            entry = Entry(f":{word[1].replace('exit', 'quit')}", entry.line)
        head = _COMMAND.match(entry.text)
        if head is None:
            self.announce(self.session.evaluate(entry))
            return
        name = next((name for name in COMMANDS if head[1] and name.startswith(head[1])), None)
        if name is None:
            raise RelayError(f"there is no command :{head[1]}{suggest_name(head[1], COMMANDS, ':') or '; see :help'}")
        command, argument = COMMANDS[name], Entry(" " * head.end() + entry.text[head.end() :], entry.line)
        if not command.argument.startswith("[") and bool(command.argument) != bool(argument.text.strip()):
            raise RelayError(f"usage: :{name} {command.argument}".strip())
        command.run(self, argument)

    def announce(self, outcome: EntryResult) -> None:
        if self.is_interactive:
            self.write_names(outcome.defined, outcome.bound, _MOST_ECHOED)
        if outcome.result:
            self.write(f"{show(outcome.result.value)} /* ty={type_of(*outcome.result)} */")

    def write_names(self, defined: IRModule, variables: Iterable[str], most: int | None = None) -> None:
        checked = self.session.definitions.checked
        lines = [
            *(f"type {data.header}" for data in defined.type_definitions.values()),
            *(f"{format_global(var.name_hint)}: {checked[var].checked_type}" for var in defined),
            *(_binding(name, self.session.lookup(name)) for name in variables),
        ]
        for line in lines[:most]:
            self.write(line if len(line) <= 1000 else f"{line[:500]} ... {line[-200:]}")
        if most and len(lines) > most:
            print(f"... and {len(lines) - most} more; see :list")

    def show_type(self, argument: Entry) -> None:
        self.write(str(self.session.type_of(argument)))

    def time(self, argument: Entry) -> None:
        started = time.perf_counter()
        outcome = self.session.evaluate(argument)
        elapsed = time.perf_counter() - started
        self.announce(outcome)
        print(f"// {elapsed * 1000:,.2f} ms on {self.session.machines.target}")

    def document(self, argument: Entry) -> None:
        name = argument.text.strip()
        if name in operators() and (declaration := operators()[name].declaration):
            self.write(_signature(declaration))
            print(_description(declaration))
            return
        known = list(operators())
        for module in (self.session.definitions.own, prelude.load_library_for(name.removeprefix("@"))):
            parts = {f"@{var.name_hint}": IRModule({var: module[var]}) for var in module}
            for header, data in module.type_definitions.items():
                names = [header.name_hint, *(each.name_hint for each in data.constructors)]
                parts |= dict.fromkeys(names, IRModule(None, {header: data}))
            if name in parts:
                self.write(repr(parts[name]).rstrip("\n"))
                return
            known += parts
        raise RelayError(f"no operator, function or type is called {name}{suggest_name(name, known)}")

    def load(self, argument: Entry) -> None:
        with show_progress("loading"):
            outcome = files.load(self.session, _path(argument))
        self.announce(outcome)

    def save(self, argument: Entry) -> None:
        files.save(self.session, _path(argument))

    def list_names(self, _: Entry) -> None:
        self.write_names(self.session.definitions.own, self.session.variables)

    def target(self, argument: Entry) -> None:
        if name := argument.text.strip():
            self.session.machines.choose(name)
        else:
            print(self.session.machines.target)

    def help(self, _: Entry) -> None:
        print(_INTRODUCTION)
        for name, command in COMMANDS.items():
            print(f"  {f':{name} {command.argument}':18}{command.summary}")

    def quit(self, _: Entry) -> None:
        self.has_quit = True


class Command(NamedTuple):
    run: Callable[[Shell, Entry], None]
    argument: str
    summary: str


COMMANDS = {
    "type": Command(Shell.show_type, "EXPR", "show its type, without running it"),
    "time": Command(Shell.time, "EXPR", "show how long it takes to check, compile and run"),
    "doc": Command(Shell.document, "NAME", "describe an operator, or print a function or a type"),
    "load": Command(Shell.load, "FILE", "read a program, a saved session or a file of tensors"),
    "save": Command(Shell.save, "FILE", "write the definitions and the variables' values as a program"),
    "list": Command(Shell.list_names, "", "show what is defined"),
    "target": Command(Shell.target, "[TARGET]", "show or choose where to run, such as cpu, native or cuda"),
    "help": Command(Shell.help, "", "show this"),
    "quit": Command(Shell.quit, "", "leave"),
}
"""A command may be cut short, and then means the first that starts that way."""


def _note(message: str) -> None:
    sys.stdout.flush()
    print(f"note: {message}", file=sys.stderr)


def _path(argument: Entry) -> Path:
    text = argument.text.strip()
    if "\0" in text:
        raise RelayError("a file's name cannot hold a NUL character")
    return Path(os.path.expanduser(re.sub(r"^(['\"])(.*)\1$", r"\2", text)))


def _binding(name: str, typed: TypedValue) -> str:
    return f"let {format_local(name)}: {typed.type} = {show(typed.value, most_elements=24, most_parts=100)};"


def _signature(declaration: Declaration) -> str:
    attributes = (
        f"{name}={'...' if attribute.default is REQUIRED else ValuePrinter().show(attribute.default)}"
        for name, attribute in declaration.attributes.items()
    )
    return f"{declaration.name}({', '.join([*(f'%{name}' for name in declaration.inputs), *attributes])})"


def _description(declaration: Declaration) -> str:
    kinds = [f"  {name}: {attribute.kind.description}" for name, attribute in declaration.attributes.items()]
    limit = [f"It cannot run: {declaration.cannot_run}"] if declaration.cannot_run else []
    return "\n".join([inspect.cleandoc(declaration.doc), *limit, *kinds])
