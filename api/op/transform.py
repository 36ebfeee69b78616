"""Builders of the operators that reshape, index and rearrange tensors."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from relay.expr import TupleWrapper, const
from relay.ir.attrs import freeze
from relay.ir.builders import as_expr, is_computed, make
from relay.ir.declaration import REQUIRED
from relay.ir.errors import require
from relay.ir.nodes import Constant, Expr, Tuple
from relay.op.signatures import builder, publish

_Vector = Sequence[int] | Expr

adv_index = builder("adv_index")
argwhere = builder("argwhere")
broadcast_to_like = builder("broadcast_to_like")
cast = builder("cast")
cast_like = builder("cast_like")
collapse_sum_like = builder("collapse_sum_like")
expand_dims = builder("expand_dims")
full_like = builder("full_like")
gather_nd = builder("gather_nd")
invert_permutation = builder("invert_permutation")
layout_transform = builder("layout_transform")
reinterpret = builder("reinterpret")
reshape = builder("reshape")
reshape_like = builder("reshape_like")
reverse_sequence = builder("reverse_sequence")
scatter_elements = builder("scatter_elements")
scatter_nd = builder("scatter_nd")
slice_like = builder("slice_like")
sliding_window = builder("sliding_window")
squeeze = builder("squeeze")
tile = builder("tile")
transpose = builder("transpose")
trilu = builder("trilu")
unravel_index = builder("unravel_index")
where = builder("where")

broadcast_to = builder("broadcast_to", "data shape")
cumprod = builder("cumprod", dtype=None, exclusive=None)
cumsum = builder("cumsum", dtype=None, exclusive=None)
dft = builder("dft", "re_data:real im_data:imaginary ...", results=2)
full = builder("full", shape=())
gather = builder("gather", "data axis indices")
one_hot = builder("one_hot", dtype=REQUIRED)
repeat = builder("repeat", axis=REQUIRED)
reverse = builder("reverse", axis=REQUIRED)
reverse_reshape = builder("contrib_reverse_reshape", "data newshape")
sequence_mask = builder("sequence_mask", mask_value=0)
sparse_reshape = builder("sparse_reshape", "sparse_indices:indices ...", results=2)
sparse_to_dense = builder(
    "sparse_to_dense", "sparse_indices:indices output_shape sparse_values:values default_value", default_value=0
)
take = builder("take", "data indices axis ...")


def arange(start: Any, stop: Any = None, step: Any = None, dtype: str = "float32") -> Expr:
    """Values from `start` up to `stop`, `step` apart. One argument is the end of a range from 0."""
    bounds = (0, start) if stop is None else (start, stop)
    return make("arange", *(as_expr(each, dtype) for each in (*bounds, 1 if step is None else step)), dtype=dtype)


def collapse_sum_to(data: Expr, shape: _Vector) -> Expr:
    """Sums `data` down to `shape`, which broadcasts to the shape of `data`."""
    return make("collapse_sum_to", data, as_expr(shape, "int32"), shape=None if is_computed(shape) else shape)


def matrix_set_diag(data: Expr, diagonal: Expr, k: int | Sequence[int] = 0, align: str = "RIGHT_LEFT") -> Expr:
    """Replaces the diagonal `k`, or the band `(low, high)`. `align` places short diagonals: those above, then below."""
    band = k if isinstance(k, Sequence) else (k,)
    above, _, below = align.partition("_")
    require({above, below} <= {"LEFT", "RIGHT"}, f"matrix_set_diag: align is two of LEFT and RIGHT, not {align}")
    alignment = {"super_diag_right_align": above == "RIGHT", "sub_diag_right_align": below == "RIGHT"}
    return make("matrix_set_diag", data, diagonal, k1=band[0], k2=band[-1], **alignment)


def meshgrid(data: Sequence[Expr], indexing: str = "ij") -> TupleWrapper:
    """One grid of coordinates for each vector of `data`."""
    return TupleWrapper(make("meshgrid", data, indexing=indexing), len(data))


def segment_sum(data: Expr, segment_ids: Expr, num_segments: int | Expr | None = None) -> Expr:
    """Row `i` of the result is the sum of the rows of `data` whose segment is `i`."""
    one = cast_like(const([1]), segment_ids)
    if num_segments:
        rows = cast_like([num_segments] if isinstance(num_segments, Integral) else num_segments, segment_ids)
    else:
        rows = reshape(make("max", segment_ids, axis=0), -1) + one
    row_shape = cast_like(strided_slice(make("shape_of", data, dtype="int32"), [1], [-1], slice_mode="size"), rows)
    positions = transpose(tile(segment_ids, make("concatenate", [reverse(row_shape, 0), one])))
    zeros = make("zeros", shape=make("concatenate", [rows, row_shape]), dtype="float64")
    return scatter_elements(cast_like(zeros, data), positions, data, axis=0, reduction="add")


def sparse_fill_empty_rows(sparse_indices: Expr, sparse_values: Expr, dense_shape: Expr, default_value: Expr) -> Tuple:
    """Gives each empty row one entry of `default_value`. Results: the indices, the values, which rows were empty."""
    call = make("sparse_fill_empty_rows", sparse_indices, sparse_values, dense_shape, default_value)
    indices, values, was_empty = TupleWrapper(call, 3)
    return Tuple((cast_like(indices, sparse_indices), cast_like(values, sparse_values), cast(was_empty, "bool")))


def split(data: Expr, indices_or_sections: int | Sequence[int], axis: int = 0) -> TupleWrapper:
    """Cuts `data` along `axis`, into a number of equal sections or at a list of indices."""
    cuts = freeze(indices_or_sections)
    call = make("split", data, indices_or_sections=cuts, axis=axis)
    require(isinstance(cuts, int | tuple), "split: indices_or_sections must be an integer or a list")
    return TupleWrapper(call, cuts if isinstance(cuts, int) else len(cuts) + 1)


def stft(
    data: Expr,
    n_fft: int,
    hop_length: int | None = None,
    win_length: int | None = None,
    window: Expr | None = None,
    normalized: bool = False,
    onesided: bool = True,
) -> Expr:
    """The short-time Fourier transform. By default the window is `n_fft` ones, and moves by a quarter of that."""
    return make(
        "stft",
        data,
        make("ones", shape=n_fft, dtype="int32") if window is None else window,
        n_fft=n_fft,
        hop_length=n_fft // 4 if hop_length is None else hop_length,
        win_length=n_fft if win_length is None else win_length,
        normalized=normalized,
        onesided=onesided,
    )


def strided_set(data: Expr, v: Expr, begin: _Vector, end: _Vector, strides: _Vector | None = None) -> Expr:
    """`data`, with `v` in place of the slice from `begin` to `end`."""
    return make("strided_set", data, v, begin, end, [1] if strides is None else strides)


def strided_slice(
    data: Expr,
    begin: _Vector,
    end: _Vector,
    strides: _Vector | None = None,
    axes: Sequence[int] | None = None,
    slice_mode: str = "end",
) -> Expr:
    """A slice along `axes`, which are by default the first ones. In the mode "size", `end` holds lengths."""
    strides = freeze(strides) or [1]
    if any(map(is_computed, (begin, end, strides))):
        require(axes is None, "strided_slice: axes cannot be given with bounds that are computed")
        begin, end, strides = (
            as_expr(each.array.tolist() if isinstance(each, Constant) else each) for each in (begin, end, strides)
        )
        sizes = slice_like(cast_like(make("shape_of", data, dtype="int32"), begin), begin)
        from_front = where(begin < cast_like(0, begin), begin + sizes, begin)
        begin = where(from_front >= sizes, sizes, from_front)
    return make("strided_slice", data, begin=begin, end=end, strides=strides, slice_mode=slice_mode, axes=axes)


def unique(data: Expr, is_sorted: bool = True, return_counts: bool = False) -> TupleWrapper:
    """The distinct values, their first indices, the inverse indices, their number, and if asked their counts."""
    return TupleWrapper(make("unique", data, sorted=is_sorted, return_counts=return_counts), 5 if return_counts else 4)


__all__ = publish(globals())
