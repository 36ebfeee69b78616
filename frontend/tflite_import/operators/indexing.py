"""Gathers and scatters."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor, dequantize_blocks
from relay.frontend.tflite_import.operators.slices import take_first
from relay.ir import dims, dtypes
from relay.ir.build import call, const, tuple_of
from relay.ir.builders import as_expr
from relay.ir.composites.shapes import cast_to, reshape_to
from relay.ir.errors import require
from relay.ir.nodes import Constant, Expr


@converter("GATHER", only_moves=True)
def gather(layer: Layer, data: LayerTensor, indices: LayerTensor) -> Expr:
    batch = layer.options["batch_dims"]
    batch += indices.rank * (batch < 0)
    positions = indices.expr.astype("int32") if layer.follows_tvm and not indices.is_constant else indices.expr
    axis = dims.normalize_axis(layer.options["axis"], data.rank)
    return call("take", data.expr, positions, axis=axis, batch_dims=batch, mode="fast")


@converter("EMBEDDING_LOOKUP")
def embedding_lookup(layer: Layer, indices: LayerTensor, table: LayerTensor) -> Expr:
    def rows(whole: Expr) -> Expr:
        return call("take", whole, indices.expr, axis=0, mode="fast")

    dtype, hybrid = layer.output.dtype, table.hybrid
    if table.dtype == dtype:
        return rows(table.expr)
    require(table.is_quantized and dtypes.is_float(dtype), f"a table of {table.dtype} cannot give {dtype}")
    if table.block_size:
        count, _ = table.sizes(2)
        require(len(table.scales) % count == 0, "a block must lie within one row")
        scales = rows(Constant(table.scales.reshape(count, -1)))
        return cast_to(dequantize_blocks(rows(hybrid.expr), scales, table.block_size), dtype)
    require(len(table.scales) == 1 or table.axis == 0, "the table must have one scale, or one for each row")
    parameters = (rows(each) if each.array.ndim else each for each in hybrid.channel_quantization)
    return cast_to(call("qnn.dequantize", rows(hybrid.expr), *parameters, out_dtype="float32", axis=0), dtype)


def _coordinates(indices: LayerTensor) -> Expr:
    """TFLite has them along the last axis, and Relay along the first."""
    require(indices.rank, "the indices cannot be a scalar")
    return call("transpose", indices.expr, axes=[-1, *range(indices.rank - 1)])


@converter("GATHER_ND")
def gather_nd(layer: Layer, data: LayerTensor, indices: LayerTensor) -> Expr:
    return call("gather_nd", data.expr, _coordinates(indices))


@converter("SCATTER_ND")
def scatter_nd(layer: Layer, indices: LayerTensor, updates: LayerTensor, shape: LayerTensor) -> Expr:
    zeros = call("zeros", shape=layer.shape_from(shape), dtype=updates.dtype)
    return call("scatter_nd", zeros, _coordinates(indices), updates.expr, mode="add")


def _with_rows(count: int | Expr, rest: Sequence[int]) -> Sequence[int] | Expr:
    """A shape whose first size may be computed."""
    if isinstance(count, int):
        return (count, *rest)
    return call("concatenate", tuple_of([reshape_to(count, (1,)), const(rest, "int32")]), axis=0)


@converter("SEGMENT_SUM")
def segment_sum(layer: Layer, data: LayerTensor, segments: LayerTensor) -> Expr:
    count: Any = int(segments.array.max(initial=-1)) + 1 if segments.is_constant else layer.stated_shape(data.rank)[0]
    if not isinstance(count, int):  # There may be no segment.
        count = call("max", call("nn.pad", segments.expr + 1, const(0, "int32"), pad_width=[(1, 0)]))
    zeros = call("zeros", shape=_with_rows(count, data.sizes()[1:]), dtype=data.dtype)
    return call("scatter_nd", zeros, call("expand_dims", segments.expr, axis=0), data.expr, mode="add")


def _unsorted_segments(mode: str, layer: Layer, data: LayerTensor, segments: LayerTensor, size: LayerTensor) -> Expr:
    """Rows with a negative segment go to a spare one."""
    bounds = np.finfo(np.float32) if data.dtype == "float32" else np.iinfo(np.int32)
    rest = data.sizes()[segments.rank :]
    neutral = const({"add": 0, "mul": 1, "min": bounds.max, "max": bounds.min}[mode], data.dtype)
    count = layer.size_from(size, len(rest) + 1, 0)
    start = call("full", neutral, shape=_with_rows(count + 1, rest), dtype=data.dtype)
    rows = call("where", segments.expr < 0, as_expr(count, segments.dtype), segments.expr)
    return take_first(call("scatter_nd", start, call("expand_dims", rows, axis=0), data.expr, mode=mode), count, 0)


for _name, _mode in {"MAX": "max", "MIN": "min", "PROD": "mul", "SUM": "add"}.items():
    converter(f"UNSORTED_SEGMENT_{_name}")(partial(_unsorted_segments, _mode))


@converter("SPARSE_TO_DENSE")
def sparse_to_dense(
    layer: Layer, indices: LayerTensor, shape: LayerTensor, values: LayerTensor, default: LayerTensor
) -> Expr:
    inputs = indices.expr, values.expr, reshape_to(default.expr, ())
    return call("sparse_to_dense", *inputs, output_shape=layer.shape_from(shape))


@converter("ONE_HOT")
def one_hot(layer: Layer, indices: LayerTensor, depth: LayerTensor, on: LayerTensor, off: LayerTensor) -> Expr:
    inputs = indices.expr, reshape_to(on.expr, ()), reshape_to(off.expr, ())
    axis = dims.normalize_axis(layer.options["axis"], indices.rank + 1)
    size = layer.size_from(depth, indices.rank + 1, axis)
    return call("one_hot", *inputs, depth=size, axis=layer.options["axis"], dtype=on.dtype)


@converter("WHERE")
def where(layer: Layer, condition: LayerTensor) -> Expr:
    return cast_to(call("argwhere", condition.expr), layer.output.dtype)


@converter("MATRIX_SET_DIAG")
def matrix_set_diag(layer: Layer, data: LayerTensor, diagonal: LayerTensor) -> Expr:
    return call("matrix_set_diag", data.expr, diagonal.expr)


@converter("MATRIX_DIAG")
def matrix_diag(layer: Layer, diagonal: LayerTensor) -> Expr:
    require(diagonal.rank, "the diagonal cannot be a scalar")
    shape = (*diagonal.sizes(), diagonal.sizes()[-1])
    return call("matrix_set_diag", call("zeros", shape=shape, dtype=diagonal.dtype), diagonal.expr)
