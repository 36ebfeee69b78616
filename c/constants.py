"""The constants that kernels read: computed once, shared among kernels and plans, and kept as narrow as they are."""

from __future__ import annotations

from collections.abc import Hashable, MutableMapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from relay.c.processors import Processor
from relay.codegen.evaluation import evaluate_tensor
from relay.codegen.indices import make_point
from relay.codegen.plan import Buffer
from relay.codegen.scalars import Scalar
from relay.codegen.tensors import LazyTensor, Load, Map, Reader
from relay.ir import dtypes
from relay.ir.traversal import reachable
from relay.ir.types import TensorType

_LARGEST_COMPARED = 1 << 14
"""Elements in a constant that is told by its contents. A larger one is told by how it is computed."""


@dataclass(frozen=True, eq=False)
class _Constant(Buffer):
    sources: object = None
    """The arrays whose addresses are in its key, so that no others come to have them."""


class ConstantPool:
    def __init__(self, processor: Processor, shared: MutableMapping[Any, Buffer]) -> None:
        self._processor, self._shared, self._buffers = processor, shared, dict[LazyTensor, Buffer]()

    def find_buffer(self, tensor: LazyTensor) -> Buffer:
        if tensor not in self._buffers:
            sources: list[object] = []
            key = _describe_tensor(tensor, sources)
            self._buffers[tensor] = self._shared[key] = self._shared.get(key) or self._make_buffer(tensor, sources)
            if tensor.size > _LARGEST_COMPARED:
                tensor.contents = None
        return self._buffers[tensor]

    def _make_buffer(self, tensor: LazyTensor, sources: object) -> Buffer:
        array = np.ascontiguousarray(evaluate_tensor(tensor).transpose(tensor.order))
        if dtypes.is_integer(tensor.dtype) and not self._processor.is_host and array.size:
            fitting = (each for each in ("int8", "int16", "int32") if np.array_equal(array.astype(each), array))
            narrow = next(fitting, tensor.dtype)
            is_narrower = dtypes.bits(narrow) < dtypes.bits(tensor.dtype) and tensor.operator != "packed"
            array = array.astype(narrow) if is_narrower else array
        return _Constant(TensorType(array.shape, dtypes.from_numpy(array.dtype)), array, sources)


def _describe_tensor(tensor: LazyTensor, sources: list[object]) -> Hashable:
    """Tensors for which this is equal have the same memory."""
    if tensor.size <= _LARGEST_COMPARED:
        return tensor.dtype, tensor.operator == "packed", evaluate_tensor(tensor).transpose(tensor.order).tobytes()
    if not isinstance(tensor, Map):
        sources.append(array := evaluate_tensor(tensor))
        return array.__array_interface__["data"][0], array.shape, array.strides, tensor.dtype, tensor.order
    values = reachable([tensor.element(Reader(), make_point(tensor.shape))], lambda value: value.args)
    numbers: dict[Scalar, int] = {value: number for number, value in enumerate(values)}
    details = (_describe_tensor(each.detail, sources) if isinstance(each, Load) else each.detail for each in values)
    steps = tuple(
        (each.opcode, each.dtype, *map(numbers.get, each.args), detail) for each, detail in zip(values, details)
    )
    return tensor.shape, tensor.order, steps


def list_expanding_maps(tensor: LazyTensor, processor: Processor) -> list[Map]:
    """If a function of constants is much larger than they are, as dequantized weights are, its large steps."""

    def is_large(each: LazyTensor) -> bool:
        return isinstance(each, Map) and not each.stored and 2 * each.size >= tensor.size

    def count_bytes(each: LazyTensor) -> int:
        return each.size * dtypes.itemsize(each.dtype)

    if not tensor.fixed or count_bytes(tensor) < (1 << 18 if processor.is_host else 1 << 8):
        return []
    parts = reachable([tensor], lambda each: each.inputs if is_large(each) else ())
    is_expanding = 2 * sum(count_bytes(each) for each in parts if not is_large(each)) <= count_bytes(tensor)
    return [each for each in parts if isinstance(each, Map) and is_large(each) and is_expanding]
