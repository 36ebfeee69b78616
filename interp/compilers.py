"""Python functions that run the regions of external compilers, in place of their Relay bodies."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

import numpy as np

from relay.interp.values import Value, is_tensor, make_read_only, map_tensors
from relay.ir import dims, dtypes
from relay.ir.errors import RelayError, require
from relay.ir.nodes import Function
from relay.ir.types import TensorType, TupleType, Type

ExternalRunner: TypeAlias = Callable[..., Any]

RUNNERS: dict[str, ExternalRunner] = {}


def register_compiler(name: str, run: ExternalRunner | None = None) -> Any:
    """Has `run(function, *inputs)` compute each function whose `Compiler` is `name`. Without `run`, it is a decorator.

    On every target the inputs are read-only NumPy arrays, and the result is an array, or a tuple of them. `function` is
    typed and has lost its `Compiler`, so that an executor gives its reference result.
    """
    require(isinstance(name, str), f"register_compiler takes the compiler's name first, not a {type(name).__name__}")

    def register(run: ExternalRunner) -> ExternalRunner:
        RUNNERS[name] = run
        return run

    return register if run is None else register(run)


def unregister_compiler(name: str) -> None:
    """The compiler's regions run as Relay again, in the executors that are made from now on."""
    RUNNERS.pop(name, None)


def find_external_action(function: Function) -> Callable[..., Value] | None:
    """What computes a checked function from its arguments, if its compiler has a runner."""
    attrs = dict(function.attrs)
    compiler = attrs.pop("Compiler", None)
    if compiler not in RUNNERS:
        return None
    plain = Function(function.params, function.body, function.ret_type, function.type_params, attrs, function.span)
    return partial(_run, compiler, RUNNERS[compiler], plain.set_type(function.known_type))


def _run(compiler: str, runner: ExternalRunner, function: Function, *args: Value) -> Value:
    result = runner(function, *map_tensors(args, make_read_only))
    try:
        return _check_result(result, function.checked_type.ret_type)
    except RelayError as error:
        region = function.attrs.get("global_symbol", "a region")
        raise RelayError(f"the runner of {compiler} gives {error.message}, for {region}") from None


def _check_result(result: Any, expected: Type) -> Value:
    """A copy, since a simulator may use its buffers again. What follows a region trusts its type."""
    if isinstance(expected, TupleType):
        if not isinstance(result, tuple | list) or len(result) != len(expected.fields):
            raise RelayError(f"{_described(result)} in place of {expected}")
        return tuple(map(_check_result, result, expected.fields))
    if not isinstance(expected, TensorType):
        return result
    if is_tensor(result):
        array = np.array(result)
        actual = TensorType(array.shape, dtypes.from_numpy(array.dtype))
        if actual.dtype == expected.dtype and dims.shapes_may_equal(array.shape, expected.shape):
            return array
        raise RelayError(f"{actual} in place of {expected}")
    raise RelayError(f"{_described(result)} in place of {expected}")


def _described(result: object) -> str:
    return f"{len(result)} values" if isinstance(result, tuple | list) else f"a {type(result).__name__}"
