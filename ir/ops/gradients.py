"""Gradients that wait for sizes."""

from relay.ir.attrs import Ints
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.types import TupleType, Type


@operator("vjp")
def vjp(grad: Type, inputs: Type, settings: Type, *, of: str, attributes: object, wrt: Ints) -> Type:
    """The gradients of the `inputs` at the positions `wrt`, for a call of the operator `of` whose result has `grad`.

    `gradient` leaves it where an operator's gradient needs sizes that only a run gives. `attributes` lists the call's
    as pairs. `settings` repeats those of the inputs that stand for attributes.
    """
    require(isinstance(inputs, TupleType) and isinstance(settings, TupleType), "inputs and settings must be tuples")
    pairs = attributes if isinstance(attributes, tuple) else [None]
    require(all(isinstance(pair, tuple) and len(pair) == 2 for pair in pairs), "attributes must be a list of pairs")
    return TupleType(inputs.parts[position] for position in wrt)
