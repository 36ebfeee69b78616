"""TVM's table of global functions. One called `relay.ext.NAME` is the C generator of the compiler NAME."""

import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from relay.interp.compilers import register_c_generator
from relay.ir.errors import RelayError, require


class CSourceModule(NamedTuple):
    source: str

    def get_source(self, fmt: str = "") -> str:
        return self.source


def CSourceModuleCreate(
    code: str, fmt: str, func_names: Sequence[str] = (), const_vars: Sequence[str] = ()
) -> CSourceModule:
    require(fmt == "c", f'a generator\'s source must have the format "c", not {fmt!r}')
    return CSourceModule(code)


_functions: dict[str, Callable[..., Any]] = {"runtime.CSourceModuleCreate": CSourceModuleCreate}


def register_func(func_name: Any, f: Callable[..., Any] | None = None, override: bool = False) -> Any:
    """Without `f`, it is a decorator."""
    if callable(func_name):
        return register_func(func_name.__name__, func_name)
    if f is None:
        return lambda f: register_func(func_name, f, override)
    require(override or func_name not in _functions, f"{func_name} is already registered; give override=True")
    _functions[func_name] = f
    if func_name.startswith("relay.ext."):
        register_c_generator(func_name.removeprefix("relay.ext."), lambda region: _read_source(f(region)))
    return f


def _read_source(module: object) -> str:
    if not isinstance(module, CSourceModule):
        raise RelayError(f"its generator must call CSourceModuleCreate, and gives {module!r:.40}")
    return module.source


def get_global_func(name: str, allow_missing: bool = False) -> Callable[..., Any] | None:
    if name not in _functions and not allow_missing:
        raise ValueError(f"Cannot find global function {name}: there is no C++, only what register_func was given")
    return _functions.get(name)


def init_api(namespace: str, target_module_name: str | None = None) -> None:
    """Gives a module the functions whose names start with `namespace`."""
    for name, function in _functions.items():
        if name.rpartition(".")[0] == namespace.removeprefix("tvm."):
            setattr(sys.modules[target_module_name or namespace], name.rpartition(".")[2], function)
