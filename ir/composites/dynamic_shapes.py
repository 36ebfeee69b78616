"""Each dynamic shape operator is its static form, once the values that stand for attributes are known."""

from typing import Any

from relay.ir.attrs import Ints
from relay.ir.build import call, tensor_type
from relay.ir.builders import require_declaration
from relay.ir.composite import composite
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.op import Op
from relay.ir.tensor import Array

_PLAIN = "expand_dims full nn.pad one_hot ones sparse_to_dense squeeze strided_slice tile topk zeros"
"""The operators for which there is no more to it than that."""


@composite("dyn.reshape", known=[1])
def reshape(data: Expr, sizes: Array, *, newshape: Ints | None, allowzero: bool) -> Expr:
    result = call("reshape", data, newshape=sizes, allowzero=allowzero)
    ty = tensor_type(result)
    require(ty.rank == len(sizes), f"sizes {sizes.tolist()} gives {ty}, but the result must have rank {len(sizes)}")
    return result


@composite("dyn.broadcast_to", known=[1])
def broadcast_to(data: Expr, sizes: Array, *, shape: Ints | None, dtype: str) -> Expr:
    return call("broadcast_to", data, shape=sizes)


def _define_as_static(name: str) -> None:
    declaration = require_declaration(Op.get(name))
    assert declaration.twin
    static, moved = declaration.twin.static, declaration.twin.moved
    kept = require_declaration(Op.get(static)).inputs
    known = [position for position, key in enumerate(declaration.inputs) if key not in kept]

    @composite(name, known=known)
    def define(*inputs: Any, **attrs: Any) -> Expr:
        values = {key: inputs[position] for key, position in zip(moved, known)}
        return call(static, *(each for each in inputs if isinstance(each, Expr)), **attrs | values)


for _name in _PLAIN.split():
    _define_as_static(f"dyn.{_name}")
