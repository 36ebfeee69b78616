"""TVM's `relay.build_module`, as a front of the executor."""

from collections.abc import Iterable, Mapping
from typing import Any

from relay.fronts.executable import Executable
from relay.fronts.target_options import Executor, Runtime, WorkspaceMemoryPools
from relay.ir.errors import require
from relay.ir.module import IRModule
from relay.ir.nodes import Expr, Function
from relay.ir.passes.pipeline.inspection import InferType
from relay.ir.passes.pipeline.manager import PassContext
from relay.ir.passes.pipeline.sequential import make_standard_pipeline
from relay.ir.rewrites.binding import bind_params_by_name
from relay.runtime.executor import create_executor
from relay.target import Target

__all__ = ["bind_params_by_name", "build", "build_config", "create_executor", "optimize"]


def build(
    ir_mod: IRModule | Function,
    target: Target | str | None = None,
    target_host: object = None,
    executor: Executor | None = None,
    runtime: Runtime | None = None,
    workspace_memory_pools: WorkspaceMemoryPools | None = None,
    constant_memory_pools: object = None,
    params: Mapping[str, Any] | None = None,
    mod_name: str = "default",
) -> Executable:
    """Checks types, and gives what `GraphModule` runs. For the target `c` and the AOT executor, it generates C."""
    module, chosen = InferType()(_copy_as_module(ir_mod)), Target.canon_target(target or Target.current() or "cpu")
    if chosen.kind.name != "c" or executor is None or str(executor) != "aot":
        return Executable(module, chosen, params or {}, mod_name)
    from relay.micro import AotModule

    pools = workspace_memory_pools, constant_memory_pools
    return AotModule(module, chosen, params or {}, mod_name, executor, runtime, *pools)


def optimize(
    mod: IRModule | Function, target: Target | str | None = None, params: Mapping[str, Any] | None = None
) -> tuple[IRModule, dict[str, Any]]:
    """`mod` after the passes that TVM runs for any target. `params` become constants, so none are left to give back."""
    module = _copy_as_module(mod)
    if params:
        module["main"] = bind_params_by_name(module["main"], params)
    return make_standard_pipeline()(module), {}


def build_config(
    opt_level: int = 2, required_pass: Iterable[str] | None = None, disabled_pass: Iterable[str] | None = None
) -> PassContext:
    """An older name for `PassContext`."""
    return PassContext(opt_level, required_pass, disabled_pass)


def _copy_as_module(program: IRModule | Function) -> IRModule:
    require(isinstance(program, IRModule | Expr), f"a module is needed, not a {type(program).__name__}")
    return program.copy() if isinstance(program, IRModule) else IRModule.from_expr(program)
