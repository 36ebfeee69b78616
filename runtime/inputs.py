"""Checks the values that a caller gives against a function's parameters."""

import logging
from collections.abc import Container, Iterable, Mapping, Sequence
from functools import partial
from numbers import Real
from typing import Any

import numpy as np

from relay.interp.backend import Backend
from relay.interp.inputs import check_tensor, convert_input, describe_input
from relay.interp.machine import Machine
from relay.interp.values import DataValue, Reference, Value, make_immutable, map_tensors, type_of
from relay.ir import hooks
from relay.ir.analysis.weights import as_printed, recover_unprinted_names
from relay.ir.errors import RelayError, RelayTypeError, format_count, suggest_name
from relay.ir.inference.signatures import constructor_type, match_named_sizes
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, Expr, OmittedConstant, Var
from relay.ir.python_values import import_array
from relay.ir.support.files import PathLike
from relay.ir.tensor import Array
from relay.ir.traversal import Task, post_order, reachable, trampoline
from relay.ir.types import FuncType, GlobalTypeVar, RefType, TensorType, TupleType, Type, TypeCall
from relay.runtime.tensor_files import map_tensor_file


def find_omitted_constants(module: IRModule) -> dict[str, OmittedConstant]:
    """The constants whose data the text left out, by the name under which a caller gives them."""
    nodes = post_order(*module.functions.values())
    return {str(node.reference): node for node in nodes if isinstance(node, OmittedConstant)}


def find_named_inputs(module: IRModule) -> dict[str, Var | OmittedConstant]:
    """All that a caller of @main can give by name: its parameters, and the omitted constants."""
    return {**{param.name_hint: param for param in module["main"].params}, **find_omitted_constants(module)}


def copy_params(params: Mapping[str, Any], backend: Backend | None = None) -> dict[str, Any]:
    """`params`, with every tensor and list where the caller cannot change it: on the host, or where `backend` runs."""
    return {name: map_tensors(value, partial(_copy_param, backend or Backend())) for name, value in params.items()}


def _copy_param(backend: Backend, given: Any) -> Any:
    if isinstance(given, Expr):
        return given
    if borrowed := backend.borrow(given):
        return backend.weight(borrowed)
    if isinstance(given, list):
        return [each if isinstance(each, Real) else map_tensors(each, partial(_copy_param, backend)) for each in given]
    array = import_array(given)
    return given if array is None or array.dtype.hasobject else make_immutable(array)


def bind_arguments(
    params: Sequence[Var],
    args: Sequence[Any],
    named: Mapping[str, Any],
    machine: Machine,
    bound: Mapping[str, Value],
    state: Mapping[Var, Constant],
) -> list[Value]:
    """A value for each parameter. Those given by position go to the ones that are neither named nor already `bound`.

    `state` has the first values of those that may be left out.
    """
    wanted = [param for param in params if param.name_hint not in bound or param.name_hint in named]
    names = {param.name_hint for param in wanted}
    for name in named:
        if name not in names:
            raise RelayTypeError(f"there is no parameter %{name}{suggest_name(name, [*names, *bound], '%')}")
    require_distinct(wanted, named)
    unnamed = [param for param in wanted if param.name_hint not in named]
    if len(args) > len(unnamed):
        raise RelayTypeError(f"{format_count(len(params), 'input')} expected, but {len(args) + len(named)} given")
    left_out = {param: state.get(param) for param in unnamed[len(args) :]}
    if missing := [param for param in left_out if param not in state]:
        first, others = missing[0], len(missing) - 1
        more = f", nor for {format_count(others, 'other parameter')}" if others else ""
        raise RelayTypeError(f"no input is given for %{first.name_hint}: {first.known_type}{more}", first.span)
    given = left_out | dict(zip(unnamed, args))
    given |= {param: named[param.name_hint] for param in wanted if param.name_hint in named}
    values = [as_input(given[param], param, machine) if param in given else bound[param.name_hint] for param in params]
    if any(param.checked_type.has_variables for param in wanted):
        declared = ((param.checked_type, value) for param, value in zip(params, values))
        match_named_sizes((ty, type_of(value, ty)) for ty, value in declared if ty.has_variables)
    return values


def require_distinct(params: Sequence[Var], names: Container[str]) -> None:
    """Variables built in Python may share a name, which then cannot say which of them is meant."""
    first: dict[str, Var] = {}
    for param in params:
        if param.name_hint in names and first.setdefault(param.name_hint, param) is not param:
            raise RelayTypeError(f"two parameters are called %{param.name_hint}; give them by position", param.span)


def walk_types(types: Iterable[Type], module: IRModule) -> list[Type]:
    """The types of all that values of `types` can hold, and the names of the data types among them."""

    def parts(outer: Type) -> list[Type]:
        if isinstance(outer, GlobalTypeVar) and outer in module:
            return [field for constructor in module[outer].constructors for field in constructor.inputs]
        return [outer.func, *outer.args] if isinstance(outer, TypeCall) else list(outer.parts)

    return reachable(types, parts)


def as_input(given: Any, node: Var | OmittedConstant, machine: Machine) -> Value:
    """`given` as a value of the type of `node`."""
    ty = node.checked_type
    try:
        if isinstance(ty, TensorType):
            return _convert_tensor(given, ty, machine)
        return trampoline(_convert_value(given, ty, machine))
    except RelayError as error:
        name = f"%{node.name_hint}" if isinstance(node, Var) else str(node.reference)
        raise RelayTypeError(f"{name} must be {ty}, but the input {error.message}", node.span) from None


def check_weights(weights: Mapping[str, Any], module: IRModule) -> dict[str, Value]:
    """Those of `weights` that the checked module takes, as values of their types."""
    wanted, machine = find_named_inputs(module), Machine(module, Backend())
    return {name: as_input(given, wanted[name], machine) for name, given in weights.items() if name in wanted}


def _convert_value(given: Any, ty: Type, machine: Machine) -> Task[Value]:
    if isinstance(given, Expr) and not isinstance(given, Constant):
        given = hooks.create_executor(mod=machine.module).evaluate(given)
    if isinstance(ty, TensorType):
        return _convert_tensor(given, ty, machine)
    if isinstance(ty, TupleType) and isinstance(given, tuple | list) and len(given) == len(ty.fields):
        return (yield _convert_fields(given, ty.fields, machine))
    if isinstance(ty, TypeCall) and isinstance(given, DataValue) and given.constructor.belong_to is ty.func:
        fields = constructor_type(given.constructor, machine.module).instantiate(ty.args).arg_types
        if len(fields) == len(given.fields):
            return DataValue(given.constructor, *(yield _convert_fields(given.fields, fields, machine)))
    if isinstance(ty, RefType) and isinstance(given, Reference):
        return Reference((yield _convert_value(given.value, ty.value, machine)))
    if isinstance(ty, FuncType) and hasattr(given, "as_value"):
        return given.as_value(machine)
    if not isinstance(ty, TupleType | TypeCall | RefType | FuncType):
        return given  # A type variable takes anything.
    raise RelayError(f"has {describe_input(given)}")


def _convert_fields(given: Sequence[Any], types: Sequence[Type], machine: Machine) -> Task[tuple[Value, ...]]:
    fields = []
    for field, ty in zip(given, types):
        fields.append((yield _convert_value(field, ty, machine)))
    return tuple(fields)


def _convert_tensor(given: Any, ty: TensorType, machine: Machine) -> Value:
    if type(given) is not np.ndarray:
        given = machine.backend.borrow(given) or convert_input(given, ty)
    return check_tensor(given, ty)


def read_input_file(path: PathLike, module: IRModule) -> dict[str, Array]:
    """Views of the tensors in a file that are inputs of @main. The user is told if there is none."""
    wanted, printed = find_named_inputs(module), recover_unprinted_names(module["main"], module.functions.values())
    tensors = as_printed(map_tensor_file(path, wanted.keys() | printed.keys()), printed)
    if not tensors:
        logging.getLogger("relay").warning("relay: %s gives nothing: none of its tensors is named as an input", path)
    return tensors
