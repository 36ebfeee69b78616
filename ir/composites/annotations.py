"""Annotations, which all give back their input."""

from relay.ir.composite import composite
from relay.ir.nodes import Expr


@composite("annotation.bitpack_end", "annotation.bitpack_start", "annotation.compiler_begin", "annotation.compiler_end")
@composite("annotation.cast_hint", "annotation.checkpoint", "annotation.stop_fusion", "annotation.with_funcid")
@composite("debug", "device_copy", "on_device")
def identity(data: Expr, **hints: object) -> Expr:
    return data
