"""The one kind of table in which operators, their meanings and passes are registered by name."""

from collections.abc import Callable, Iterator, Mapping
from importlib import import_module
from pkgutil import iter_modules
from typing import Any, Generic, TypeVar

from relay.ir.errors import RelayError

Entry = TypeVar("Entry")
Decorated = TypeVar("Decorated", bound=Callable[..., Any])


def _import_submodules(package: str, depth: int) -> None:
    for module in iter_modules(import_module(package).__path__):
        import_module(f"{package}.{module.name}")
        if module.ispkg and depth > 1:
            _import_submodules(f"{package}.{module.name}", depth - 1)


class Registry(Mapping[str, Entry], Generic[Entry]):
    """Its built-in entries are those that the modules of `package` add, and are loaded when it is first used.

    The package's `__init__.py` calls `load_built_ins`, so whoever imports one of its modules loads them all.
    """

    def __init__(self, noun: str, package: str) -> None:
        self.noun, self.package = noun, package
        self.replacements = 0
        """How often an entry has been replaced, for whatever remembers results that depend on the entries."""
        self.on_replacement: list[Callable[[], None]] = []
        """What empties the caches of such results that cannot look at that number."""
        self._entries: dict[str, Entry] = {}
        self._built_in: frozenset[str] | None = None

    def load_built_ins(self, depth: int = 1) -> None:
        _import_submodules(self.package, depth)
        self._built_in = frozenset(self._entries)

    @property
    def entries(self) -> dict[str, Entry]:
        if self._built_in is None:
            import_module(self.package)
        return self._entries

    def is_built_in(self, name: str) -> bool:
        return name in self.entries and (self._built_in is None or name in self._built_in)

    def add(self, name: str, entry: Entry) -> None:
        """A user may replace an entry of their own, as when a notebook's cell runs again, but no built-in one."""
        if self.is_built_in(name):
            raise RelayError(f"there is already {self.noun} {name}")
        if name in self._entries:
            self.replacements += 1
            for forget in self.on_replacement:
                forget()
        self._entries[name] = entry

    def register(self, *names: str) -> Callable[[Decorated], Decorated]:
        """A decorator that adds a function under each of `names`."""

        def register(function: Any) -> Any:
            for name in names:
                self.add(name, function)
            return function

        return register

    def discard(self, name: str) -> None:
        self._entries.pop(name, None)

    def __getitem__(self, name: str) -> Entry:
        return self.entries[name]

    def __contains__(self, name: object) -> bool:
        return name in self.entries

    def __iter__(self) -> Iterator[str]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)
