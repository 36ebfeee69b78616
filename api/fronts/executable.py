"""What `relay.build` gives, from which a `GraphModule` or a `VirtualMachine` loads functions.

It is all an executor underneath. Nothing is generated, so there is no library, C source or bytecode to save.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from typing import Any, NoReturn

from relay.fronts.graph_module import GraphModule
from relay.fronts.loaded_function import LoadedFunction
from relay.fronts.target_options import Target
from relay.ir.errors import RelayError, require
from relay.ir.module import IRModule
from relay.ir.tensor import Tensor
from relay.runtime.inputs import copy_params
from relay.runtime.targets import Device, target_name

_NO_LIBRARY = (
    "there is no library, C source or bytecode: models are interpreted, and CUDA kernels are compiled as they run. "
    "Save mod.astext() and relay.save_param_dict(params), or export with relay.to_onnx"
)


def no_library(*args: object, **kwargs: object) -> NoReturn:
    """Always an error, which says what to do instead."""
    raise RelayError(_NO_LIBRARY)


class Executable:
    """A typed module with its target and weights. `built["default"](device)` loads it."""

    def __init__(self, mod: IRModule, target: object, params: Mapping[str, Any], name: str = "default") -> None:
        kind = Target.canon_target(target).kind.name
        require(kind != "c", _NO_LIBRARY)
        self.ir_mod, self.target, self.libmod_name = mod, target_name(kind), name
        self.weights = copy_params(params)

    def load(self, name: str, device: Device | None) -> LoadedFunction:
        return LoadedFunction(self.ir_mod, name, self.weights, self.target, device)

    def __getitem__(self, name: str) -> Callable[..., GraphModule]:
        require(name == self.libmod_name, f"the model is called {self.libmod_name}, not {name}")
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

    def get_function_params(self, func_name: str) -> list[str]:
        return [param.name_hint for param in self.load(func_name, None).inputs]

    @property
    def globals(self) -> list[str]:
        return [var.name_hint for var in self.ir_mod]

    graph_json, params = property(get_graph_json), property(get_params)
    lib = module = property(get_lib)
    export_library = get_source = save = load_exec = staticmethod(no_library)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a built model has no {name!r}; {_NO_LIBRARY}")
