"""The files that `IRModule.import_from_std` adds to a module."""

from collections.abc import Callable
from pathlib import Path

from relay.grammar import prelude
from relay.grammar.parser import parse
from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule


def _text(name: str) -> str:
    return Path(__file__).with_name(name).read_text(encoding="utf-8")


_FILES: dict[str, Callable[[], IRModule]] = {
    "core.rly": lambda: parse("extern type Storage", "core.relay"),
    "nat.rly": lambda: parse(_text("nat.relay"), "nat.relay"),
    "prelude.rly": prelude.library,
}


def import_from_std(module: IRModule, name: str) -> None:
    if name not in _FILES:
        raise RelayError(f"the standard library has no file {name}; it has {', '.join(_FILES)}")
    _add_missing(module, _FILES[name]())


def _add_missing(module: IRModule, library: IRModule) -> None:
    typed = infer_module(library)
    module.update({var: function for var, function in typed.functions.items() if var not in module})
    module.update({name: data for name, data in typed.type_definitions.items() if name not in module})
