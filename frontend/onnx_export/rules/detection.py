"""Object detection. A box is four numbers: two opposite corners."""

import math
from typing import Any

import numpy as np

from relay.frontend.onnx_export.rule import dtype_of, node, rank_of, rule
from relay.frontend.onnx_export.sizes import scalar, sizes
from relay.frontend.onnx_export.tensors import (
    as_float,
    broadcast_tensor,
    gather_elements,
    make_coordinates,
    make_iota,
    pad_tensor,
    repeat_step,
    reshape_tensor,
    where,
)
from relay.interp.kernel import kernels
from relay.ir import dims
from relay.ir.attrs import Floats
from relay.ir.build import call, const, const_like, tensor_type, tuple_of
from relay.ir.composites.reductions import widen_for_sum
from relay.ir.composites.shapes import cast_to, cut
from relay.ir.dims import ANY, Dim
from relay.ir.errors import require
from relay.ir.nodes import Expr
from relay.ir.types import TensorType, Type


def _both(first: Expr, *others: Expr) -> Expr:
    return call("logical_and", first, _both(*others)) if others else first


def _field(records: Expr, index: int) -> Expr:
    return gather_elements(records, scalar(index), axis=-1)


def _column(values: Expr) -> Expr:
    return call("expand_dims", values, axis=-1)


def _number(given: Expr, dtype: str) -> Expr:
    return cast_to(reshape_tensor(given, ()), dtype)


def _exceeds(values: Expr, threshold: Expr) -> Expr:
    """In a dtype that holds both."""
    return cast_to(values, "float64") > _number(threshold, "float64")


def _count(marks: Expr, dtype: str) -> Expr:
    return call("sum", cast_to(marks, dtype), axis=[1])


def _masked(rows: Expr, keep: Expr, filler: int) -> Expr:
    return where(_column(keep) if rank_of(rows) == 3 else keep, rows, const_like(filler, rows))


def _compact_rows(rows: Expr, keep: Expr, filler: int) -> Expr:
    """For each image, the rows that `keep` marks and then `filler`."""
    order = call("argsort", cast_to(keep, "int32"), axis=1, is_ascend=False, dtype="int64")
    return _reordered(_masked(rows, keep, filler), order)


def _reordered(rows: Expr, order: Expr) -> Expr:
    return call("gather", rows, broadcast_tensor(_column(order), sizes(rows)) if rank_of(rows) == 3 else order, axis=1)


@rule("vision.multibox_prior")
def multibox_prior(result: TensorType, data: Expr, **attrs: Any) -> Expr:
    """The anchors depend on the size of the map alone, so they are a constant."""
    height, width = tensor_type(data).shape[2:]
    require(dims.is_static((height, width)), "the height and the width must be known")
    empty = np.empty(TensorType((0, 0, height, width)).concrete_shape)
    return const(kernels()["vision.multibox_prior"](empty, **attrs), result.dtype)


@rule("vision.multibox_transform_loc")
def multibox_transform_loc(
    result: Type,
    cls_prob: Expr,
    loc_pred: Expr,
    anchor: Expr,
    *,
    clip: bool,
    threshold: float,
    variances: Floats,
    keep_background: bool,
) -> Expr:
    chances = widen_for_sum(cls_prob)
    if not keep_background:
        chances = where(make_coordinates(chances, 1) < 1, const_like(-math.inf, chances), chances)
    scores = call("max", chances, axis=[1])
    classes = where(scores < threshold, const(0, "int32"), call("argmax", chances, axis=[1]))
    labels = classes if keep_background else classes - 1

    steps = widen_for_sum(reshape_tensor(loc_pred, (*sizes(scores), 4)))
    steps = steps * const_like(variances, steps)
    low, high = (cast_to(cut(cut(anchor, 0, 0, 1), 2, n, n + 2), dtype_of(steps)) for n in (0, 2))
    centres = (low + high) / 2 + cut(steps, 2, 0, 2) * (high - low)
    half_sides = call("exp", cut(steps, 2, 2, 4)) * (high - low) / 2
    boxes = call("concatenate", tuple_of([centres - half_sides, centres + half_sides]), axis=2)
    fields = _column(labels), _column(scores), call("clip", boxes, a_min=0, a_max=1) if clip else boxes
    detections = call("concatenate", tuple_of(cast_to(each, dtype_of(cls_prob)) for each in fields), axis=2)
    return tuple_of([_compact_rows(detections, labels >= 0, 0), _count(labels >= 0, "int32")])


@rule("vision.get_valid_counts")
def get_valid_counts(
    result: Type, data: Expr, threshold: Expr, *, score_threshold: None, id_index: int, score_index: int
) -> Expr:
    valid = _exceeds(_field(data, score_index), threshold)
    if id_index >= 0:
        valid = _both(valid, _field(data, id_index) >= 0)
    places = cast_to(broadcast_tensor(make_coordinates(valid, 1), sizes(valid)), "int32")
    return tuple_of([_count(valid, "int32"), _compact_rows(data, valid, -1), _compact_rows(places, valid, -1)])


def _overlaps(boxes: Expr, one: Dim) -> Expr:
    """The intersection over union of the box `one` with each in its image. All have their lower corner first."""

    def area(low: Expr, high: Expr) -> Expr:
        sides = call("nn.relu", high - low)
        return _field(sides, 0) * _field(sides, 1)

    lows, highs = cut(boxes, 2, 0, 2), cut(boxes, 2, 2, 4)
    low, high = _own(lows, one), _own(highs, one)
    shared = area(call("maximum", low, lows), call("minimum", high, highs))
    union = area(low, high) + area(lows, highs) - shared
    return shared / where(union > 0, union, const_like(1, union))


def _own(values: Expr, one: Dim) -> Expr:
    return gather_elements(values, reshape_tensor(scalar(one), (1,)), axis=1)


@rule("vision.non_max_suppression")
def non_max_suppression(
    result: Type,
    data: Expr,
    valid_count: Expr,
    indices: Expr,
    max_output_size: Expr,
    iou_threshold: Expr,
    *,
    force_suppress: bool,
    top_k: int,
    coord_start: int,
    score_index: int,
    id_index: int,
    return_indices: bool,
    invalid_to_bottom: bool,
) -> Expr:
    """A loop over the boxes, since NonMaxSuppression cannot read a box's class from the data."""
    scores = cast_to(_field(data, score_index), "float64")
    places, limit = make_coordinates(scores, 1), _number(max_output_size, "int64")
    is_valid = places < _column(cast_to(valid_count, "int64"))
    threshold = _number(iou_threshold, "float64")
    keys = where(_both(is_valid, call("equal", scores, scores)), scores, const_like(-math.inf, scores))
    order = where(threshold > 0, call("argsort", keys, axis=1, is_ascend=False, dtype="int64"), places)
    ranked = _reordered(data, order)
    corners = [as_float(cut(ranked, 2, coord_start + n, coord_start + n + 2)) for n in (0, 2)]
    boxes = call("concatenate", tuple_of([call("minimum", *corners), call("maximum", *corners)]), axis=2)
    classes = _field(ranked, id_index) if id_index >= 0 else call("zeros_like", scores)

    def step(turn: Dim, alive: Expr, boxes: Expr, classes: Expr, threshold: Expr) -> list[Expr]:
        is_near = cast_to(_overlaps(boxes, turn), "float64") >= threshold
        loses = _both(make_coordinates(alive, 1) > scalar(turn), is_near)
        if not force_suppress:
            loses = _both(loses, call("equal", classes, _own(classes, turn)))
        loses = _both(loses, _own(alive, turn), _own(classes, turn) >= 0)
        return [_both(alive, call("logical_not", loses)), boxes, classes, threshold]

    counts, competes = _both(is_valid, places < top_k) if top_k > 0 else is_valid, _field(ranked, score_index) > 0
    turns = min(top_k, n) if top_k > 0 and isinstance(n := sizes(data)[1], int) else sizes(data)[1]
    alive, *_ = repeat_step(turns, step, _both(counts, competes), boxes, classes, threshold)
    has_room = call("logical_or", limit < 0, call("cumsum", cast_to(alive, "int64"), axis=1, exclusive=True) < limit)
    kept = _both(call("logical_or", alive, _both(counts, call("logical_not", competes))), has_room)
    kept = where(threshold > 0, kept, is_valid)
    if return_indices:
        chosen = cast_to(_reordered(indices, order), "int32")
        kept = _both(kept, chosen >= 0)
        return tuple_of([_compact_rows(chosen, kept, -1), _column(_count(kept, "int32"))])
    rows = _masked(ranked, kept, -1)
    return _compact_rows(rows, _field(rows, 0) >= 0, -1) if invalid_to_bottom else rows


@rule("vision.all_class_non_max_suppression")
def all_class_non_max_suppression(
    result: Type,
    boxes: Expr,
    scores: Expr,
    max_output_boxes_per_class: Expr,
    iou_threshold: Expr,
    score_threshold: Expr,
    *,
    output_format: str,
) -> Expr:
    require("float64" not in (dtype_of(boxes), dtype_of(scores)), "NonMaxSuppression computes in float32")
    batch, classes, count = sizes(scores)
    threshold, limit = _number(iou_threshold, "float32"), _number(max_output_boxes_per_class, "int64")
    is_eligible, lowest = _both(_exceeds(scores, score_threshold), threshold > 0), const(-math.inf, "float32")
    # ONNX suppresses above its threshold, and Relay at it too, so it gets the float just below.
    numbers = where(limit > 0, limit, scalar(count)), call("clip", threshold * (1 - 2**-24), a_min=0, a_max=1), lowest
    inputs = cast_to(boxes, "float32"), where(is_eligible, cast_to(scores, "float32"), lowest)
    settings = (reshape_tensor(each, (1,)) for each in numbers)
    chosen = node("NonMaxSuppression", *inputs, *settings, ty=TensorType((ANY, 3), "int64"))
    found, room = sizes(chosen)[0], batch * classes * count
    rows = reshape_tensor(pad_tensor(chosen, [(0, room - found), (0, 0)]), (room, 3))
    if output_format == "onnx":
        return tuple_of([rows, reshape_tensor(scalar(found), (1,))])
    counts = _count(call("equal", _column(make_iota(batch)), _field(chosen, 0)), "int64")
    is_used = make_iota(classes * count) < _column(counts)
    firsts = _column(call("cumsum", counts, axis=0, exclusive=True))
    rows = call("take", rows, firsts + make_iota(classes * count), axis=0)
    their_scores = call("adv_index", tuple_of([inputs[1], *(_field(rows, n) for n in range(3))]))
    return tuple_of([_masked(cut(rows, 2, 1, 3), is_used, 0), _masked(their_scores, is_used, 0), counts])
