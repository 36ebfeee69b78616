"""Relay to ONNX.

    module -> evaluation (calls, branches, loops) -> translation (folding, idioms, rules, composites) -> graph -> writer

`rules/` says how each operator is expressed, with the helpers of `sizes` and `tensors`. An operator with no rule is
exported through its definition.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Expr
from relay.ir.support.extras import needs_extra
from relay.ir.support.files import PathLike
from relay.ir.support.memory import pause_collector

if TYPE_CHECKING:
    from onnx import ModelProto


def to_onnx(
    mod: IRModule | Expr, params: Mapping[str, Any] | None = None, path: PathLike | None = None, *, qdq: bool = False
) -> ModelProto:
    """An ONNX model that computes @main. It is also written to `path`, with weights past 2 GB in a file beside it.

    `params` gives weights by name, and the other parameters are the model's inputs. Tuples are flattened, in and out.
    What ONNX cannot say is refused with its place in the source. With `qdq`, quantized operators are written as float
    operators between DequantizeLinear and QuantizeLinear, which compilers match, but which round otherwise.
    """
    with needs_extra("onnx", "exporting to ONNX"):
        from relay.frontend.onnx_export.interface import main_graph
        from relay.frontend.onnx_export.qdq import rewrite_as_qdq
        from relay.frontend.onnx_export.writer import write_model

    module = IRModule.from_expr(mod) if isinstance(mod, Expr) else mod
    if not isinstance(module, IRModule):
        raise RelayError(f"to_onnx needs a module or an expression, not a {type(mod).__name__}")
    with pause_collector():
        module = infer_module(rewrite_as_qdq(module) if qdq else module)
        return write_model(main_graph(module, params or {}), path)
