"""Specialises operators for the shapes of a call: applies type rules, folds constants and expands composites.

What is left goes to a target, which is a subclass. Its values are its own, and tuples of them are Python's.
"""

from __future__ import annotations

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import numpy as np

from relay.interp.folding import ConstantFolder
from relay.interp.kernel import kernels
from relay.interp.operation import check_size, expand_composite, get_runnable_declaration
from relay.interp.regions import SHAPE_READERS, Region
from relay.interp.sizes import is_fixed
from relay.interp.values import flatten, map_nest
from relay.ir import dtypes
from relay.ir.composite import composites
from relay.ir.nodes import Call, Constant, Expr, TupleGetItem
from relay.ir.op import Op
from relay.ir.tensor import Array
from relay.ir.types import TensorType, TupleType, Type, tensors_in

Leaf = TypeVar("Leaf")
Nest: TypeAlias = "Leaf | tuple[Nest[Leaf], ...]"

_MOST_SIZES = 64
"""In a tensor of sizes that vary, for it to be worked out while a plan is made."""
_MOVES = ("broadcast_to", "concatenate", "gather", "reshape", "strided_slice", "take", "transpose")
_ARITHMETIC: dict[str, Callable[..., Any]] = {
    "add": operator.add,
    "cast": lambda size: size,
    "divide": lambda lhs, rhs: abs(lhs) // abs(rhs) * (1 if bool(lhs < 0) == bool(rhs < 0) else -1),
    "equal": operator.eq,
    "floor_divide": operator.floordiv,
    "floor_mod": operator.mod,
    "greater": operator.gt,
    "greater_equal": operator.ge,
    "less": operator.lt,
    "less_equal": operator.le,
    "maximum": max,
    "minimum": min,
    "multiply": operator.mul,
    "negative": operator.neg,
    "not_equal": operator.ne,
    "subtract": operator.sub,
    "where": lambda condition, chosen, otherwise: chosen if condition else otherwise,
}
"""What operators do to sizes that vary. The kernels of `_MOVES` work on them as they are."""


class NotStatic(Exception):
    """Shapes do not decide the size of a call's result: it depends on values."""


class Input(NamedTuple):
    """What a plan may assume of one of a region's input tensors."""

    type: TensorType
    contents: Array | None = None
    weight: Hashable = None
    """Its signature, if it is the same tensor in every call."""


class Specializer(ABC, Generic[Leaf]):
    def __init__(self, **folding: int) -> None:
        self._folder = ConstantFolder(**folding)

    @abstractmethod
    def make_constant(self, array: Array, dtype: str) -> Leaf:
        """`array` holds Python's objects if some of its elements are sizes that vary."""

    @abstractmethod
    def get_type(self, value: Leaf) -> TensorType: ...

    @abstractmethod
    def get_contents(self, value: Leaf, is_needed: bool) -> Array | None:
        """Its elements, if they are known. Unless `is_needed`, they are not worth computing."""

    @abstractmethod
    def compute(self, call: Call, operands: tuple[Nest[Leaf], ...], ty: Type, origin: Call) -> Nest[Leaf] | None:
        """The target's own form of a call, if it has one. `origin` is the program's call that it is a part of."""

    @abstractmethod
    def defer(self, call: Call, operands: tuple[Nest[Leaf], ...], ty: Type, origin: Call) -> Nest[Leaf]:
        """Leaves a call for the interpreter's `Operation` to compute in each run."""

    def evaluate_region(self, region: Region, inputs: Iterable[Nest[Leaf]]) -> tuple[Nest[Leaf], ...]:
        values = dict(zip(region.inputs, inputs))
        self._evaluate([(step.node, step.operands) for step in region.steps], values, None)
        return tuple(values[output] for output in region.outputs)

    def _evaluate(
        self, steps: Iterable[tuple[Expr, Iterable[Expr]]], values: dict[Expr, Any], origin: Call | None
    ) -> None:
        for node, parts in steps:
            operands = tuple([self._look_up(part, values) for part in parts])
            if isinstance(node, Call):
                values[node] = self.apply(node, operands, origin or node)
            else:
                values[node] = operands[0][node.index] if isinstance(node, TupleGetItem) else operands

    def _look_up(self, node: Expr, values: dict[Expr, Any]) -> Any:
        if isinstance(node, Constant) and node not in values:
            values[node] = self.make_constant(node.array, node.known_type.dtype)
        return values[node]

    def find_type(self, value: Nest[Leaf]) -> Type:
        return TupleType(map(self.find_type, value)) if type(value) is tuple else self.get_type(value)  # type: ignore[arg-type]

    def _find_contents(self, value: Nest[Leaf], is_needed: bool = False) -> Any:
        contents = map_nest(lambda leaf: self.get_contents(leaf, is_needed), value)
        return None if any(part is None for part in flatten(contents)) else contents

    def apply(self, call: Call, operands: tuple[Nest[Leaf], ...], origin: Call) -> Nest[Leaf]:
        """The value of a call, of which only the operator and the attributes count."""
        assert isinstance(call.op, Op)
        name, types, declaration = call.op.name, tuple(map(self.find_type, operands)), get_runnable_declaration(call.op)
        contents = [self._find_contents(operand, declaration.reads_literals) for operand in operands]
        is_known = all(each is not None for each in contents)
        literals = is_known and declaration.reads_literals and not any(each.ndim for each in contents)
        ty = declaration.result_type([each.item() for each in contents] if literals else types, call.attrs)
        check_size(ty)
        if name in SHAPE_READERS:
            shape = tensors_in(types[0])[0].concrete_shape
            return self._make_sizes(shape if name == "shape_of" else math.prod(shape), ty)
        is_foldable = is_known and operands and (name in kernels() or declaration.is_quantized)
        if is_foldable and ty.is_static and (folded := self._fold(call, contents, ty)):
            return folded[0]
        result = self.compute(call, operands, ty, origin) if ty.is_static else None
        if result is None and name in composites():
            result = self._expand(call, operands, contents, origin)
        if result is None and not ty.is_static:
            raise NotStatic
        return self.defer(call, operands, ty, origin) if result is None else result

    def _fold(self, call: Call, contents: list[Any], ty: Type) -> list[Nest[Leaf]]:
        assert isinstance(call.op, Op)
        sizes = (*flatten(tuple(call.attrs.values())), *(size for each in tensors_in(ty) for size in each.shape))
        if is_fixed(*sizes) and all(array.dtype != object for array in flatten(tuple(contents))):
            value = self._folder.fold(call, contents)
            return [] if value is None else [map_nest(self._make_array, value)]
        if not (isinstance(ty, TensorType) and is_fixed(*ty.shape) and math.prod(ty.concrete_shape) <= _MOST_SIZES):
            return []
        if dtypes.is_float(ty.dtype) or any(array.dtype.kind not in "biuO" for array in flatten(tuple(contents))):
            return []
        if call.op.name in _MOVES:
            return [self._make_sizes(kernels()[call.op.name](*contents, **call.attrs), ty)]
        if call.op.name == "prod" and math.prod(ty.concrete_shape) == 1:
            return [self._make_sizes(np.full(ty.concrete_shape, math.prod(contents[0].flat), object), ty)]
        if call.op.name not in _ARITHMETIC or (call.op.name.startswith(("div", "floor")) and not contents[1].all()):
            return []
        return [self._make_sizes(np.frompyfunc(_ARITHMETIC[call.op.name], len(contents), 1)(*contents), ty)]

    def _make_array(self, array: Array) -> Leaf:
        return self.make_constant(array, dtypes.from_numpy(array.dtype))

    def _make_sizes(self, sizes: Any, ty: Type) -> Leaf:
        assert isinstance(ty, TensorType)
        array = np.array(sizes, object)
        if dtypes.is_integer(ty.dtype) and not is_fixed(*array.flat):
            low, high = dtypes.integer_range(ty.dtype)
            if all(low <= size <= high for size in array.flat):
                return self.make_constant(array, ty.dtype)
        numbers = array.astype(bool if ty.dtype == "bool" else np.int64)
        return self.make_constant(numbers.astype(dtypes.to_numpy(ty.dtype)), ty.dtype)

    def _expand(
        self, call: Call, operands: tuple[Nest[Leaf], ...], contents: list[Any], origin: Call
    ) -> Nest[Leaf] | None:
        assert isinstance(call.op, Op)
        known = {at: self._find_contents(operands[at], is_needed=True) for at in composites()[call.op.name].known}
        if any(value is None for value in known.values()):
            return None
        # A definition is shorter for a zero point that it can see to be 0.
        known |= {at: each for at, each in enumerate(contents) if _is_zero_point(each)}
        inputs, nodes, body = expand_composite(call.op, call.attrs, tuple(map(self.find_type, operands)), known)
        values = dict(zip(inputs, operands))
        self._evaluate([(node, node.operands) for node in nodes if not isinstance(node, Constant)], values, origin)
        return self._look_up(body, values)


def _is_zero_point(contents: Any) -> bool:
    return isinstance(contents, np.ndarray) and contents.dtype == np.int32 and contents.ndim < 2 and not contents.any()
