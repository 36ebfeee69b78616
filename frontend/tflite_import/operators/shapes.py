"""Operators that tell a shape, make a tensor of one, or rearrange elements."""

from collections.abc import Sequence
from functools import partial
from itertools import accumulate

import numpy as np

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor, OperandValue
from relay.frontend.tflite_import.operators.slices import find_replaced_rows, make_range
from relay.ir import dims, dtypes
from relay.ir.build import call, const, tuple_of
from relay.ir.composites.shapes import cast_to, fields_of, known_size, reshape_to
from relay.ir.composites.tflite import look_up, round_half_away
from relay.ir.errors import require
from relay.ir.nodes import Expr


@converter("SHAPE")
def shape_of(layer: Layer, data: LayerTensor) -> Expr:
    dtype = layer.output.dtype
    require(dtype in ("int32", "int64"), f"a shape cannot be {dtype}")
    return const(data.shape, dtype) if dims.is_static(data.shape) else call("shape_of", data.expr, dtype=dtype)


@converter("RANK")
def rank_of(layer: Layer, data: LayerTensor) -> OperandValue:
    return np.array(data.rank, np.int32)


@converter("BROADCAST_ARGS")
def broadcast_args(layer: Layer, lhs: LayerTensor, rhs: LayerTensor) -> Expr:
    length = max(lhs.sizes(1) + rhs.sizes(1))
    one = const(1, lhs.dtype)
    left, right = (call("nn.pad", each.expr, one, pad_width=[(length - each.sizes()[0], 0)]) for each in (lhs, rhs))
    return call("where", call("equal", left, one), right, left)


def _new_shape(layer: Layer, shape: LayerTensor | None) -> Sequence[int] | Expr:
    option, stated = layer.options["new_shape"], layer.stated_shape(len(layer.output.shape))
    if shape and (shape.rank == 1 or (shape.is_constant and isinstance(option, int))):
        sizes = layer.shape_from(shape)
        if not isinstance(sizes, Expr) or shape.shape != (len(stated),) or stated.count(dims.ANY) > 1 or 0 in stated:
            return sizes
    elif not isinstance(option, int):
        is_scalar = option.tolist() == [0] and not layer.output.shape  # Old converters wrote a scalar's shape so.
        return [] if is_scalar else list(option.tolist())
    require(stated.count(dims.ANY) <= 1, f"the shape of {layer.output} must be known")
    return [size if isinstance(size, int) else -1 for size in stated]


@converter("RESHAPE", only_moves=True)
def reshape(layer: Layer, data: LayerTensor, shape: LayerTensor | None = None) -> Expr:
    sizes = _new_shape(layer, shape)
    if isinstance(sizes, Expr):
        result = call("reshape", data.expr, newshape=sizes, allowzero=not layer.follows_tvm)
    else:
        require(min(sizes, default=0) >= -1, f"{list(sizes)} is no shape")
        result = call("reshape", data.expr, newshape=sizes, allowzero=0 in sizes)
    is_rescaled = data.is_quantized and layer.output.is_quantized and not data.is_quantized_like(layer.output)
    if layer.follows_tvm and data.dtype == "uint8" and is_rescaled:
        return layer.requantize(result, data.scale, data.zero_point)
    return result


@converter("SQUEEZE", only_moves=True)
def squeeze(layer: Layer, data: LayerTensor) -> Expr:
    axes = layer.options["squeeze_dims"]
    return call("squeeze", data.expr, axis=None if isinstance(axes, int) or not len(axes) else axes.tolist())


@converter("EXPAND_DIMS", only_moves=True)
def expand_dims(layer: Layer, data: LayerTensor, axis: LayerTensor) -> Expr:
    if axis.is_constant:
        return call("expand_dims", data.expr, axis=axis.integer)
    if dims.is_static(stated := layer.stated_shape(data.rank + 1)):
        return reshape_to(data.expr, stated)
    return call("expand_dims", data.expr, axis=reshape_to(axis.expr, ()))


@converter("TRANSPOSE", only_moves=True)
def transpose(layer: Layer, data: LayerTensor, axes: LayerTensor) -> Expr:
    return call("transpose", data.expr, axes=axes.integers)


@converter("REVERSE_V2", only_moves=True)
def reverse(layer: Layer, data: LayerTensor, axes: LayerTensor) -> Expr:
    result = data.expr
    for axis in axes.integers:
        result = call("reverse", result, axis=axis)
    return result


@converter("REVERSE_SEQUENCE")
def reverse_sequence(layer: Layer, data: LayerTensor, lengths: LayerTensor) -> Expr:
    axes = {"seq_axis": layer.options["seq_dim"], "batch_axis": layer.options["batch_dim"]}
    return call("reverse_sequence", data.expr, lengths.expr, **axes)


@converter("TILE", only_moves=True)
def tile(layer: Layer, data: LayerTensor, counts: LayerTensor) -> Expr:
    return call("tile", data.expr, reps=counts.integers if counts.is_constant else counts.expr)


@converter("BROADCAST_TO", only_moves=True)
def broadcast_to(layer: Layer, data: LayerTensor, shape: LayerTensor) -> Expr:
    return call("broadcast_to", data.expr, shape=layer.shape_from(shape))


@converter("FILL")
def fill(layer: Layer, shape: LayerTensor, value: LayerTensor) -> Expr:
    return call("full", reshape_to(value.expr, ()), shape=layer.shape_from(shape))


@converter("ZEROS_LIKE")
def zeros_like(layer: Layer, data: LayerTensor) -> Expr:
    return call("zeros_like", data.expr)


@converter("RANGE")
def arange(layer: Layer, start: LayerTensor, stop: LayerTensor, step: LayerTensor) -> Expr:
    bounds = (
        const(each.array.reshape(()), each.dtype) if each.is_constant and not each.rank else reshape_to(each.expr, ())
        for each in (start, stop, step)
    )
    return call("arange", *bounds, dtype=start.dtype)


def _rescaled_in_floats(layer: Layer, part: LayerTensor) -> Expr:
    """As LiteRT brings uint8 to the output's scale before it concatenates."""
    output = layer.output
    if part.is_quantized_like(output):
        return part.expr
    ratio = part.scale * (1 / output.scale)
    steps = round_half_away(np.arange(256, dtype=np.float32) * ratio + -part.zero_point * ratio)
    return look_up((steps + output.zero_point).clip(0, 255).astype(np.uint8), part.expr)


@converter("CONCATENATION")
def concatenate(layer: Layer, first: LayerTensor, *others: LayerTensor) -> Expr:
    require(all(others), "an input is left out")
    parts, axis, output = (first, *others), layer.options["axis"], layer.output
    values = [part.expr for part in parts]
    if replaced := find_replaced_rows(layer, parts):
        return layer.apply_activation(replaced)
    if all(each.is_quantized for each in (*parts, output)):
        if not layer.is_exact(first) or all(map(output.is_quantized_like, parts)):
            scales, zero_points = map(tuple_of, zip(*(part.quantization for part in parts)))
            inputs = tuple_of(values), scales, zero_points, *output.quantization
            return layer.apply_activation(call("qnn.concatenate", *inputs, axis=axis))
        if first.dtype == "uint8":
            values = [_rescaled_in_floats(layer, part) for part in parts]
    return layer.apply_activation(call("concatenate", tuple_of(values), axis=axis))


@converter("PACK")
def pack(layer: Layer, first: LayerTensor, *others: LayerTensor) -> Expr:
    require(all(others), "an input is left out")
    axis = layer.options["axis"]
    slices = (call("expand_dims", each.expr, axis=axis) for each in (first, *others))
    return call("concatenate", tuple_of(slices), axis=axis)


@converter("UNPACK")
def unpack(layer: Layer, data: LayerTensor) -> list[Expr]:
    axis, count = layer.options["axis"], len(layer.outputs)
    pieces = [data.expr] if count == 1 else fields_of(call("split", data.expr, indices_or_sections=count, axis=axis))
    return [call("squeeze", piece, axis=[axis]) for piece in pieces]


@converter("SPLIT")
def split(layer: Layer, axis: LayerTensor, data: LayerTensor) -> list[Expr]:
    return fields_of(call("split", data.expr, indices_or_sections=len(layer.outputs), axis=axis.integer))


def _split_by_computed_lengths(data: Expr, lengths: Expr, axis: int, total: int) -> list[Expr]:
    lengths = call("where", lengths < 0, total - 1 - call("sum", lengths), lengths)
    ends, pieces = call("cumsum", lengths, axis=0), list[Expr]()
    for index in range(known_size(lengths, 0)):
        bounds = (call("take", each, const(index, "int32")) for each in (ends - lengths, ends))
        pieces.append(call("take", data, make_range(*bounds), axis=axis, mode="fast"))
    return pieces


@converter("SPLIT_V")
def split_v(layer: Layer, data: LayerTensor, lengths: LayerTensor, axis: LayerTensor) -> list[Expr]:
    along = dims.normalize_axis(axis.integer, data.rank)
    total, stated = known_size(data.expr, along), [layer.stated_shape(data.rank, each)[along] for each in layer.outputs]
    if not lengths.is_constant and stated.count(dims.ANY) > 1:
        require(lengths.shape == (len(stated),), f"{lengths} must have {len(stated)} elements")
        return _split_by_computed_lengths(data.expr, cast_to(lengths.expr, "int32"), along, total)
    given = lengths.integers if lengths.is_constant else [size if isinstance(size, int) else -1 for size in stated]
    sizes = [total - sum(given) - 1 if size == -1 else size for size in given]
    require(sum(sizes) == total and min(sizes, default=-1) >= 0, f"{given} does not divide an axis of size {total}")
    pieces = call("split", data.expr, indices_or_sections=list(accumulate(sizes[:-1])) or 1, axis=axis.integer)
    return fields_of(pieces)


def _pairs(widths: LayerTensor) -> list[tuple[int, int]]:
    values = widths.integers
    require(min(values, default=0) >= 0 and len(values) % 2 == 0, f"{widths} must hold pairs of sizes, not {values}")
    return list(zip(values[::2], values[1::2]))


def _zero(layer: Layer) -> int:
    """What stands for 0 in the output."""
    output = layer.output
    if not output.is_quantized:
        return 0
    least, greatest = dtypes.integer_range(output.dtype)
    require(least <= output.zero_point <= greatest, f"the zero point of {output} is not within {output.dtype}")
    return output.zero_point


@converter("PAD", "PADV2", only_moves=True)
def pad(layer: Layer, data: LayerTensor, widths: LayerTensor, value: LayerTensor | None = None) -> Expr:
    if not value:
        filler: Expr = const(_zero(layer), "float32" if layer.follows_tvm and data.is_quantized else "int32")
    elif value.is_constant and value.sizes() in ((), (1,)):
        filler = const(value.array.reshape(()), "int32" if value.dtype in ("int8", "uint8", "int16") else value.dtype)
    else:
        filler = reshape_to(value.expr, ())
    if widths.is_constant:
        return call("nn.pad", data.expr, filler, pad_width=_pairs(widths))
    return layer.narrow(call("dyn.nn.pad", data.expr, widths.expr, filler))


@converter("MIRROR_PAD")
def mirror_pad(layer: Layer, data: LayerTensor, widths: LayerTensor) -> Expr:
    mode = "SYMMETRIC" if layer.options["mode"] else "REFLECT"
    if mode == "REFLECT" and not widths.is_constant:
        return layer.narrow(call("dyn.nn.pad", data.expr, widths.expr, const(0, data.dtype), pad_mode="reflect"))
    return call("nn.mirror_pad", data.expr, mode=mode, pad_width=_pairs(widths))


@converter("SPACE_TO_BATCH_ND")
def space_to_batch(layer: Layer, data: LayerTensor, block: LayerTensor, widths: LayerTensor) -> Expr:
    attrs = {"block_shape": block.integers, "paddings": _pairs(widths), "pad_value": _zero(layer)}
    return call("nn.space_to_batch_nd", data.expr, **attrs)


@converter("BATCH_TO_SPACE_ND")
def batch_to_space(layer: Layer, data: LayerTensor, block: LayerTensor, crops: LayerTensor) -> Expr:
    return call("nn.batch_to_space_nd", data.expr, block_shape=block.integers, crops=_pairs(crops))


def _blocks(name: str, layer: Layer, data: LayerTensor) -> Expr:
    return call(name, data.expr, block_size=layer.options["block_size"], layout="NHWC")


converter("SPACE_TO_DEPTH")(partial(_blocks, "nn.space_to_depth"))
converter("DEPTH_TO_SPACE")(partial(_blocks, "nn.depth_to_space"))
