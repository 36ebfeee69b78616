"""Sparse operators that are defined by others."""

from relay.ir.build import call
from relay.ir.composite import composite
from relay.ir.nodes import Expr
from relay.ir.tensor import Array


@composite("dyn.sparse_to_dense", known=[3])
def dyn_sparse_to_dense(indices: Expr, values: Expr, default_value: Expr, output_shape: Array) -> Expr:
    return call("sparse_to_dense", indices, values, default_value, output_shape=output_shape)
