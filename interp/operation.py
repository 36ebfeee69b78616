"""Applies one operator to arrays: checks their shapes by its type rule, then runs its kernel or its expansion."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np

from relay.interp.kernel import kernels, unpacked
from relay.interp.values import Value, is_tensor, type_of
from relay.ir import build, dtypes
from relay.ir.attrs import Attrs
from relay.ir.composite import composites, expand
from relay.ir.errors import RelayError
from relay.ir.limits import limits
from relay.ir.nodes import Call, Constant, Expr, Tuple, TupleGetItem, Var
from relay.ir.op import ARITHMETIC_FAULTS, Op, UnknownOp
from relay.ir.traversal import post_order
from relay.ir.types import IncompleteType, TensorType, TupleType, Type, tensors_in

_OPAQUE = IncompleteType()


class _Plan(NamedTuple):
    signature: object
    compute: Callable[..., Value]
    dtypes: object


class Operation:
    """One call in a program. It remembers what the last shapes that it met led to."""

    __slots__ = ("attrs", "op", "plan")

    def __init__(self, call: Call) -> None:
        assert isinstance(call.op, Op)
        self.op, self.attrs = call.op, call.attrs
        self.plan: _Plan | None = None
        """It is replaced as a whole, since threads with inputs of other shapes may share the call."""

    def run(self, *args: Value) -> Value:
        signature = [(arg.shape, arg.dtype) if type(arg) is np.ndarray else _signature(arg) for arg in args]
        plan = self.plan
        if plan is None or signature != plan.signature:
            plan = self.plan = self._specialize(args, signature)
        try:
            result = plan.compute(*args)
        except (RelayError, TypeError, *ARITHMETIC_FAULTS) as error:
            raise RelayError(f"{self.op.name}: {str(error).removeprefix(f'{self.op.name}: ')}") from error
        return np.asarray(result, plan.dtypes) if isinstance(plan.dtypes, np.dtype) else _converted(result, plan.dtypes)

    def _specialize(self, args: Sequence[Value], signature: object) -> _Plan:
        op, declaration = self.op, self.op.declaration
        if declaration is None:
            assert isinstance(op, UnknownOp)
            raise RelayError(f"cannot run: {op.problem}")
        if declaration.cannot_run:
            raise RelayError(f"{op.name} cannot run: {declaration.cannot_run}")
        types = tuple([type_of(arg, _OPAQUE) for arg in args])
        result = declaration.result_type(types, self.attrs)
        _check_size(result)
        if op.name in kernels():
            compute = partial(kernels()[op.name], **self.attrs) if self.attrs else kernels()[op.name]
            if any(tensor.dtype in dtypes.NIBBLES for ty in types for tensor in tensors_in(ty)):
                compute = partial(_on_bytes, compute)
        elif op.name in composites():
            compute = partial(_run_composite, op, self.attrs, types)
        else:
            raise RelayError(f"{op.name} has no kernel, so it cannot run")
        if declaration.reads_literals:
            compute = partial(self._sized_by_values, compute)
        return _Plan(signature, compute, _dtypes(result))

    def _sized_by_values(self, compute: Callable[..., Value], *args: Value) -> Value:
        assert self.op.declaration
        inputs = [arg.item() if is_tensor(arg) and not arg.shape else type_of(arg, _OPAQUE) for arg in args]
        _check_size(self.op.declaration.result_type(inputs, self.attrs))
        return compute(*args)


def _on_bytes(compute: Callable[..., Value], *args: Value) -> Value:
    return compute(*map(_unpacked, args))


def _unpacked(value: Value) -> Value:
    if isinstance(value, tuple):
        return tuple(map(_unpacked, value))
    return unpacked(value) if is_tensor(value) else value


def _signature(value: Value) -> object:
    if isinstance(value, tuple):
        return list(map(_signature, value))
    return (value.shape, value.dtype) if is_tensor(value) else None


def _check_size(result: Type) -> None:
    for tensor in tensors_in(result):
        if tensor.is_static and tensor.nbytes > limits.tensor_bytes:
            limits.check("tensor_bytes", tensor.nbytes, f"the size of the result, {tensor},")


def _dtypes(ty: Type) -> object:
    if isinstance(ty, TupleType):
        return tuple(map(_dtypes, ty.fields))
    return dtypes.to_numpy(ty.dtype) if isinstance(ty, TensorType) else None


def _converted(result: Value, wanted: Value) -> Value:
    if isinstance(wanted, tuple):
        return tuple(map(_converted, result, wanted))
    return result if wanted is None else np.asarray(result, wanted)


def _run_composite(op: Op, attrs: Attrs, types: tuple[Type, ...], *args: Value) -> Value:
    known = tuple(_frozen(args[position]) for position in composites()[op.name].known)
    return _expansion(op, attrs, types, known)(*args)


def _frozen(value: Value) -> object:
    return tuple(map(_frozen, value)) if isinstance(value, tuple) else value.tobytes()


def _constant(ty: Type, frozen: Value) -> Expr:
    if isinstance(ty, TupleType):
        return build.tuple_of(map(_constant, ty.fields, frozen))
    assert isinstance(ty, TensorType)
    return Constant.from_bytes(ty, frozen)


@lru_cache(maxsize=1024)
def _expansion(op: Op, attrs: Attrs, types: tuple[Type, ...], known: tuple[object, ...]) -> Callable[..., Value]:
    values = dict(zip(composites()[op.name].known, known))
    args = [_constant(ty, values[n]) if n in values else Var("input", ty).typed(ty) for n, ty in enumerate(types)]
    body = expand(build.call(op.name, *args, **attrs))
    assert body is not None
    return straight_line(args, body)


def straight_line(inputs: Sequence[Expr], body: Expr) -> Callable[..., Value]:
    """Evaluates `body`, which has only constants, operator calls, tuples and projections, given values for `inputs`."""
    steps = [(node, _action(node)) for node in post_order(body) if not isinstance(node, Op | Var)]
    last_users = {child: node for node, _ in steps for child in node.children}

    def evaluate(*args: Value) -> Value:
        values = dict(zip(inputs, args))
        for node, action in steps:
            parts = node.args if isinstance(node, Call) else node.children
            values[node] = action(*[values[part] for part in parts])
            for part in parts:
                if last_users[part] is node:
                    values.pop(part, None)
        return values[body]

    return evaluate


def _action(node: Expr) -> Callable[..., Value]:
    if isinstance(node, Call):
        return Operation(node).run
    if isinstance(node, Constant):
        array = node.array
        return lambda: array
    if isinstance(node, TupleGetItem):
        return lambda fields: fields[node.index]
    assert isinstance(node, Tuple), node
    return lambda *fields: fields


def constant_value(expr: Expr) -> Value:
    """What `straight_line` gives for an expression with no inputs."""
    with np.errstate(all="ignore"):
        return straight_line((), expr)()
