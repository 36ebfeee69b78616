"""Passes. Each takes a module, checks its types, and returns a new one. They are those of the table `PASSES`."""

from collections.abc import Callable

from relay.ir.gradient import gradient as gradient
from relay.ir.inference.local import InferTypeLocal as InferTypeLocal
from relay.ir.passes.layout.requests import LayoutConfig as LayoutConfig
from relay.ir.passes.pipeline.decorators import function_pass as function_pass
from relay.ir.passes.pipeline.decorators import module_pass as module_pass
from relay.ir.passes.pipeline.manager import FunctionPass as FunctionPass
from relay.ir.passes.pipeline.manager import ModulePass as ModulePass
from relay.ir.passes.pipeline.manager import Pass as Pass
from relay.ir.passes.pipeline.manager import PassContext as PassContext
from relay.ir.passes.pipeline.manager import PassInfo as PassInfo
from relay.ir.passes.pipeline.sequential import Sequential as Sequential
from relay.ir.passes.precision.fake_quantization.affine_type import TensorAffineType as TensorAffineType
from relay.ir.passes.table import PASSES as PASSES
from relay.ir.passes.table import create_pass as create_pass
from relay.ir.passes.table import register_pass as register_pass
from relay.left_out import missing_name


def __getattr__(name: str) -> Callable[..., Pass]:
    if name.startswith("_") or not PASSES.is_built_in(name):
        raise missing_name(__name__, name)
    return PASSES[name]


def __dir__() -> list[str]:
    # A dot, as in "qnn.Legalize", marks a pass of another namespace.
    return sorted({*globals(), *(name for name in PASSES if PASSES.is_built_in(name) and "." not in name)})
