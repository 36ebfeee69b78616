"""Checks the values that a caller gives against a function's parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from relay.interp.machine import Machine
from relay.interp.values import Closure, DataValue, Reference, Value, is_tensor, type_of
from relay.ir import dims, dtypes
from relay.ir.errors import RelayError, RelayTypeError, counted, suggestion
from relay.ir.inference.signatures import constructor_type, named_sizes
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, Expr, OmittedConstant, Var
from relay.ir.traversal import Task, post_order, trampoline
from relay.ir.types import FuncType, RefType, TensorType, TupleType, Type, TypeCall


def omitted_constants(module: IRModule) -> dict[str, OmittedConstant]:
    """The constants whose data the text left out, by the name under which a caller gives them."""
    nodes = post_order(*module.functions.values())
    return {str(node.reference): node for node in nodes if isinstance(node, OmittedConstant)}


def named_inputs(module: IRModule) -> dict[str, Var | OmittedConstant]:
    """All that a caller of @main can give by name: its parameters, and the omitted constants."""
    return {**{param.name_hint: param for param in module["main"].params}, **omitted_constants(module)}


def arguments(
    params: Sequence[Var], args: Sequence[Any], named: Mapping[str, Any], machine: Machine, bound: Mapping[str, Value]
) -> list[Value]:
    """A value for each parameter. Those given by position go to the ones that are neither named nor already `bound`."""
    wanted = [param for param in params if param.name_hint not in bound or param.name_hint in named]
    names = {param.name_hint for param in wanted}
    for name in named:
        if name not in names:
            raise RelayTypeError(f"there is no parameter %{name}{suggestion(name, [*names, *bound], '%')}")
    unnamed = [param for param in wanted if param.name_hint not in named]
    if len(args) > len(unnamed):
        raise RelayTypeError(f"{counted(len(params), 'input')} expected, but {len(args) + len(named)} given")
    if len(args) < len(unnamed):
        first, others = unnamed[len(args)], len(unnamed) - len(args) - 1
        more = f", nor for {counted(others, 'other parameter')}" if others else ""
        raise RelayTypeError(f"no input is given for %{first.name_hint}: {first.known_type}{more}", first.span)
    given = dict(zip(unnamed, args)) | {param: named[param.name_hint] for param in wanted if param.name_hint in named}
    values = [as_input(given[param], param, machine) if param in given else bound[param.name_hint] for param in params]
    if any(param.checked_type.has_variables for param in wanted):
        declared = ((param.checked_type, value) for param, value in zip(params, values))
        named_sizes((ty, type_of(value, ty)) for ty, value in declared if ty.has_variables)
    return values


def as_input(given: Any, node: Var | OmittedConstant, machine: Machine) -> Value:
    """`given` as a value of the type of `node`."""
    ty = node.checked_type
    try:
        return _tensor(given, ty, machine) if isinstance(ty, TensorType) else trampoline(_value(given, ty, machine))
    except RelayError as error:
        name = f"%{node.name_hint}" if isinstance(node, Var) else str(node.reference)
        raise RelayTypeError(f"{name} must be {ty}, but the input {error.message}", node.span) from None


def _value(given: Any, ty: Type, machine: Machine) -> Task[Value]:
    if isinstance(given, Expr) and not isinstance(given, Constant):
        from relay.runtime.executor import create_executor

        given = create_executor(mod=machine.module).evaluate(given)
    if isinstance(ty, TensorType):
        return _tensor(given, ty, machine)
    if isinstance(ty, TupleType) and isinstance(given, tuple | list) and len(given) == len(ty.fields):
        return (yield _fields(given, ty.fields, machine))
    if isinstance(ty, TypeCall) and isinstance(given, DataValue) and given.constructor.belong_to is ty.func:
        fields = constructor_type(given.constructor, machine.module).instantiate(ty.args).arg_types
        if len(fields) == len(given.fields):
            return DataValue(given.constructor, *(yield _fields(given.fields, fields, machine)))
    if isinstance(ty, RefType) and isinstance(given, Reference):
        return Reference((yield _value(given.value, ty.value, machine)))
    if isinstance(ty, FuncType) and isinstance(closure := getattr(given, "closure", None), Closure):
        return closure
    if not isinstance(ty, TupleType | TypeCall | RefType | FuncType):
        return given  # A type variable takes anything.
    raise RelayError(f"has {_describe(given)}")


def _fields(given: Sequence[Any], types: Sequence[Type], machine: Machine) -> Task[tuple[Value, ...]]:
    fields = []
    for field, ty in zip(given, types):
        fields.append((yield _value(field, ty, machine)))
    return tuple(fields)


def _tensor(given: Any, ty: TensorType, machine: Machine) -> Value:
    if type(given) is not np.ndarray:
        given = machine.backend.borrow(given) or _as_array(given, ty)
    if given.dtype != dtypes.to_numpy(ty.dtype) and given.dtype.name == ty.dtype:
        given = given.astype(ty.dtype)  # It was stored in the other byte order.
    is_shaped = given.shape == ty.shape or dims.shapes_may_equal(tuple(given.shape), ty.shape)
    if not is_shaped or given.dtype != dtypes.to_numpy(ty.dtype):
        raise RelayError(f"is {_describe(given)}")
    return given


def _as_array(given: Any, ty: TensorType) -> Value:
    if isinstance(given, Constant):
        return given.array
    if hasattr(given, "numpy"):
        return np.asarray(given.numpy())
    if hasattr(given, "__array__"):
        return np.asarray(given)
    if hasattr(given, "__dlpack__"):
        return np.from_dlpack(given)
    # Python's numbers and lists have no dtype of their own, so they take the parameter's if that loses nothing.
    try:
        array = np.array(given)
    except ValueError:
        raise RelayError("is a list whose rows differ in length") from None
    if array.dtype.kind not in "biuf":
        raise RelayError(f"is {_describe(given)}")
    converted = array.astype(dtypes.to_numpy(ty.dtype))
    return converted if dtypes.is_float(ty.dtype) or np.array_equal(converted, array) else array


def _describe(given: Any) -> str:
    if is_tensor(given) and isinstance(given.dtype, np.dtype):
        return f"Tensor[{dims.show(given.shape)}, {given.dtype}]" if given.shape else str(given.dtype)
    if isinstance(given, DataValue):
        return f"a {given.constructor.name_hint} with {counted(len(given.fields), 'field')}"
    return f"a tuple of {len(given)}" if isinstance(given, tuple) else f"a Python {type(given).__name__}"
