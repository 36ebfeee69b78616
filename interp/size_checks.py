"""The run-time checks of sizes that the checker had to trust: where a `?` meets a stated size or a named one."""

from collections.abc import Callable
from functools import partial

from relay.interp.values import Value, type_of
from relay.ir import dims
from relay.ir.dims import Dim, SizeVar
from relay.ir.errors import RelayError
from relay.ir.inference.signatures import find_names
from relay.ir.types import TensorType, TupleType, Type

SizeBindings = dict[Dim, Dim]
"""What the named dimensions stand for in one call. A name takes the first size that meets it."""


def inherit_sizes(own: set[Dim], outer: SizeBindings | None = None) -> SizeBindings:
    """Those with which a call starts. A closure has the sizes of the call that made it, but for its `own` names."""
    return {name: size for name, size in (outer or {}).items() if name not in own}


def make_check(known: Type | None, expected: Type | None, what: str, *, by_name: bool) -> Callable[..., None] | None:
    """What checks a value of `known`, unless it is sure to be of `expected`. With `by_name`, it also takes sizes."""
    if not known or not expected or known is expected or (known.is_static and not by_name):
        return None
    stated = (int, SizeVar) if by_name else int
    is_trusted = any(isinstance(wanted, stated) and wanted != size for size, wanted in _pair_sizes(known, expected))
    return partial(check_sizes, known, expected, what) if is_trusted else None


def check_sizes(known: Type, expected: Type, what: str, value: Value, sizes: SizeBindings | None = None) -> None:
    actual = type_of(value, known)
    for size, wanted in _pair_sizes(actual, expected):
        if sizes is not None and isinstance(wanted, SizeVar):
            wanted = sizes.setdefault(wanted, size)
        if not dims.may_equal(size, wanted):
            named = ", ".join(sorted(f"{n} is {sizes[n]}" for n in find_names([expected]) if sizes and n in sizes))
            raise RelayError(f"{what} must be {expected}{f', where {named}' if named else ''}, but is {actual}")


def _pair_sizes(actual: Type, expected: Type) -> list[tuple[Dim, Dim]]:
    if isinstance(actual, TupleType) and isinstance(expected, TupleType):
        return [pair for fields in zip(actual.fields, expected.fields) for pair in _pair_sizes(*fields)]
    if isinstance(actual, TensorType) and isinstance(expected, TensorType):
        return list(zip(actual.shape, expected.shape))
    return []
