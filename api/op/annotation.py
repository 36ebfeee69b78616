"""Builders of annotations, which do not change a value."""

from collections.abc import Sequence
from typing import Any

from relay.fronts.devices import to_virtual_device
from relay.ir.builders import make
from relay.ir.errors import RelayError
from relay.ir.nodes import Expr, Function, Var
from relay.ir.traversal import rewrite
from relay.op.signatures import builder, publish

checkpoint = builder("annotation.checkpoint")
compiler_begin = builder("annotation.compiler_begin")
compiler_end = builder("annotation.compiler_end")
stop_fusion = builder("annotation.stop_fusion")


def on_device(body: Expr, device: Any, constrain_result: bool = False, constrain_body: bool = True) -> Expr:
    """Records that `body` is meant to be computed on `device`."""
    place = to_virtual_device(device) if constrain_result or constrain_body else None
    return make(
        "on_device", body, virtual_device=place, constrain_result=constrain_result, constrain_body=constrain_body
    )


def function_on_device(function: Function, param_devices: Sequence[Any], result_device: Any) -> Function:
    """Records the devices of a function's parameters and of its result."""
    if len(param_devices) != len(function.params):
        raise RelayError(f"{len(param_devices)} devices are given for {len(function.params)} parameters")
    placed: dict[Expr, Expr] = {
        param: Var(param.name_hint, param.type_annotation, param.span, to_virtual_device(device))
        for param, device in zip(function.params, param_devices)
    }
    on_result_device = function.with_attr("virtual_device", to_virtual_device(result_device))
    result = rewrite(on_result_device, placed.get)
    assert isinstance(result, Function)
    return result


__all__ = publish(globals())
