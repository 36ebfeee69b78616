"""What the rules of all families build with. Each helper uses Relay's static operator wherever the sizes allow."""

from collections.abc import Callable, Iterable, Sequence

from relay.frontend.onnx_export.rule import dtype_of, holds_floats, node, rank_of
from relay.frontend.onnx_export.sizes import Extent, make_type_like, max_size, scalar, sizes, vector
from relay.ir import dims
from relay.ir.build import call, const_like, project, tensor_type, tuple_of
from relay.ir.composites.reductions import widen_for_sum
from relay.ir.composites.shapes import align_vector, cast_to
from relay.ir.dims import Dim
from relay.ir.nodes import Call, Expr, Function, If, Let, Var
from relay.ir.types import TupleType, scalar_type

Pairs = Sequence[Sequence[Dim]]
_LONGEST_UNROLLED = 32


def reshape_tensor(data: Expr, shape: Iterable[Dim]) -> Expr:
    shape = tuple(shape)
    if dims.is_static(shape):
        return call("reshape", data, newshape=shape, allowzero=True)
    known = [size for size in shape if isinstance(size, int)]
    if len(known) == len(shape) - 1 and all(known):
        return call("reshape", data, newshape=[size if isinstance(size, int) else -1 for size in shape])
    return node("Reshape", data, vector(shape), ty=make_type_like(data, shape), allowzero=1)


def flatten_tensor(data: Expr) -> Expr:
    return call("reshape", data, newshape=[-1])


def broadcast_tensor(data: Expr, shape: Iterable[Dim]) -> Expr:
    shape = tuple(shape)
    if dims.is_static(shape):
        return call("broadcast_to", data, shape=shape)
    return node("Expand", data, vector(shape), ty=make_type_like(data, shape))


def crop_tensor(data: Expr, shape: Sequence[Dim]) -> Expr:
    """The start of `data`, cut to `shape`."""
    if dims.is_static(tuple(shape)):
        return call("strided_slice", data, begin=[0] * len(shape), end=shape)
    return node("Slice", data, vector([0] * len(shape)), vector(shape), ty=make_type_like(data, shape))


def pad_tensor(data: Expr, widths: Pairs, value: Expr | None = None, mode: str = "constant") -> Expr:
    """`nn.pad` of the last axes, one for each pair of `widths`."""
    widths = [*[(0, 0)] * (rank_of(data) - len(widths)), *widths]
    shape = [size + before + after for size, (before, after) in zip(sizes(data), widths)]
    added = [[max_size(width, 0) for width in pair] for pair in widths]
    if any(map(any, added)):
        grown = make_type_like(data, (size + sum(pair) for size, pair in zip(sizes(data), added)))
        inputs = [] if value is None else [cast_to(reshape_tensor(value, ()), dtype_of(data))]
        data = node("Pad", data, vector(sum(zip(*added), ())), *inputs, ty=grown, mode=mode)
    if all(isinstance(width, int) and width >= 0 for pair in widths for width in pair):
        return data
    # Pad cuts first, which loses what an edge or a long cut needs.
    starts = [max_size(-before, 0) for before, _ in widths]
    stops = [start + size for start, size in zip(starts, shape)]
    return node("Slice", data, vector(starts), vector(stops), ty=make_type_like(data, shape))


def gather_elements(data: Expr, indices: Expr, axis: int = 0) -> Expr:
    """`take`, where a negative index counts from the end and one out of range is an error."""
    return call("take", data, indices, axis=axis, mode="fast")


def slide_windows(data: Expr, axis: int, count: Dim, stride: int, width: Dim, dilation: int = 1) -> Expr:
    """`data` with two axes in the place of `axis`: the position of a window, and the position within it."""
    places = call("expand_dims", make_iota(count) * stride, axis=1) + make_iota(width) * dilation
    return gather_elements(data, places, axis)


def make_iota(size: Dim) -> Expr:
    """0, 1 and so on, short of `size`."""
    return call("arange", scalar(0), scalar(size), scalar(1), dtype="int64")


def make_coordinates(data: Expr, axis: int) -> Expr:
    """Each element's index along `axis`, in a shape that broadcasts to that of `data`."""
    rank = tensor_type(data).rank
    return align_vector(make_iota(sizes(data)[axis]), axis % rank, rank)


def where(condition: Expr, x: Expr, y: Expr) -> Expr:
    return call("where", condition, x, y)


def equal(data: Expr, value: float) -> Expr:
    return call("equal", data, const_like(value, data))


def as_float(data: Expr) -> Expr:
    return widen_for_sum(data) if holds_floats(data) else cast_to(data, "float32")


def repeat_step(count: Dim, step: Callable[..., Sequence[Expr]], *state: Expr) -> Sequence[Expr]:
    """Replaces the state by `step(turn, *state)`, `count` times. The state keeps its shapes."""
    if isinstance(count, int) and count <= _LONGEST_UNROLLED:
        for number in range(count):
            state = tuple(step(number, *state))
        return state
    loop, turn, last = Var("loop"), Var("turn", scalar_type("int64")), Var("count", scalar_type("int64"))
    carried = [Var("state", each.checked_type) for each in state]
    again = Call(loop, [turn + 1, last, *step(Extent(turn), *carried)])
    function = Function([turn, last, *carried], If(turn < last, again, tuple_of(carried)))
    result = Let(loop, function, Call(loop, [scalar(0), scalar(count), *state]))
    result.set_type(TupleType(each.checked_type for each in state))
    return [project(result, index) for index in range(len(state))]
