"""Importing this makes `import tvm` give Relay's objects under TVM's module paths."""

import os
import sys
from collections.abc import Sequence
from importlib import import_module
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec, PathFinder
from importlib.util import spec_from_file_location
from pathlib import Path
from pkgutil import resolve_name
from types import ModuleType
from typing import Any

from relay.as_tvm.habits import allow_habits
from relay.as_tvm.paths import ALIASES, FRONTS
from relay.left_out import find_advice, missing_name

_TVM_VERSION = "0.19.0"
_FORKED = ("tvm.relay.backend.contrib", "tvm.relay.op.contrib")
"""Where a fork of TVM keeps its accelerators. What is missing there is looked for in `RELAY_TVM_FORK`."""


class _Front(ModuleType):
    """A module of `FRONTS`. Each name is loaded when it is first used."""

    def __getattr__(self, name: str) -> Any:
        names, path = _gather_names(self.__name__), f"{self.__name__}.{name}"
        if name in names:
            try:
                return resolve_name(names[name])
            except AttributeError as error:  # An import would hide it, and report the name as left out.
                raise ImportError(f"cannot load {path}: {error}") from error
        if path in ALIASES or path in FRONTS or path == "tvm.relay":
            return import_module(path)
        if name == "__all__":
            return list(names)
        if path == "tvm.__version__":
            return _TVM_VERSION
        raise missing_name(self.__name__, name)

    def __dir__(self) -> list[str]:
        return sorted(
            {*_gather_names(self.__name__), *(path.rpartition(".")[2] for path in _list_submodules(self.__name__))}
        )


def _gather_names(path: str) -> dict[str, str]:
    entries = (entry.split("=") for entry in FRONTS[path].split())
    return {each[0]: each[-1] if ":" in each[-1] else f"relay:{each[-1]}" for each in entries}


def _list_submodules(path: str) -> list[str]:
    return [each for each in (*ALIASES, *FRONTS) if each.rpartition(".")[0] == path]


def _load_module(path: str) -> ModuleType:
    if path in FRONTS:
        front = _Front(path)
        front.__spec__, front.__path__ = ModuleSpec(path, None, origin=__name__, is_package=True), []
        return front
    return import_module(ALIASES.get(path) or path.removeprefix("tvm."))


class _Importer(MetaPathFinder, Loader):
    def find_spec(self, fullname: str, path: Sequence[str] | None = None, target: object = None) -> ModuleSpec | None:
        if fullname.partition(".")[0] != "tvm":
            return None
        if fullname == "tvm.driver.tvmc.__main__":
            return spec_from_file_location(fullname, Path(__file__).parents[1] / "cli" / "tvmc.py")
        if not (fullname in ALIASES or fullname in FRONTS or _is_ours(fullname)):
            folder = Path(fork := os.environ.get("RELAY_TVM_FORK", ""), *fullname.split(".")[:-1])
            if fork and fullname.startswith(_FORKED) and (spec := PathFinder.find_spec(fullname, [str(folder)])):
                return spec
            # Passing it on could find an installed TVM, or a second copy of a module of ours.
            parent, _, last = fullname.rpartition(".")
            instead = find_advice(parent, last) or find_advice(parent.removeprefix("tvm."), last)
            if instead:  # It has no `name`, since `from tvm import NAME` would then put its own message in its place.
                raise ModuleNotFoundError(f"No module named {fullname!r}, which is left out on purpose: {instead}")
            raise ModuleNotFoundError(f"No module named {fullname!r} under relay.as_tvm", name=fullname)
        return ModuleSpec(fullname, self, origin=__name__, is_package=True)

    def exec_module(self, module: ModuleType) -> None:
        path = module.__name__
        found = sys.modules[path] = _load_module(path)
        vars(found).setdefault("__path__", [])  # Any of TVM's modules may be a package.
        # `from MODULE import NAME` would look for a submodule under the name that the module has here.
        for inner in () if isinstance(found, _Front) else _list_submodules(path):
            setattr(found, inner.rpartition(".")[2], sys.modules.setdefault(inner, _load_module(inner)))


def _is_ours(path: str) -> bool:
    if path.split(".")[1:2] != ["relay"]:
        return False
    try:
        return bool(import_module(path.removeprefix("tvm.")))
    except ModuleNotFoundError as error:
        if not f"{path}.".startswith(f"tvm.{error.name}."):
            raise
        return False


def _install() -> None:
    if (present := sys.modules.get("tvm")) is None:
        sys.meta_path.insert(0, _Importer())
        allow_habits()
    elif getattr(present.__spec__, "origin", None) != __name__:
        raise ImportError("TVM is already imported, and its objects do not mix with Relay's: import relay.as_tvm first")


_install()
