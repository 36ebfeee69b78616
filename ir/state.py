"""State: parameters whose next values a function returns as its last results, in the same order.

The attribute `state=[["h", 0], ["c", meta[relay.Constant][0]]]` names each one with its first value. That is a
constant, or an integer that fills the tensor. It is a list of pairs, since TVM's parser has no tables.
"""

from collections.abc import Mapping
from math import prod

from relay.ir import scalars
from relay.ir.analysis.weights import as_printed, recover_unprinted_names
from relay.ir.errors import RelayError, RelayTypeError, require
from relay.ir.limits import limits
from relay.ir.nodes import Constant, Function, Var
from relay.ir.types import FuncType, TensorType, tensors_in, types_may_equal

_ATTRIBUTE = "state"
_LARGEST_FILLER = 2**31 - 1


def find_state(function: Function) -> dict[Var, Constant]:
    """The state parameters with their first values, in the order of the last tensors that `function` returns.

    Attributes outlive rewrites, so a function that has lost one of those parameters or results has no state.
    """
    entries = function.attrs.get(_ATTRIBUTE)
    if not (isinstance(entries, tuple) and entries and all(map(_is_entry, entries))):
        return {}
    params = {param.name_hint: param for param in function.params}
    printed = recover_unprinted_names(function)
    marked = [pair for name, first in entries for pair in as_printed({name: first}, printed).items()]
    if not all(name in params for name, _ in marked):
        return {}
    state = {params[name]: _expand_first_value(first, params[name]) for name, first in marked}
    if isinstance(function.known_type, FuncType):
        firsts = [first.known_type for first in state.values()]
        results = tensors_in(function.known_type.ret_type)[-len(state) :]
        if len(results) < len(state) or not all(map(types_may_equal, firsts, results)):
            return {}
    return state


def mark_state(function: Function, first_values: Mapping[str, Constant]) -> Function:
    """`function`, whose state is the parameters of these names. With none, it has no state."""
    types = {param.name_hint: param.known_type for param in function.params}
    entries = [
        (name, _shorten_first_value(first) if first.known_type == types.get(name) else first)
        for name, first in first_values.items()
    ]
    return function.with_attr(_ATTRIBUTE, entries) if entries else function.without_attr(_ATTRIBUTE)


def _is_entry(entry: object) -> bool:
    match entry:
        case (str(), int() | Constant()):
            return True
    return False


def _expand_first_value(first: int | Constant, param: Var) -> Constant:
    ty = param.known_type
    try:
        if isinstance(first, Constant):
            fits = ty is None or types_may_equal(first.known_type, ty)
            require(fits, f"it is {first.known_type}, and the parameter is {ty}")
            return first
        if not (isinstance(ty, TensorType) and ty.is_static):
            raise RelayError("a number can fill only a tensor whose type is stated with all its sizes")
        limits.check("tensor_bytes", ty.nbytes, "its size")
        return Constant.from_bytes(ty, scalars.pack(first, ty.dtype) * prod(ty.concrete_shape))
    except RelayError as error:
        message = f"the first value of the state %{param.name_hint} is wrong: {error.message}"
        raise RelayTypeError(message, param.span) from None


def _shorten_first_value(first: Constant) -> int | Constant:
    """State mostly starts at 0 or at a zero point, and then its text needs no metadata section."""
    ty = first.known_type
    number = first.array.flat[0].item() if first.raw else 0
    if abs(number) <= _LARGEST_FILLER and scalars.pack(int(number), ty.dtype) * prod(ty.concrete_shape) == first.raw:
        return int(number)
    return first
