"""A tensor of the model, together with what the import knows of its value."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from relay.frontend.tflite_import.model import Tensor
from relay.interp.operation import constant_value
from relay.ir import dims, dtypes
from relay.ir.binding import bind
from relay.ir.build import call, first_field, tensor_type
from relay.ir.errors import RelayError, require
from relay.ir.nodes import Constant, Expr, Function, If, Var
from relay.ir.op import UnknownOp
from relay.ir.tensor import Array
from relay.ir.traversal import post_order
from relay.ir.types import TensorType

_MOST_INTEGERS = 1024


class Handle(NamedTuple):
    """What a resource variable is known by."""

    container: str
    name: str


Value: TypeAlias = Expr | Array | Handle
"""A complex tensor is a tuple of its real and its imaginary part."""


class Weights(dict[Var, Array]):
    """The parameters that stand for the model's constants."""

    def parameter(self, array: Array) -> Var:
        var = Var(f"_param_{len(self) + 1}", TensorType(array.shape, dtypes.from_numpy(array.dtype)))
        self[var] = array
        return var

    def evaluate(self, expr: Expr) -> Array:
        """The value of an expression that depends on nothing else."""
        nodes = post_order(expr)
        is_plain = not any(isinstance(node, If | Function | UnknownOp) for node in nodes)
        variables = [node for node in nodes if isinstance(node, Var)]
        require(is_plain and all(var in self for var in variables), "a value cannot be computed ahead of a run")
        return constant_value(bind(expr, {var: Constant(self[var]) for var in variables}))


@dataclass(eq=False, kw_only=True)
class Operand(Tensor):
    """Its shape is that of its value, whatever the file says."""

    tensor: Tensor
    value: Value
    weights: Weights
    is_constant: bool

    @classmethod
    def of(cls, tensor: Tensor, value: Value, weights: Weights, *, is_constant: bool = False) -> Operand:
        if isinstance(value, Expr):
            shape = tensor_type(first_field(value, value.checked_type)[0]).shape
        else:
            shape, is_constant = ((), False) if isinstance(value, Handle) else (value.shape, True)
        stated: dict[str, Any] = vars(tensor) | {"shape": shape}
        return cls(**stated, tensor=tensor, value=value, weights=weights, is_constant=is_constant)

    @cached_property
    def expr(self) -> Expr:
        value = self.value
        if isinstance(value, Handle):
            raise RelayError(f"{self} is a variable's handle, and has no value")
        return value if isinstance(value, Expr) else self.weights.parameter(value)

    @cached_property
    def real(self) -> Expr:
        """The numbers that it stands for."""
        if not self.is_quantized:
            return self.expr
        axis = self.axis if len(self.scales) > 1 else -1
        return call("qnn.dequantize", self.expr, *self.channel_quantization, out_dtype="float32", axis=axis)

    @cached_property
    def array(self) -> Array:
        if isinstance(self.value, Handle) or not self.is_constant:
            raise RelayError(f"{self} must be a constant")
        return self.weights.evaluate(self.value) if isinstance(self.value, Expr) else self.value

    @property
    def integers(self) -> list[int]:
        """The elements of a constant that gives axes, sizes or the like."""
        require(dtypes.is_integer(self.dtype), f"{self} must hold integers, not {self.dtype}")
        require(math.prod(self.sizes()) <= _MOST_INTEGERS, f"{self} has too many elements to be a shape")
        return list(self.array.reshape(-1).tolist())

    @property
    def integer(self) -> int:
        require(len(self.integers) == 1, f"{self} must have one element")
        return self.integers[0]

    @property
    def rank(self) -> int:
        return len(self.shape)

    def sizes(self, rank: int | None = None) -> tuple[int, ...]:
        """The shape, where it must be known."""
        require(rank in (None, self.rank), f"{self} must have rank {rank}, but has shape {dims.show(self.shape)}")
        if not dims.is_static(self.shape):
            raise RelayError(f"the shape of {self} must be known, but is {dims.show(self.shape)}")
        return self.shape

    def transposed(self, *axes: int) -> Operand:
        """A weight is rearranged here and now, as a view."""
        shape = tuple(self.sizes(len(axes))[axis] for axis in axes)
        is_array = not isinstance(self.value, Expr | Handle)
        value = self.array.transpose(axes) if is_array else call("transpose", self.expr, axes=axes)
        return replace(self, value=value, shape=shape, axis=axes.index(self.axis) if self.axis in axes else 0)

    def reshaped(self, *shape: int) -> Operand:
        is_array = not isinstance(self.value, Expr | Handle)
        value = self.array.reshape(shape) if is_array else call("reshape", self.expr, newshape=shape)
        return replace(self, value=value, shape=shape)
