"""Computes with NumPy what depends on constants alone, such as weights in the order that a kernel reads them."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Mapping
from functools import reduce
from typing import Any

import numpy as np

from relay.codegen.indices import Index, Point, make_point, replace_axes
from relay.codegen.plan import unflatten
from relay.codegen.scalars import TRUE, Literal, Scalar
from relay.codegen.tensors import Element, Given, Host, LazyTensor, Load, Map, Reader, Rows, invert_order, permute
from relay.interp.kernel import convert_array
from relay.interp.operation import Operation
from relay.interp.values import flatten
from relay.ir import dtypes
from relay.ir.attrs import Attrs
from relay.ir.errors import require
from relay.ir.nodes import Call
from relay.ir.op import Op
from relay.ir.tensor import Array
from relay.ir.traversal import reachable

Counters = Mapping[Scalar, Array]
"""Evenly spaced values for each counter, each along an axis of its own."""

ALIGNMENT = 64
"""A vector that straddles two lines of the cache takes twice as long to load."""
_CHUNK = 1 << 20
"""Elements that are computed at once."""


_SYMBOLS = {"<": "lt", "<=": "le", "==": "eq", "!=": "ne", ">": "gt", ">=": "ge", "&&": "and_", "||": "or_"}
_OPCODES: dict[str, Callable[..., Any]] = {
    "!": np.logical_not,
    "select": np.where,
    "square": np.square,
    "cube": lambda data: data * data * data,
    "log1p": np.log1p,
    **dict.fromkeys(("cast", "element", "position"), np.asarray),
}
"""Any other opcode is the operator of its name."""


def allocate_aligned(nbytes: int) -> Array:
    memory = np.empty(nbytes + ALIGNMENT, np.uint8)
    return memory[-memory.ctypes.data % ALIGNMENT :][:nbytes]


def _list_parts(tensor: LazyTensor) -> list[LazyTensor]:
    """All that it needs, as far back as the tensors that are computed already."""
    return reachable([tensor], lambda each: () if each.contents is not None else each.inputs)


def is_computable(tensor: LazyTensor) -> bool:
    """Whether no input of the program has a part in it."""
    parts = _list_parts(tensor)
    leaves = (each for each in parts if isinstance(each, Given) and not each.uses)
    return all(each.buffer.constant is not None for each in leaves) and all(
        isinstance(each, Given | Host | Map | Rows) for each in parts
    )


def evaluate_tensor(tensor: LazyTensor) -> Any:
    """Its elements, which lie in memory in its order."""
    for each in _list_parts(tensor):
        is_loaded = each is tensor or each.stored or not isinstance(each, Map)
        if each.contents is None and is_loaded:
            with np.errstate(all="ignore"):
                each.contents = _compute_tensor(each)
    return tensor.contents


def _compute_tensor(tensor: LazyTensor) -> Any:
    if isinstance(tensor, Host):
        arrays = map(evaluate_tensor, tensor.inputs)
        args = [unflatten(arg.checked_type, arrays) for arg in tensor.operation.args]
        return dict(zip(tensor.results, flatten(Operation(tensor.operation).run(*args))))
    if isinstance(tensor, Given):
        return evaluate_tensor(*tensor.inputs)[tensor.buffer] if tensor.uses else tensor.buffer.constant
    shape = tuple(map(int, permute(tensor.shape, tensor.order)))
    dtype = dtypes.to_numpy(tensor.dtype)
    result = allocate_aligned(math.prod(shape) * dtype.itemsize).view(dtype).reshape(shape)
    # In chunks along the outermost long axis, of which most then need no guard.
    axis = next((axis for axis, size in enumerate(shape) if size > 1), 0)
    window = tuple(map(int, tensor.window)) if isinstance(tensor, Rows) else ()
    step = max(_CHUNK * shape[axis] // max(result.size * math.prod(window), 1), 1) if shape else 1
    for start in range(0, shape[axis] if shape else 1, step) if result.size else ():
        chunk = result[(slice(None),) * axis + (slice(start, start + step),)] if shape else result
        point, taps = make_point(chunk.shape), make_point(window, "tap")
        counters = spread_counters((*point, *taps))
        moved = replace_axes(point, [axis], [each + start for each in point[axis : axis + 1]])
        point = permute(moved, invert_order(tensor.order))
        values = _evaluate_element(tensor, point, taps, counters)
        chunk[...] = values.reshape(values.shape[: values.ndim - len(window)])
    return result.transpose(invert_order(tensor.order))


def _evaluate_element(tensor: LazyTensor, point: Point, taps: Point, counters: dict[Scalar, Array]) -> Array:
    if isinstance(tensor, Map):
        return evaluate_scalar(tensor.element(Reader(), point), counters)
    assert isinstance(tensor, Rows) and not tensor.across
    axes = tuple(range(-len(taps), 0))

    def fold(operator: str, dtype: str, element: Element) -> Scalar:
        terms = evaluate_scalar(element(Reader(), taps), counters)
        terms = np.broadcast_to(terms, np.broadcast_shapes(terms.shape, (*[1] * len(point), *tensor.window)))
        total = Scalar("variable", (), dtype, len(counters))
        counters[total] = getattr(np, operator).reduce(terms, axes, terms.dtype, keepdims=True)
        return total

    return evaluate_scalar(tensor.row(fold, point)(Reader(), taps), counters)


def spread_counters(point: Point, steps: Mapping[Index, int] | None = None) -> dict[Scalar, Array]:
    """All the values of each counter in `point`, or each so many of them."""
    counters = {}
    for axis, index in enumerate(point):
        for counter in index.args:
            values = np.arange(0, int(index.high) + 1, (steps or {}).get(index, 1))
            counters[counter] = values.reshape([-1 if each == axis else 1 for each in range(len(point))])
    return counters


def evaluate_scalar(root: Scalar, counters: Counters) -> Array:
    """Its values at all the points that `counters` span, in a shape that broadcasts to theirs."""
    values: dict[Scalar, Any] = dict(counters)

    def list_parts(value: Scalar) -> tuple[Scalar, ...]:
        return () if value in values or _is_strided(value, counters) else value.args

    for value in reachable([root], list_parts):
        if value not in values:
            args = [values[arg] for arg in list_parts(value)]
            result = np.asarray(_apply_opcode(value, args, counters))
            values[value] = result if isinstance(value, Index) else convert_array(result, value.dtype)
    return values[root]


def _is_strided(value: Scalar, counters: Counters) -> bool:
    return isinstance(value, Load) and value.args[1] is TRUE and all(term in counters for term in value.offset.args)


def _apply_opcode(value: Scalar, args: list[Array], counters: Counters) -> Any:
    if isinstance(value, Literal):
        return np.frombuffer(value.detail, dtypes.to_numpy(value.dtype)).reshape(())
    if isinstance(value, Index):
        return sum((arg.astype(np.int64) * int(n) for arg, n in zip(args, value.terms.values())), int(value.constant))
    if isinstance(value, Load):
        memory = evaluate_tensor(value.detail).transpose(value.detail.order).reshape(-1)
        if args:
            elements = memory.take(args[0], mode="clip")
            return elements if value.args[1] is TRUE else np.where(args[1], elements, np.zeros((), memory.dtype))
        return _view_strided(memory, value.offset, counters)
    if value.opcode == "check":
        require(not args[0].any(), f"a constant has an invalid {value.detail}")
        return args[1]
    if value.opcode == "reinterpret":
        return args[0].view(dtypes.to_numpy(value.dtype))
    if value.opcode in ("quotient", "remainder"):
        return divmod(args[0], int(value.detail.divisor))[value.opcode == "remainder"]
    if value.opcode == "below":
        return args[0] < int(value.detail)
    if value.opcode in _SYMBOLS:
        return reduce(getattr(operator, _SYMBOLS[value.opcode]), args)
    if value.opcode in _OPCODES:
        return _OPCODES[value.opcode](*args)
    if value.opcode == "requantize":
        call = Call(Op.get("qnn.rescale"), (), Attrs(rounding=value.detail.upper()))
        data, multiplier, shift = np.broadcast_arrays(*args)
        return Operation(call).run(data, multiplier * (shift > -32), np.maximum(shift, -31))
    if "divide" in value.opcode or "mod" in value.opcode:  # A check of its own reports an integer divisor of zero.
        args[1] = args[1] if dtypes.is_float(value.dtype) else args[1] + (args[1] == 0).astype(args[1].dtype)
    return Operation(Call(Op.get(value.opcode), ())).run(*map(np.asarray, args))


def _view_strided(memory: Array, offset: Index, counters: Counters) -> Array:
    rank = max((counters[term].ndim for term in offset.args), default=0)
    shape, strides, start = [1] * rank, [0] * rank, int(offset.constant)
    for term, factor in offset.terms.items():
        values = counters[term].ravel()
        axis = int(np.argmax(counters[term].shape))
        start += int(values[0] * factor)
        if len(values) > 1:
            shape[axis], strides[axis] = len(values), int((values[1] - values[0]) * factor) * memory.itemsize
    return np.lib.stride_tricks.as_strided(memory[start:], shape, strides, writeable=False)
