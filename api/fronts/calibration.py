"""The tensors that enter and leave the regions of a partitioned module."""

from collections.abc import Mapping
from typing import Any

from relay.ir.errors import require
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Function, GlobalVar, Tuple
from relay.ir.traversal import post_order


def get_calibration_data(mod: IRModule, data: Mapping[str, Any]) -> dict[GlobalVar, dict[str, list[Any]]]:
    """Runs `@main` on `data`, and gives the "inputs" and "outputs" of each `Compiler` function that it calls."""
    from relay.interp.values import flatten
    from relay.runtime.executor import create_executor

    main, calls = mod["main"], dict[GlobalVar, Call]()
    for node in post_order(main):
        if isinstance(node, Call) and isinstance(node.op, GlobalVar) and "Compiler" in mod[node.op].attrs:
            var = mod.get_global_var(node.op.name_hint)
            require(calls.setdefault(var, node) is node, f"@{var.name_hint} is called more than once")
    probed = mod.copy()
    probed["main"] = Function(main.params, Tuple(Tuple([Tuple(call.args), call]) for call in calls.values()))
    seen = create_executor(mod=probed, params=data).evaluate()()
    return {
        var: {"inputs": list(flatten(inputs)), "outputs": list(flatten(outputs))}
        for var, (inputs, outputs) in zip(calls, seen)
    }
