"""Operators that rearrange, stretch and join tensors."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Literal

from relay.ir import dims
from relay.ir.attrs import DType, Ints
from relay.ir.declaration import Fusion, Precision, Tensors
from relay.ir.dims import Dim, Shape
from relay.ir.errors import RelayError, require
from relay.ir.limits import limits
from relay.ir.op import operator
from relay.ir.ops.constraints import common_dtype, require_rank
from relay.ir.types import TensorType, TupleType, Type

_COPY, _INFER, _COPY_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4


def replace_dim(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    """`shape` with `sizes` in place of the dimension `axis`, which counts from the front."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def insert_dims(shape: Shape, axis: int, *sizes: Dim) -> Shape:
    """`shape` with `sizes` before the dimension `axis`. -1 puts them last."""
    position = dims.normalize_axis(axis, len(shape) + 1)
    return (*shape[:position], *sizes, *shape[position:])


def with_rank(shape: Shape, rank: int) -> Shape:
    """`shape` with ones in front, up to `rank`."""
    return (1,) * (rank - len(shape)) + shape


def stated_shape(shape: Ints) -> Ints:
    """A shape that an attribute gives, in which -1 must not pass for `?`."""
    require(all(size >= 0 for size in shape), f"the shape {dims.show(shape)} has a negative dimension")
    return shape


def known_length(tensor: TensorType, name: str) -> int:
    """The size of the first axis of a tensor, where it decides the rank of a result."""
    length = tensor.shape[0] if tensor.shape else None
    if not isinstance(length, int):
        raise RelayError(f"{name} must have a first axis of known size, but is {tensor}")
    limits.check("type_size", length, f"the length of {name}")
    return length


def shape_held_by(vector: TensorType, name: str) -> Shape:
    """As much as the type of a vector of sizes tells of that shape."""
    require_rank(vector, 1, name)
    return (dims.ANY,) * known_length(vector, name)


def fits_within(inner: Shape, outer: Shape) -> bool:
    """Whether the two have one rank, and `inner` is not known to be longer along any axis."""
    known = [(size, bound) for size, bound in zip(inner, outer) if isinstance(size, int) and isinstance(bound, int)]
    return len(inner) == len(outer) and all(size <= bound for size, bound in known)


def require_stretches(source: Shape, target: Shape) -> None:
    pairs = zip(reversed(source), reversed(target))
    require(
        len(source) <= len(target) and all(size == 1 or dims.may_equal(size, wanted) for size, wanted in pairs),
        f"the shape {dims.show(source)} does not broadcast to {dims.show(target)}",
    )


def _require_same_size(before: Shape, after: Shape) -> None:
    old, new = dims.product(before), dims.product(after)
    require(dims.may_equal(old, new), f"{dims.show(before)} has {old} elements, but {dims.show(after)} has {new}")


@lru_cache(maxsize=4096)
def decode_newshape(shape: Shape, newshape: Ints, allowzero: bool = False) -> Shape:
    """The shape that the codes of `newshape` stand for."""
    result: list[Dim] = []
    unread, codes = list(reversed(shape)), iter(newshape)
    # What a code copies is left out of the division that finds -1, so it may be unknown or zero.
    uncopied_input: list[Dim] = []
    uncopied_output: list[Dim] = []
    inferred = None

    def read() -> Dim:
        require(unread, f"newshape {list(newshape)} refers to more dimensions than {dims.show(shape)} has")
        return unread.pop()

    for code in codes:
        if code == _COPY and not allowzero:
            result.append(read())
        elif code == _COPY_REST:
            result.extend(reversed(unread))
            unread.clear()
        elif code == _MERGE:
            result.append(read() * read())
        elif code == _SPLIT:
            result.extend(_split_dimension(read(), next(codes, 0), next(codes, 0)))
        elif code >= _INFER:
            if code == _INFER:
                require(inferred is None, "newshape has -1 more than once")
                inferred = len(result)
            result.append(abs(code))
            uncopied_output.append(abs(code))
            uncopied_input.append(unread.pop() if unread else 1)
        else:
            raise RelayError(f"{code} has no meaning in newshape")
    if inferred is not None:
        require(0 not in uncopied_output, "with allowzero, newshape cannot have both 0 and -1")
        result[inferred] = dims.product(uncopied_input + unread) // dims.product(uncopied_output)
    _require_same_size(shape, tuple(result))
    return tuple(result)


def _split_dimension(size: Dim, outer: int, inner: int) -> Shape:
    require(max(outer, inner) > 0 and min(outer, inner) >= _INFER and outer and inner, "-4 needs two sizes after it")
    return size // inner if outer == _INFER else outer, size // outer if inner == _INFER else inner


@operator("reshape", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def reshape(data: TensorType, *, newshape: Ints, allowzero: bool = False) -> Type:
    """The same elements, in row-major order, in a shape of the same size.

    `newshape` is read alongside the input's shape. A positive entry is a size. 0 copies a dimension, or is a size if
    `allowzero`. -1, at most once, is whatever size is left. -2 copies all remaining dimensions. -3 merges two. -4
    splits one into the next two entries, of which one may be -1.
    """
    return data.with_shape(decode_newshape(data.shape, newshape, allowzero))


@operator("contrib_reverse_reshape", Fusion.INJECTIVE)
def reverse_reshape(data: TensorType, *, newshape: Ints, allowzero: bool = False) -> TensorType:
    """`reshape`, with `newshape` and the input's shape both read from the right."""
    return data.with_shape(decode_newshape(data.shape[::-1], newshape[::-1], allowzero)[::-1])


@operator("reshape_like", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def reshape_like(
    data: TensorType,
    shape_like: TensorType,
    *,
    lhs_begin: int = 0,
    lhs_end: int | None = None,
    rhs_begin: int = 0,
    rhs_end: int | None = None,
) -> TensorType:
    """Reshapes the dimensions `lhs_begin:lhs_end` of `data` to the dimensions `rhs_begin:rhs_end` of `shape_like`."""
    for bound, tensor in ((lhs_begin, data), (lhs_end, data), (rhs_begin, shape_like), (rhs_end, shape_like)):
        require(abs(bound or 0) <= tensor.rank, f"the bound {bound} is out of range for {tensor}")
    shape = list(data.shape)
    shape[lhs_begin:lhs_end] = shape_like.shape[rhs_begin:rhs_end]
    _require_same_size(data.shape, tuple(shape))
    return data.with_shape(shape)


@operator("expand_dims", Fusion.BROADCAST, precision=Precision.FOLLOW)
def expand_dims(data: TensorType, *, axis: int, num_newaxis: int = 1) -> TensorType:
    """Inserts `num_newaxis` dimensions of size 1 before `axis`. -1 puts them last."""
    require(num_newaxis >= 0, f"num_newaxis must not be negative, but is {num_newaxis}")
    limits.check("type_size", num_newaxis, "num_newaxis")
    return data.with_shape(insert_dims(data.shape, axis, *(1,) * num_newaxis))


@operator("squeeze", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def squeeze(data: TensorType, *, axis: Ints | None = None) -> TensorType:
    """Removes the dimensions `axis`, which must have size 1. None removes all that do, and needs a known shape."""
    if axis is None:
        require(data.is_static, f"axis must be given, since {data} has a dimension that is not known")
        return data.with_shape(size for size in data.shape if size != 1)
    removed = dims.normalize_axes(axis, data.rank)
    for index in removed:
        require(dims.may_equal(data.shape[index], 1), f"axis {index} of {data} does not have size 1")
    return data.with_shape(size for index, size in enumerate(data.shape) if index not in removed)


def permutation(rank: int, axes: Ints | None) -> Ints:
    """For each axis of `transpose`'s result, the axis of the input that it was."""
    if axes is None:
        return tuple(reversed(range(rank)))
    require(len(axes) == rank, f"axes {list(axes)} must name each axis of a tensor of rank {rank}")
    return dims.normalize_axes(axes, rank)


@operator("transpose", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def transpose(data: TensorType, *, axes: Ints | None = None) -> Type:
    """Puts the axes in the order `axes`, which names each once. None reverses them."""
    return data.with_shape(data.shape[axis] for axis in permutation(data.rank, axes))


@operator("broadcast_to", Fusion.BROADCAST, precision=Precision.FOLLOW)
def broadcast_to(data: TensorType, *, shape: Ints, dtype: DType = "") -> Type:
    """Stretches to `shape` by NumPy's rule. `dtype` is empty or the input's."""
    common_dtype(data, data.with_dtype(dtype))
    require_stretches(data.shape, stated_shape(shape))
    return data.with_shape(shape)


@operator("broadcast_to_like", Fusion.BROADCAST, precision=Precision.FOLLOW)
def broadcast_to_like(data: TensorType, broadcast_type: TensorType) -> Type:
    """Stretches to the shape of `broadcast_type`, which has the same dtype."""
    common_dtype(data, broadcast_type)
    require_stretches(data.shape, broadcast_type.shape)
    return broadcast_type


@operator("tile", Fusion.BROADCAST, precision=Precision.FOLLOW)
def tile(data: TensorType, *, reps: Ints) -> TensorType:
    """Repeats the whole tensor `reps[i]` times along axis i. The shorter of shape and `reps` gets ones in front."""
    require(all(count >= 0 for count in reps), f"reps must not be negative, but is {list(reps)}")
    pairs = zip(with_rank(data.shape, len(reps)), with_rank(reps, data.rank))
    return data.with_shape(size * count for size, count in pairs)


@operator("repeat", Fusion.BROADCAST, precision=Precision.FOLLOW)
def repeat(data: TensorType, *, repeats: int, axis: int | None = None) -> TensorType:
    """Repeats each element `repeats` times along `axis`. None flattens the input first."""
    require(repeats >= 0, f"repeats must not be negative, but is {repeats}")
    if axis is None:
        return data.with_shape([dims.product(data.shape) * repeats])
    axis = dims.normalize_axis(axis, data.rank)
    return data.with_shape(replace_dim(data.shape, axis, data.shape[axis] * repeats))


def common_shape(shapes: Sequence[Shape]) -> Shape | None:
    """The one shape that all of `shapes` describe, as exactly as they tell it. None if they disagree."""
    result = shapes[0]
    for shape in shapes[1:]:
        if not dims.shapes_may_equal(result, shape):
            return None
        result = tuple(new if isinstance(new, int) or old == dims.ANY else old for old, new in zip(result, shape))
    return result


def dtype_of_all(tensors: Tensors) -> str:
    require(tensors, "the tuple must hold at least one tensor")
    return common_dtype(*tensors)


def _shapes(tensors: Tensors) -> str:
    return ", ".join(dict.fromkeys(dims.show(tensor.shape) for tensor in tensors))


@operator("concatenate", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def concatenate(data: Tensors, *, axis: int = 0) -> Type:
    """Joins a tuple of tensors along `axis`. They agree in dtype, rank and every other dimension."""
    dtype = dtype_of_all(data)
    require(len({tensor.rank for tensor in data}) == 1, f"the shapes {_shapes(data)} differ in rank")
    axis = dims.normalize_axis(axis, data[0].rank)
    others = common_shape([replace_dim(tensor.shape, axis) for tensor in data])
    if others is None:
        raise RelayError(f"the shapes {_shapes(data)} may differ only along axis {axis}")
    return TensorType(insert_dims(others, axis, sum(tensor.shape[axis] for tensor in data)), dtype)


@operator("stack", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def stack(data: Tensors, *, axis: int = 0) -> Type:
    """Joins a tuple of tensors of one type along a new axis."""
    dtype = dtype_of_all(data)
    shape = common_shape([tensor.shape for tensor in data])
    if shape is None:
        raise RelayError(f"the shapes {_shapes(data)} differ")
    return TensorType(insert_dims(shape, axis, len(data)), dtype)


def grid_axes(count: int, indexing: str) -> Ints:
    """The axis along which each input of `meshgrid` varies."""
    return (1, 0, *range(2, count)) if indexing == "xy" and count > 1 else tuple(range(count))


@operator("meshgrid", Fusion.INJECTIVE)
def meshgrid(data: Tensors, *, indexing: Literal["ij", "xy"] = "ij") -> Type:
    """Stretches each of a tuple of vectors or scalars over the grid that they span. "xy" swaps its first two axes."""
    dtype = dtype_of_all(data)
    require(all(tensor.rank <= 1 for tensor in data), f"the inputs must be vectors or scalars, not {_shapes(data)}")
    shape = [dims.product(data[axis].shape) for axis in grid_axes(len(data), indexing)]
    return TupleType([TensorType(shape, dtype)] * len(data))
