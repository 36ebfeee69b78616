"""Removes the globals that no entry needs."""

from collections.abc import Iterable

from relay.ir.analysis.callees import sort_callees_first
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.passes.table import register_pass


@register_pass(opt_level=1)
def RemoveUnusedFunctions(module: IRModule, entry_functions: Iterable[str] | None = None) -> IRModule:
    """Keeps only what `entry_functions`, by default `@main`, may call. It does not write types in."""
    entries = [entry_functions] if isinstance(entry_functions, str) else entry_functions
    used = set(sort_callees_first(module, ["main"] if entries is None else entries))
    for var in module.get_global_vars():
        if var.name_hint not in used:
            del module[var]
    infer_module(module)
    return module
