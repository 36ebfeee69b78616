"""Helpers for tests of Relay programs, with the signatures of `tvm.relay.testing`."""

from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np

from relay import nd
from relay.ir import dtypes
from relay.ir.gradient import gradient
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Expr, Function
from relay.ir.op import op_name
from relay.ir.tensor import Tensor
from relay.ir.traversal import post_order
from relay.left_out import advise
from relay.prelude import Prelude
from relay.runtime.targets import Device, cpu
from relay.testing import mlp, mobilenet, resnet, temp_op_attr, vgg
from relay.testing.gradient_check import check_grad
from relay.testing.nat import count, make_nat_expr, make_nat_value
from relay.testing.networks import create_workload

__all__ = [
    "Prelude",
    "assert_allclose",
    "check_grad",
    "count",
    "count_ops",
    "create_workload",
    "enabled_targets",
    "gradient",
    "make_nat_expr",
    "make_nat_value",
    "mlp",
    "mobilenet",
    "rand",
    "resnet",
    "run_infer_type",
    "run_opt_pass",
    "temp_op_attr",
    "vgg",
]


def run_opt_pass(expr: Expr, opt_pass: Callable[[IRModule], IRModule], import_prelude: bool = False) -> Any:
    """`expr`, after its types are inferred and `opt_pass` has run on a module that holds it."""
    mod = IRModule.from_expr(expr)
    if import_prelude:
        Prelude(mod)
    main = opt_pass(infer_module(mod))["main"]
    return main if isinstance(expr, Function) else main.body


def run_infer_type(expr: Expr) -> Any:
    """A copy of `expr` in which every node has its `checked_type`."""
    return run_opt_pass(expr, lambda mod: mod)


def rand(dtype: str, *shape: int) -> Tensor:
    """A tensor drawn evenly from [0, 1) by NumPy's global generator."""
    return nd.array(np.random.random(shape).astype(dtypes.to_numpy(dtypes.canonical(dtype))))


def assert_allclose(actual: Any, desired: Any, rtol: float = 1e-7, atol: float = 1e-7) -> None:
    """NumPy's, except that the shapes must be equal."""
    np.testing.assert_equal(np.shape(actual), np.shape(desired), "the shapes differ")
    np.testing.assert_allclose(np.asarray(actual), np.asarray(desired), rtol, atol)


def enabled_targets() -> list[tuple[str, Device]]:
    """The targets that every machine has, each with its device."""
    return [("llvm", cpu())]


def count_ops(expr: Expr) -> Counter[str]:
    """How many calls of each operator `expr` has."""
    return Counter(filter(None, map(op_name, post_order(expr))))


advise(globals())
