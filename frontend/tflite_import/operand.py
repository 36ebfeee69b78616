"""A tensor of the model, together with what the import knows of its value."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias

from relay.frontend.tflite_import.model import TensorRecord
from relay.interp.folding import ConstantFolder
from relay.ir import dims, dtypes
from relay.ir.build import call, const, first_field, tensor_type
from relay.ir.composites.shapes import reshape_to
from relay.ir.errors import RelayError, require, require_value
from relay.ir.nodes import Constant, Expr, Var
from relay.ir.tensor import Array
from relay.ir.types import TensorType

_MOST_INTEGERS = 1024


class Handle(NamedTuple):
    """What a resource variable is known by."""

    container: str
    name: str


OperandValue: TypeAlias = Expr | Array | Handle
"""A complex tensor is a tuple of its real and its imaginary part."""


class Weights(dict[Var, Array]):
    """The parameters that stand for the model's constants."""

    def __init__(self, stored: int) -> None:
        self._folder = ConstantFolder(stored)
        self._known: dict[Expr, Any] = {}

    def parameter(self, array: Array) -> Var:
        var = Var(f"_param_{len(self) + 1}", TensorType(array.shape, dtypes.from_numpy(array.dtype)))
        self[var] = self._known[var] = array
        return var

    def evaluate(self, expr: Expr) -> Array:
        """The value of an expression that depends on nothing else."""
        value: Any = self._folder.fold_expr(expr, self._known, growth=8)
        return require_value(value, "a value cannot be computed ahead of a run, or is too large for that")


@dataclass(eq=False, kw_only=True)
class LayerTensor(TensorRecord):
    """Its shape is that of its value, whatever the file says."""

    tensor: TensorRecord
    value: OperandValue
    weights: Weights
    is_constant: bool

    @classmethod
    def of(
        cls, tensor: TensorRecord, value: OperandValue, weights: Weights, *, is_constant: bool = False
    ) -> LayerTensor:
        if isinstance(value, Expr):
            shape = tensor_type(first_field(value, value.checked_type)[0]).shape
            is_constant |= isinstance(value, Constant)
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
        if self.block_size:
            return dequantize_blocks(self.expr, Constant(self.scales), self.block_size)
        axis = self.axis if len(self.scales) > 1 else -1
        return call("qnn.dequantize", self.expr, *self.channel_quantization, out_dtype="float32", axis=axis)

    @cached_property
    def hybrid(self) -> LayerTensor:
        """A weight as kernels with float activations read it: signed and with no zero point, whatever the file says."""
        if not self.is_quantized or self.dtype == "int16" or (self.dtype == "int8" and not self.zero_points.any()):
            return self
        value = self.array.view("int8") if self.is_constant else self.expr.astype("int8")
        return replace(self, value=value, dtype="int8", zero_points=self.zero_points[:0])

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

    def transpose(self, *axes: int) -> LayerTensor:
        """A weight is rearranged here and now, as a view."""
        require(not self.block_size, f"{self} cannot be quantized in blocks here")
        shape = tuple(self.sizes(len(axes))[axis] for axis in axes)
        is_array = not isinstance(self.value, Expr | Handle)
        value = self.array.transpose(axes) if is_array else call("transpose", self.expr, axes=axes)
        return replace(self, value=value, shape=shape, axis=axes.index(self.axis) if self.axis in axes else 0)

    def reshape(self, *shape: int) -> LayerTensor:
        is_array = not isinstance(self.value, Expr | Handle)
        value = self.array.reshape(shape) if is_array else call("reshape", self.expr, newshape=shape)
        return replace(self, value=value, shape=shape)


def dequantize_blocks(data: Expr, scales: Expr, block_size: int) -> Expr:
    """`scales` has one element for each run of `block_size` elements of `data`."""
    blocks, vector = reshape_to(data, (-1, block_size)), reshape_to(scales, (-1,))
    real = call("qnn.dequantize", blocks, vector, const(0, "int32"), out_dtype="float32", axis=0)
    return reshape_to(real, tensor_type(data).shape)
