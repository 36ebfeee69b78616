"""TVM's `relay.vm` and `tvm.runtime.vm`."""

from collections.abc import Mapping
from typing import Any

from relay.build_module import build
from relay.ir.module import IRModule
from relay.runtime.built import Built as Executable
from relay.runtime.built import VirtualMachine
from relay.target import Target

__all__ = ["Executable", "VirtualMachine", "compile"]


def compile(
    mod: IRModule,
    target: Target | str | None = None,
    target_host: object = None,
    params: Mapping[str, Any] | None = None,
) -> Executable:
    """Checks types, and gives what `VirtualMachine` runs."""
    return build(mod, target, params=params)
