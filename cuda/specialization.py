"""Turns a region into the function of static shapes that the lowering takes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from relay.cuda.chips import Chip
from relay.cuda.lowering import lower
from relay.cuda.plan import Plan
from relay.cuda.regions import SHAPE_READERS, Region
from relay.interp.code import Draft
from relay.interp.operation import Operation
from relay.interp.values import Value, is_tensor
from relay.ir import build, dtypes
from relay.ir.composite import expand
from relay.ir.limits import limits
from relay.ir.nodes import Call, Constant, Expr, Function, Tuple, TupleGetItem, Var
from relay.ir.op import Op, op_name
from relay.ir.traversal import reachable
from relay.ir.types import TensorType, TupleType, Type, tensors_in


class NotStatic(Exception):
    """Shapes do not decide what a region does: a result's size depends on values, or an operand is no tensor."""


class Specialized(NamedTuple):
    plan: Plan
    types: list[TensorType]
    """The types of the plan's outputs."""
    layout: tuple[Any, ...]
    """The region's outputs, with each tensor as its position among the plan's inputs followed by its outputs."""


def specialize(
    region: Region, inputs: Sequence[Type | Value], weights: frozenset[int], *, tf32: bool, chip: Chip | None = None
) -> Specialized:
    """`inputs` has a static type for each of the region's inputs, or the value of one that is needed `by_value`."""
    params: list[Var] = []
    exprs = {node: _input(given, params) for node, given in zip(region.inputs, inputs)}
    for step in region.steps:
        operands = [exprs.get(operand, operand) for operand in step.operands]
        exprs[step.node] = _instance(step, operands, is_folded=step.node in region.by_value)
    places: dict[Expr, int] = {param: position for position, param in enumerate(params)}
    layout = tuple(_layout(exprs[output], places) for output in region.outputs)
    body = build.tuple_of(list(places)[len(params) :])
    plan = lower(Function(params, body, body.checked_type), weights=weights, tf32=tf32, chip=chip)
    return Specialized(plan, tensors_in(body.checked_type), layout)


def _input(given: Type | Value, params: list[Var]) -> Expr:
    if isinstance(given, TupleType | tuple):
        fields = given.fields if isinstance(given, TupleType) else given
        return build.tuple_of([_input(field, params) for field in fields])
    if isinstance(given, TensorType):
        params.append(Var("input", given))
        return params[-1]
    if not is_tensor(given):
        raise NotStatic
    constant = Constant(given)
    params.append(Var("unused", constant.known_type))  # It keeps the positions of the others.
    return constant


def _field(value: Expr, index: int) -> Expr:
    return value[index] if isinstance(value, Tuple) else build.project(value, index)


def _layout(output: Expr, places: dict[Expr, int]) -> Any:
    ty = output.checked_type
    if isinstance(ty, TupleType):
        return tuple(_layout(_field(output, index), places) for index in range(len(ty.fields)))
    return places.setdefault(output, len(places))


def _instance(step: Draft, operands: list[Expr], *, is_folded: bool) -> Expr:
    node = step.node
    if isinstance(node, TupleGetItem):
        return _field(operands[0], node.index)
    if not isinstance(node, Call):
        return build.tuple_of(operands)
    if is_folded:
        contents = [_contents(operand, shape_only=op_name(node) in SHAPE_READERS) for operand in operands]
        return _input(Operation(node).run(*contents), [])
    if not isinstance(node.op, Op) or node.op.declaration is None or node.op.declaration.cannot_run:
        raise NotStatic
    ty = node.op.declaration.call_type(operands, [operand.checked_type for operand in operands], node.attrs)
    call = Call(node.op, operands, node.attrs, span=node.span).typed(ty)
    result = call if ty.is_static else expand(call)
    if result is None or not all(_is_static(part) for part in _between(operands, result)):
        raise NotStatic
    for tensor in tensors_in(result.checked_type):
        limits.check("tensor_bytes", tensor.nbytes, "the size of a result")
    return result


def _between(operands: list[Expr], result: Expr) -> list[Expr]:
    return reachable([result], lambda node: () if node in operands else node.children)


def _is_static(node: Expr) -> bool:
    return isinstance(node, Op) or node.checked_type.is_static


def _contents(expr: Expr, *, shape_only: bool) -> Value:
    if isinstance(expr, Tuple):
        return tuple(_contents(field, shape_only=shape_only) for field in expr.fields)
    if shape_only:
        ty = build.tensor_type(expr)
        return np.broadcast_to(np.zeros((), dtypes.to_numpy(ty.dtype)), ty.concrete_shape)
    assert isinstance(expr, Constant)
    return expr.array
