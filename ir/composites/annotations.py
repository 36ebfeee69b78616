"""Annotations, which all give back their input."""

from relay.ir.composite import composite
from relay.ir.nodes import Expr


@composite("annotation.bitpack_end")
@composite("annotation.bitpack_start")
@composite("annotation.cast_hint")
@composite("annotation.checkpoint")
@composite("annotation.compiler_begin")
@composite("annotation.compiler_end")
@composite("annotation.stop_fusion")
@composite("annotation.with_funcid")
@composite("debug")
@composite("device_copy")
@composite("on_device")
def identity(data: Expr, **hints: object) -> Expr:
    return data
