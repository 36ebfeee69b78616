"""What stands in for the Relay bodies of external compilers' regions: a runner in Python, or a generator of C."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from relay.interp.values import Value, is_tensor, make_read_only, map_tensors, type_of
from relay.ir.errors import RelayError, require
from relay.ir.nodes import Function
from relay.ir.types import TensorType, TupleType, Type, types_may_equal

ExternalRunner: TypeAlias = Callable[..., Any]


class CFunction(NamedTuple):
    """`int32_t symbol(inputs..., outputs...)`, on pointers to dense row-major tensors. It gives 0 for success."""

    symbol: str
    source: str = ""
    """A whole C file that defines it. With none, the firmware links its own."""


CGenerator: TypeAlias = Callable[[Function], CFunction | str]

RUNNERS: dict[str, ExternalRunner] = {}
GENERATORS: dict[str, CGenerator] = {}


def register_compiler(name: str, run: ExternalRunner | None = None) -> Any:
    """Has `run(function, *inputs)` compute each function whose `Compiler` is `name`. Without `run`, it is a decorator.

    On every target the inputs are read-only NumPy arrays, and the result is an array, or a tuple of them. `function` is
    typed and has lost its `Compiler`, so that an executor gives its reference result.
    """
    return _register(RUNNERS, name, run)


def register_c_generator(name: str, generate: CGenerator | None = None) -> Any:
    """In stand-alone C, has each function whose `Compiler` is `name` become a call. It can be a decorator.

    `generate(function)` gives a C file that defines `function.attrs["global_symbol"]`, or a `CFunction`.
    """
    return _register(GENERATORS, name, generate)


def _register(table: dict[str, Any], name: str, entry: Callable[..., Any] | None) -> Any:
    require(isinstance(name, str), f"give the compiler's name first, not a {type(name).__name__}")
    if entry is None:
        return partial(_register, table, name)
    table[name] = entry
    return entry


def unregister_compiler(name: str) -> None:
    """Forgets the compiler's runner and its generator, for the executors that are made from now on."""
    RUNNERS.pop(name, None)
    GENERATORS.pop(name, None)


def strip_compiler(function: Function) -> Function:
    return function.without_attr("Compiler").set_type(function.known_type)


def find_external_action(function: Function) -> Callable[..., Value] | None:
    """What computes a checked function from its arguments, if its compiler has a runner."""
    compiler = function.attrs.get("Compiler")
    return partial(_run, compiler, RUNNERS[compiler], strip_compiler(function)) if compiler in RUNNERS else None


def _run(compiler: str, runner: ExternalRunner, function: Function, *args: Value) -> Value:
    result = runner(function, *map_tensors(args, make_read_only))
    try:
        return _check_result(result, function.checked_type.ret_type)
    except RelayError as error:
        region = function.attrs.get("global_symbol", "a region")
        raise RelayError(f"the runner of {compiler} gives {error.message}, for {region}") from None


def _check_result(result: Any, expected: Type) -> Value:
    """A copy, since a simulator may use its buffers again. What follows a region trusts its type."""
    if not isinstance(expected, TensorType | TupleType):
        return result
    found: object = f"a {type(result).__name__}"
    if isinstance(result, tuple | list):
        if isinstance(expected, TupleType) and len(result) == len(expected.fields):
            return tuple(map(_check_result, result, expected.fields))
        found = f"{len(result)} values"
    elif isinstance(expected, TensorType) and is_tensor(result):
        found = type_of(array := np.array(result), expected)
        if types_may_equal(found, expected):
            return array
    raise RelayError(f"{found} in place of {expected}")
