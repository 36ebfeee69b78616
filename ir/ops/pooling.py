"""Pools: the maximum or the average of each window."""

from collections.abc import Mapping
from functools import partial
from typing import Any, NamedTuple

from relay.ir import dims
from relay.ir.attrs import Dims, Ints
from relay.ir.declaration import REQUIRED, AttributeTable, Fusion, Precision
from relay.ir.dims import Shape
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.ops.constraints import common_dtype, require_length, require_shape, require_sizes
from relay.ir.ops.layout import parse_layout
from relay.ir.ops.windows import Window, make_window, spatial_axes
from relay.ir.types import TensorType, Type


class Pool(NamedTuple):
    axes: tuple[int, ...]
    """The positions of the spatial axes."""
    shape: Shape
    """The shape of the result."""
    window: Window | None
    """None for an adaptive pool."""


def _pooled_axes(shape: Shape, rank: int, layout: str, out_layout: str) -> tuple[int, ...]:
    require(out_layout in ("", layout), f'out_layout "{out_layout}" must be empty or the same as layout "{layout}"')
    parsed = parse_layout(layout)
    axes = parsed.axes(spatial_axes(rank))
    parsed.require_fit(shape[: len(parsed.letters)])  # As in TVM, there may be more axes than the layout names.
    return axes


def _replace_lengths(shape: Shape, axes: tuple[int, ...], lengths: Shape) -> Shape:
    return tuple(lengths[axes.index(axis)] if axis in axes else dim for axis, dim in enumerate(shape))


def plan_pool(
    shape: Shape,
    pool_size: Ints,
    strides: Ints,
    dilation: Ints,
    padding: Ints,
    layout: str,
    out_layout: str,
    ceil_mode: bool,
    **_: object,
) -> Pool:
    """Checks and lays out a sliding pool over data of `shape`, given its attributes."""
    axes = _pooled_axes(shape, len(pool_size), layout, out_layout)
    window = make_window(pool_size, strides, dilation or (1,) * len(axes), padding)  # TVM's gradients leave it empty.
    lengths = tuple(along.positions(shape[axis], ceil_mode) for axis, along in zip(axes, window))
    return Pool(axes, _replace_lengths(shape, axes, lengths), window)


def plan_adaptive_pool(shape: Shape, rank: int, output_size: Dims | None, layout: str, out_layout: str) -> Pool:
    """Of `m` results along `n` elements, the one at `i` pools from floor(i * n / m) to before ceil((i + 1) * n / m)."""
    axes = _pooled_axes(shape, rank, layout, out_layout)
    if not output_size:
        return Pool(axes, shape, None)
    lengths = output_size * rank if len(output_size) == 1 else output_size
    require_sizes(lengths, rank, "output_size")
    require(all(shape[axis] != 0 for axis in axes), f"the shape {dims.show(shape)} has nothing to pool")
    return Pool(axes, _replace_lengths(shape, axes, lengths), None)


def list_pool_attributes(kind: str, rank: int) -> AttributeTable:
    return {
        "pool_size": (Ints, REQUIRED),
        "strides": (Ints, (1,) * rank),
        "dilation": (Ints, (1,) * rank),
        "padding": (Ints, (0,) * rank),
        **_list_layouts(rank),
        "ceil_mode": (bool, False),
        **({"count_include_pad": (bool, False)} if kind == "avg" else {}),
    }


def _list_layouts(rank: int) -> AttributeTable:
    return {"layout": (str, "NC" + spatial_axes(rank)), "out_layout": (str, "")}


def infer_pool(rank: int, data: TensorType, attrs: Mapping[str, Any]) -> TensorType:
    require_length(attrs["pool_size"], rank, "pool_size")
    return data.with_shape(plan_pool(data.shape, **attrs).shape)


def _infer_global_pool(data: TensorType, **layouts: str) -> Type:
    return data.with_shape(plan_adaptive_pool(data.shape, 2, (1,), **layouts).shape)


def _infer_gradient(grad: TensorType, data: TensorType, **attrs: Any) -> Type:
    require_shape(grad, infer_pool(2, data, attrs).shape, "grad")
    common_dtype(grad, data)
    return data


_SLIDING = {
    "max": """The maximum of each window. Padding never wins; a window with no data gives the least finite value.

`padding` is one number, one for each axis, or all befores and then all afters. In `ceil_mode` the number of
windows is rounded up. `layout` must not split a spatial axis, and `out_layout` must be empty or the same.""",
    "avg": """The average of each window, which is placed as a max pool's is. Integers round towards zero.

With `count_include_pad`, padding counts as zeros, but what `ceil_mode` adds past it never does. A window with
no data gives zero.""",
}
_ADAPTIVE = """The {} of windows that are spread evenly, so that the spatial axes get `output_size`.

That is one size for each axis, one for all, or none to keep the input's. Neighbouring windows may overlap."""

_anchor = partial(operator, fusion=Fusion.ANCHOR)


def _declare_of_rank(kind: str, rank: int, word: str, precision: Precision) -> None:
    declare = partial(_anchor, spatial_rank=rank)
    sliding, adaptive = list_pool_attributes(kind, rank), {"output_size": (Dims | None, ()), **_list_layouts(rank)}

    @declare(f"nn.{kind}_pool{rank}d", doc=_SLIDING[kind], shares=sliding, precision=Precision.FOLLOW)
    def infer_sliding(data: TensorType, **attrs: Any) -> Type:
        return infer_pool(rank, data, attrs)

    @declare(f"nn.adaptive_{kind}_pool{rank}d", doc=_ADAPTIVE.format(word), shares=adaptive, precision=precision)
    def infer_adaptive(data: TensorType, **attrs: Any) -> Type:
        return data.with_shape(plan_adaptive_pool(data.shape, rank, **attrs).shape)


# An average over a whole image is a long sum, which a narrow float would spoil.
for _kind, _word, _precision, _ties in (
    ("max", "maximum", Precision.FOLLOW, " Of equal maxima, the first in the window's first row that has one gets it."),
    ("avg", "average", Precision.NEVER, ""),
):
    for _rank in (1, 2, 3):
        _declare_of_rank(_kind, _rank, _word, _precision)
    _doc = f"The {_word} over H and W, which get size 1."
    _anchor(f"nn.global_{_kind}_pool2d", doc=_doc, shares=_list_layouts(2), precision=_precision)(_infer_global_pool)
    _doc, _shares = f"The gradient of `nn.{_kind}_pool2d`.{_ties}", list_pool_attributes(_kind, 2)
    _anchor(f"nn.{_kind}_pool2d_grad", doc=_doc, shares=_shares, spatial_rank=2, short_padding=True)(_infer_gradient)
