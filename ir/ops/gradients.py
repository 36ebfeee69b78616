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
    are_named = all(isinstance(pair, tuple) and len(pair) == 2 and isinstance(pair[0], str) for pair in pairs)
    require(are_named, "attributes must be a list of pairs, each a name and a value")
    require(all(0 <= position < len(inputs.parts) for position in wrt), f"wrt {list(wrt)} is out of range for {inputs}")
    return TupleType(inputs.parts[position] for position in wrt)
