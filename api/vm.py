"""TVM's `relay.vm` and `tvm.runtime.vm`."""

from collections.abc import Mapping
from typing import Any

from relay import nd
from relay.build_module import build, optimize
from relay.fronts.executable import Executable as Executable
from relay.fronts.virtual_machine import VirtualMachine
from relay.ir.errors import require_value
from relay.ir.module import IRModule
from relay.runtime.inputs import copy_params
from relay.target import Target

__all__ = ["Executable", "VMCompiler", "VirtualMachine", "compile"]


def compile(
    mod: IRModule,
    target: Target | str | None = None,
    target_host: object = None,
    params: Mapping[str, Any] | None = None,
) -> Executable:
    """Checks types, and gives what `VirtualMachine` runs."""
    return build(mod, target, params=params)


class VMCompiler:
    """`compile` in steps: `set_params`, `lower`, `codegen`, `get_exec`."""

    def __init__(self) -> None:
        self._params: dict[str, Any] = {}
        self._executable: Executable | None = None

    def set_params(self, params: Mapping[str, Any]) -> None:
        self._params |= copy_params(params)

    def get_params(self) -> dict[str, Any]:
        return {name: nd.array(each) if hasattr(each, "shape") else each for name, each in self._params.items()}

    def optimize(
        self,
        mod: IRModule,
        target: Target | str | None = None,
        target_host: object = None,
        params: Mapping[str, Any] | None = None,
    ) -> tuple[IRModule, dict[str, Any]]:
        self.set_params(params or {})
        return optimize(mod, target, self._params)[0], self.get_params()

    def lower(self, mod: IRModule, target: Target | str | None = None, target_host: object = None) -> None:
        self._executable = compile(mod, target, params=self._params)

    def codegen(self) -> None:
        """Nothing is generated."""

    def get_exec(self) -> Executable:
        return require_value(self._executable, "there is no executable yet: call lower first")
