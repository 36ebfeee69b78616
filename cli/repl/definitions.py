"""The functions and data types that a session has defined."""

from __future__ import annotations

from collections.abc import Iterable

from relay.grammar.library import prelude
from relay.ir.errors import RelayTypeError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import GlobalVar
from relay.ir.traversal import post_order
from relay.ir.types import GlobalTypeVar, Type
from relay.ir.variables import free_vars


class Definitions:
    """It never changes, so a definition that is refused leaves no trace."""

    def __init__(self, own: IRModule, library_types: IRModule, wanted: Iterable[GlobalVar] = ()) -> None:
        """`wanted` are functions of the Prelude to link even if no definition uses them."""
        self.own = own
        """What the user wrote. The Prelude is linked afresh each time, as any of its names may yet be redefined."""
        self.library_types = library_types
        linked = self.library_types.copy()
        linked.update(self.own)
        nodes = (*post_order(*own.functions.values()), *wanted)
        prelude.link(linked, sorted({node.name_hint for node in nodes if isinstance(node, GlobalVar)}))
        self.checked = infer_module(linked)

    def news_in(self, parsed: IRModule) -> IRModule:
        """The user's new definitions in a module that was parsed on top of `own`."""
        functions = {
            var: function
            for var, function in parsed.functions.items()
            if not prelude.is_from_prelude(function) and not (var in self.own and self.own[var] is function)
        }
        types = {
            header: data
            for header, data in parsed.type_definitions.items()
            if data is not self.own.type_definitions.get(header)
            and data is not prelude.load_library_for(header.name_hint).type_definitions.get(header)
        }
        return IRModule(functions, types)

    def extend_with(self, parsed: IRModule) -> Definitions:
        """These definitions and the new ones of `parsed`, checked together."""
        news = self.news_in(parsed)
        needed: list[GlobalVar | GlobalTypeVar] = [*parsed.functions, *parsed.type_definitions]
        if not news.functions and not news.type_definitions and all(name in self.checked for name in needed):
            return self
        for var, function in news.functions.items():
            for free in free_vars(function):
                message = f"@{var.name_hint} cannot use the variable %{free.name_hint}; make it a parameter"
                raise RelayTypeError(f"{message}, or write `let %f = fn (...) {{ ... }}`", function.span)
        own, library_types = self.own.copy(), self.library_types.copy()
        own.update(news)
        borrowed = {name: parsed[name] for name in parsed.type_definitions if name not in own}
        library_types.update(IRModule(None, borrowed))
        owners: dict[str, Type] = {}
        for header, data in own.type_definitions.items():
            for name in (constructor.name_hint for constructor in data.constructors):
                if (owner := owners.setdefault(name, header)) is not header:
                    raise RelayTypeError(f"{owner} and {header} cannot both have the constructor {name}")
        return Definitions(own, library_types, parsed)
