"""TVM's `tvm.contrib.graph_executor`."""

from relay.fronts.executable import Executable
from relay.fronts.graph_module import GraphModule
from relay.ir.errors import require
from relay.runtime.targets import Device

__all__ = ["GraphModule", "create"]


def create(graph_json_str: object, libmod: Executable, device: Device | None = None) -> GraphModule:
    """Loads the `graph, lib` that `relay.build` gave."""
    require(isinstance(libmod, Executable), "libmod must be what relay.build gave")
    return libmod[libmod.libmod_name](device)
