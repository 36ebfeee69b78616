"""What `relay.build` gives, from which a `GraphModule` or a `VirtualMachine` loads functions.

It is all an executor underneath. Only `export_library` compiles the whole program.
"""

from __future__ import annotations

import os
import platform
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn

from relay.fronts.graph_module import GraphModule
from relay.fronts.loaded_function import LoadedFunction
from relay.fronts.target_options import Target
from relay.interp.backend import Backend
from relay.ir.errors import RelayError, require
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.support.files import PathLike
from relay.ir.tensor import Tensor
from relay.runtime.inputs import copy_params
from relay.runtime.targets import Device, resolve_target

_NO_LIBRARY = (
    "there is no LLVM module or bytecode. export_library writes a shared library, `relay compile` writes C, and "
    "mod.astext() with relay.save_param_dict(params) saves the program"
)


def _refuse_library(*args: object, **kwargs: object) -> NoReturn:
    """Always an error, which says what to do instead."""
    raise RelayError(_NO_LIBRARY)


class Executable:
    """A typed module with its target and weights. `built["default"](device)` loads it."""

    def __init__(self, mod: IRModule, target: object, params: Mapping[str, Any], name: str = "default") -> None:
        target = Target.canon_target(target)
        self.ir_mod, self.libmod_name = mod, name
        self.target: str | Backend = resolve_target(target.kind.name)
        self._triple = target.attrs.get("mtriple", "")
        self.weights = copy_params(params)

    def load(self, name: str, device: Device | None) -> LoadedFunction:
        return LoadedFunction(self.ir_mod, name, self.weights, self.target, device)

    def __getitem__(self, name: str) -> Callable[..., GraphModule]:
        is_known = name == self.libmod_name or (name == "default" and isinstance(self.target, Backend))
        require(is_known, f"the model is called {self.libmod_name}, not {name}")
        return lambda device=None: GraphModule(self.load("main", device))

    def __iter__(self) -> Iterator[Any]:
        """The older `graph, lib, params = relay.build(...)`."""
        return iter((self.get_graph_json(), self.get_lib(), self.get_params()))

    def get_graph_json(self) -> IRModule:
        """The module itself, for `graph_executor.create`. There is no JSON."""
        return self.ir_mod

    def get_lib(self) -> Executable:
        return self

    def get_params(self) -> dict[str, Tensor]:
        """The weights that are left for the caller to set: none."""
        return {}

    def get_source(self, fmt: str = "c") -> str:
        _refuse_library()

    def get_function_params(self, func_name: str) -> list[str]:
        return [param.name_hint for param in self.load(func_name, None).inputs]

    def export_library(
        self,
        file_name: PathLike,
        fcompile: None = None,
        *,
        cc: str | None = None,
        options: Sequence[str] | None = None,
        workspace_dir: object = None,
    ) -> None:
        """Writes a shared library for `relay.runtime.load_module`. `cc` and its `options` may be a cross-compiler's."""
        from relay.c.source import choose_name
        from relay.c.tools import find_compiler
        from relay.runtime.libraries import write_library

        require(self.target in ("cpu", "native", "c"), f"a library runs on a CPU, and this was built for {self.target}")
        require(fcompile is None, "export_library takes no fcompile; name the compiler with cc=")
        require(Path(file_name).suffix.lower() != ".tar", "export_library writes a shared library; name it NAME.so")
        processor = self._triple.partition("-")[0].replace("arm64", "aarch64")
        is_here = cc or os.environ.get("CC") or processor in ("", platform.machine())
        require(is_here, f"the target is {self._triple}; name a compiler for it with cc=")
        write_library(
            file_name, self.ir_mod, self.weights, find_compiler(cc, options or ()), choose_name(self.libmod_name)
        )

    @property
    def globals(self) -> list[str]:
        return [var.name_hint for var in self.ir_mod]

    graph_json, params = property(get_graph_json), property(get_params)
    lib = module = property(get_lib)
    save = load_exec = staticmethod(_refuse_library)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a built model has no {name!r}; {_NO_LIBRARY}")


def load_module(path: PathLike, fmt: str = "") -> Executable:
    """A library that `export_library` or `relay compile` wrote. It is code, so load only one that you trust."""
    from relay.runtime.libraries import Library

    loaded = Executable(infer_module((library := Library(path)).module), "llvm", {})
    loaded.target, loaded.libmod_name = library, library.name
    return loaded
