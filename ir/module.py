"""Modules: tables of global functions and data types."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, overload

from relay.ir import hooks
from relay.ir.errors import RelayError, suggest_name
from relay.ir.nodes import Constructor, Expr, Function, GlobalVar, Program
from relay.ir.types import GlobalTypeVar, TypeVar
from relay.ir.variables import as_function


class TypeData:
    """The definition of a data type. One without constructors is `extern`."""

    def __init__(self, header: GlobalTypeVar, type_vars: Iterable[TypeVar], constructors: Iterable[Constructor]):
        self.header = header
        self.type_vars = tuple(type_vars)
        self.constructors = tuple(constructors)

    def __repr__(self) -> str:
        return repr(IRModule(type_definitions={self.header: self}))


class IRModule(Program):
    """A mutable table of functions and data types. Globals refer to its entries by name."""

    def __init__(
        self,
        functions: Mapping[Any, Function] | None = None,
        type_definitions: Mapping[Any, TypeData] | None = None,
    ) -> None:
        self.functions: dict[GlobalVar, Function] = {}
        self.type_definitions: dict[GlobalTypeVar, TypeData] = {}
        self._globals: dict[str, GlobalVar] = {}
        self.supply: Callable[[IRModule, str], None] | None = None
        """Is given the chance to define a name that is looked up and missing. `Prelude(mod)` sets it."""
        self.checked: object = None
        """What inference returned last, by which it knows a module that has not changed since."""
        self.update(functions or {})
        self.update(type_definitions or {})

    @classmethod
    def from_expr(
        cls,
        expr: Expr,
        functions: Mapping[Any, Function] | None = None,
        type_defs: Mapping[Any, TypeData] | None = None,
    ) -> IRModule:
        """A module whose `@main` is `expr`. Free variables become its last parameters."""
        module = cls(functions, type_defs)
        module["main"] = as_function(expr)
        return module

    def copy(self) -> IRModule:
        module = IRModule(self.functions, self.type_definitions)
        module.supply, module.checked = self.supply, self.checked
        return module

    __copy__ = clone = copy

    def update(self, other: IRModule | Mapping[Any, Function | TypeData]) -> None:
        tables = (other.functions, other.type_definitions) if isinstance(other, IRModule) else (other,)
        for table in tables:
            for name, definition in table.items():
                self[name] = definition

    def update_func(self, var: GlobalVar, func: Function) -> None:
        self[var] = func

    def __setitem__(self, name: str | GlobalVar | GlobalTypeVar, definition: Expr | TypeData) -> None:
        if isinstance(definition, TypeData):
            self.type_definitions[GlobalTypeVar(_text(name))] = definition
        elif isinstance(definition, Expr):
            var = self._globals.setdefault(_text(name), name if isinstance(name, GlobalVar) else GlobalVar(_text(name)))
            self.functions[var] = definition if isinstance(definition, Function) else as_function(definition)
        else:
            raise RelayError(f"a module holds functions and data types, not a {type(definition).__name__}")

    @overload
    def __getitem__(self, name: str | GlobalVar) -> Function: ...
    @overload
    def __getitem__(self, name: GlobalTypeVar) -> TypeData: ...
    def __getitem__(self, name: str | GlobalVar | GlobalTypeVar) -> Function | TypeData:
        if isinstance(name, GlobalTypeVar):
            return self.type_definitions[self.get_global_type_var(name.name_hint)]
        return self.functions[self.get_global_var(_text(name))]

    def __delitem__(self, name: str | GlobalVar) -> None:
        del self.functions[self.get_global_var(_text(name))], self._globals[_text(name)]

    def __contains__(self, name: str | GlobalVar | GlobalTypeVar) -> bool:
        return name in self.type_definitions if isinstance(name, GlobalTypeVar) else _text(name) in self._globals

    def __iter__(self) -> Iterator[GlobalVar]:
        return iter(self.functions)

    def get_global_var(self, name: str) -> GlobalVar:
        if self.supply and name not in self._globals:
            self.supply(self, name)
        if name not in self._globals:
            raise RelayError(f"no function is called @{name}{suggest_name(name, self._globals, '@')}")
        return self._globals[name]

    def get_global_vars(self) -> list[GlobalVar]:
        return list(self.functions)

    @property
    def global_var_map_(self) -> dict[str, GlobalVar]:
        return dict(self._globals)

    @property
    def global_type_var_map_(self) -> dict[str, GlobalTypeVar]:
        return {header.name_hint: header for header in self.type_definitions}

    def get_global_type_var(self, name: str) -> GlobalTypeVar:
        if self.supply and GlobalTypeVar(name) not in self.type_definitions:
            self.supply(self, name)
        if GlobalTypeVar(name) not in self.type_definitions:
            known = (header.name_hint for header in self.type_definitions)
            raise RelayError(f"no type is called {name}{suggest_name(name, known)}")
        return GlobalTypeVar(name)

    def get_global_type_vars(self) -> list[GlobalTypeVar]:
        return list(self.type_definitions)

    def get_type(self, name: str) -> tuple[Any, ...]:
        """A data type's name, followed by its constructors."""
        header = self.get_global_type_var(name)
        return (header, *self[header].constructors)

    def get_constructor(self, tag: int) -> Constructor:
        for data in self.type_definitions.values():
            for constructor in data.constructors:
                if constructor.tag == tag:
                    return constructor
        raise RelayError(f"no constructor has the tag {tag}")

    def functions_items(self) -> list[tuple[GlobalVar, Function]]:
        """The functions, in order of name."""
        return sorted(self.functions.items(), key=lambda item: item[0].name_hint)

    def import_from_std(self, file_to_import: str) -> None:
        """Adds the definitions of "prelude.rly", "nat.rly" or "core.rly"."""
        hooks.import_from_std(self, file_to_import)

    def show(self) -> None:
        print(self, end="")


def _text(name: str | GlobalVar | GlobalTypeVar) -> str:
    return name if isinstance(name, str) else name.name_hint
