"""A gradient that waited for sizes, which is worked out once they are known."""

from typing import Any

from relay.ir.attrs import Ints
from relay.ir.build import call, tuple_of
from relay.ir.builders import require_declaration
from relay.ir.composites.shapes import fields_of
from relay.ir.errors import format_count, require
from relay.ir.gradient.backward import BackwardSweep, densify_gradient, setting_positions
from relay.ir.gradient.like import map_tensors
from relay.ir.nodes import Constant, Expr, Tuple
from relay.ir.op import Op
from relay.ir.types import types_may_equal


def _as_constant(value: Any) -> Expr:
    return tuple_of(map(_as_constant, value)) if isinstance(value, tuple) else Constant(value)


def expand_vjp(grad: Expr, inputs: Expr, settings: tuple[Any, ...], of: str, attributes: Any, wrt: Ints) -> Expr:
    require(inputs.checked_type.is_static, f"the sizes of {inputs.checked_type} must be known")
    # The copies tell apart two inputs that are one node.
    args = [map_tensors(arg, lambda tensor: call("copy", tensor)) for arg in fields_of(inputs)]
    declaration, positions = require_declaration(Op.get(of)), setting_positions(of)
    require(len(args) == len(declaration.inputs), f"{of} {declaration.miscount(len(args))}")
    require(len(settings) == len(positions), f"{of} has {format_count(len(positions), 'setting')}, not {len(settings)}")
    for position, value in zip(positions, settings):
        args[position] = _as_constant(value)
    sources, boundary = {leaf for position in wrt for leaf in _leaves(args[position])}, set(_leaves(tuple_of(args)))
    result = call(of, *args, **dict(attributes))
    fits = types_may_equal(grad.checked_type, result.checked_type, but_for_dtypes=True)
    require(fits, f"grad must be {result.checked_type}")
    sweep = BackwardSweep([result], sources, boundary, may_wait=False)
    sweep.add(result, grad)
    found = sweep.run()
    return tuple_of(
        map_tensors(args[position], lambda leaf: densify_gradient(found.get(leaf), leaf)) for position in wrt
    )


def _leaves(value: Expr) -> list[Expr]:
    return [leaf for field in value.children for leaf in _leaves(field)] if isinstance(value, Tuple) else [value]
