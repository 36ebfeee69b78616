"""Annotations: marks for TVM's compiler. Each takes a value of any type, and gives it back."""

from relay.ir.attrs import DType
from relay.ir.op import operator
from relay.ir.types import Type


@operator("annotation.bitpack_start", doc="The input. It marks the start of a region whose bits are to be packed.")
@operator("annotation.bitpack_end", doc="The input. It marks the end of a region whose bits are to be packed.")
@operator("annotation.checkpoint", doc="The input. It marks a value that a gradient may recompute instead of keeping.")
@operator("annotation.stop_fusion", doc="The input. It asks that what computes it is not fused with what uses it.")
@operator("annotation.with_funcid", doc="The input. TVM's partial evaluator marks functions with it.")
def _mark(data: Type) -> Type:
    return data


@operator("annotation.compiler_begin", doc="The input. It marks an input of a region for the external `compiler`.")
@operator("annotation.compiler_end", doc="The input. It marks a result of a region for the external `compiler`.")
def _compiler_boundary(data: Type, *, compiler: str) -> Type:
    return data


@operator("annotation.cast_hint")
def cast_hint(data: Type, *, dtype: DType) -> Type:
    """The input, in its own dtype. It tells a quantizer that the values will fit in `dtype`."""
    return data


@operator("on_device")
def on_device(
    body: Type, *, virtual_device: object = None, constrain_result: bool = False, constrain_body: bool = True
) -> Type:
    """The input. It says where TVM should compute it; here the executor's target alone decides that."""
    return body


@operator("device_copy")
def device_copy(data: Type, *, src_virtual_device: object = None, dst_virtual_device: object = None) -> Type:
    """The input. It says where TVM should move it; here the executor's target alone decides that."""
    return data


@operator("debug")
def debug(program: Type, *, debug_func: object = None) -> Type:
    """The input. `debug_func` names a hook in TVM's process, and is never called."""
    return program
