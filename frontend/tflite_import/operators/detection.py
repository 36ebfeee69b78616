"""Suppression of overlapping boxes, as a loop that picks one box in each turn."""

import math
from collections.abc import Callable

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor
from relay.frontend.tflite_import.operators.slices import make_range
from relay.ir.build import call, const, tensor_type, tuple_of
from relay.ir.composites.shapes import cut, fields_of, reshape_to, transpose_to
from relay.ir.errors import require
from relay.ir.loops import Carried, build_loop
from relay.ir.nodes import Expr, Var
from relay.ir.types import TensorType

_OUT = const(-math.inf, "float32")
"""The score of a box that cannot be picked."""


def _take_rows(data: Expr, rows: Expr) -> Expr:
    return call("take", data, rows, axis=0, mode="clip")


def _measure_overlaps(boxes: Expr, one: Expr) -> Expr:
    """The intersection over union of the box `one` with each. All have their lower corner first."""

    def measure_area(low: Expr, high: Expr) -> Expr:
        height, width = fields_of(call("split", call("nn.relu", high - low), indices_or_sections=2, axis=-1))
        return height * width

    lows, highs = cut(boxes, 1, 0, 2), cut(boxes, 1, 2, 4)
    low, high = _take_rows(lows, one), _take_rows(highs, one)
    shared = measure_area(call("maximum", low, lows), call("minimum", high, highs))
    union = measure_area(low, high) + measure_area(lows, highs) - shared
    return reshape_to(call("where", union > 0, shared / union, shared), (-1,))


def _pick_boxes(
    boxes: Expr, scores: Expr, most: int | Expr, is_too_near: Callable[[Expr], Expr], most_of_class: int | None = None
) -> tuple[Expr, Expr]:
    """The best `most` that stay, as positions in the (classes, boxes) `scores` and then -1, and their count.

    Of equal scores, the first is picked first.
    """
    classes, length = tensor_type(scores).concrete_shape
    blank = call("full", const(-1, "int32"), shape=[most] if isinstance(most, int) else reshape_to(most, (1,)))
    count, picks = Var("count", TensorType((), "int32")), Var("picks", blank.checked_type)
    live, corners = Var("scores", scores.checked_type), Carried.keep("boxes", boxes)

    best = reshape_to(call("argmax", flat := reshape_to(live, (classes * length,))), ())
    its_class, its_box = best / length, call("mod", best, const(length, "int32"))
    positions = make_range(0, length)
    leaves = call("logical_or", is_too_near(_measure_overlaps(corners.var, its_box)), call("equal", positions, its_box))
    if most_of_class is not None:
        is_of_class = call("equal", call("floor_divide", picks, const(length, "int32")), its_class)
        leaves = call("logical_or", leaves, call("sum", is_of_class.astype("int32")) >= most_of_class - 1)
    rest = call("where", leaves, _OUT, _take_rows(live, its_class))
    carried = [
        Carried(picks, blank, call("scatter_nd", picks, reshape_to(count, (1,)), best)),
        Carried(count, const(0, "int32"), count + 1),
        Carried(live, scores, call("scatter_nd", live, reshape_to(its_class, (1,)), rest)),
        corners,
    ]
    goes_on = call("logical_and", count < most, _take_rows(flat, best) > _OUT)
    picked, found = build_loop(goes_on, carried, [picks, count])
    return picked, found


def _clear_unpicked(picks: Expr, rows: Expr) -> Expr:
    is_picked = call("expand_dims", picks >= 0, axis=1, num_newaxis=tensor_type(rows).rank - 1)
    return call("where", is_picked, rows, const(0, tensor_type(rows).dtype))


@converter("NON_MAX_SUPPRESSION_V4", "NON_MAX_SUPPRESSION_V5")
def non_max_suppression(
    layer: Layer,
    boxes: LayerTensor,
    scores: LayerTensor,
    most: LayerTensor,
    overlap: LayerTensor,
    least_score: LayerTensor,
    softness: LayerTensor | None = None,
) -> list[Expr]:
    """The indices of the boxes that stay, in V5 their scores too, and their count. Zeros fill both up to `most`."""
    require(not (softness and softness.array.any()), "soft suppression is not supported")
    limit, (length,) = layer.size_from(most, 1, 0), scores.sizes(1)
    require(length and (isinstance(limit, Expr) or limit > 0), "the numbers of boxes must be positive")
    corners = fields_of(call("split", boxes.reshape(length, 4).expr, indices_or_sections=2, axis=1))
    upright = call("concatenate", tuple_of(call(name, *corners) for name in ("minimum", "maximum")), axis=1)
    eligible = reshape_to(call("where", scores.expr > least_score.expr, scores.expr, _OUT), (1, length))
    picks, count = _pick_boxes(upright, eligible, limit, lambda ratio: ratio >= reshape_to(overlap.expr, ()))
    columns = [picks, _take_rows(scores.expr, picks)] if softness else [picks]
    return [*(_clear_unpicked(picks, column) for column in columns), count]


def _decode_boxes(layer: Layer, offsets: LayerTensor, anchors: LayerTensor) -> Expr:
    """From centers and sizes relative to the anchors, to corners. The runtimes compute in float64."""
    (_, length, width), scales = offsets.sizes(3), [layer.options[f"{name}_scale"] for name in "yxhw"]
    require(width >= 4 and anchors.sizes(2) == (length, 4), "each box needs four offsets and an anchor of four numbers")
    dtype = "float32" if layer.follows_tvm else "float64"
    scaled = cut(reshape_to(offsets.real, (length, width)), 1, 0, 4).astype(dtype) / const(scales, dtype)
    (shift, growth), (center, size) = (
        fields_of(call("split", each, indices_or_sections=2, axis=1)) for each in (scaled, anchors.real.astype(dtype))
    )
    center, half = (shift * size + center).astype("float32"), (call("exp", growth) * 0.5 * size).astype("float32")
    return call("concatenate", tuple_of([center - half, center + half]), axis=1)


@converter("custom.TFLite_Detection_PostProcess")
def detection_post_process(layer: Layer, offsets: LayerTensor, scores: LayerTensor, anchors: LayerTensor) -> list[Expr]:
    """The boxes, classes and scores of an SSD's detections, and their count."""
    options, (batch, length, columns) = layer.options, scores.sizes(3)
    counts = [options[key] for key in ("max_detections", "num_classes", "max_classes_per_detection")]
    counts.append(options.get("detections_per_class", 100) if options["use_regular_nms"] else counts[0])
    require(all(1 <= each < 2**31 for each in (*counts, length)), "its numbers of boxes and classes must be positive")
    most, classes, places, most_of_class = map(int, counts)
    require(offsets.shape[:2] == (batch, length) and batch == 1, "it takes one image, with scores for each box")
    require(0 <= columns - classes <= 1, f"{columns} scores do not suit {classes} classes and a background")
    boxes = _decode_boxes(layer, offsets, anchors)
    table = cut(reshape_to(scores.real, (length, columns)), 1, columns - classes, columns)

    def pick(by_class: Expr) -> tuple[Expr, Expr]:
        eligible = call("where", by_class >= options["nms_score_threshold"], by_class, _OUT)
        limit = most_of_class if most_of_class < most else None
        return _pick_boxes(boxes, eligible, most, lambda ratio: ratio > options["nms_iou_threshold"], limit)

    if options["use_regular_nms"]:
        picks, count = pick(by_class := transpose_to(table, [1, 0]))
        rows, shown = picks - picks / length * length, 1
        best, labels = (reshape_to(each, (most, 1)) for each in (call("take", by_class, picks), picks / length))
    else:  # A box competes with its best score, and is then listed once for each of its best classes.
        picks, count = pick(reshape_to(call("max", table, axis=[1]), (1, length)))
        rows, shown = picks, min(places, classes)
        best, labels = fields_of(call("topk", _take_rows(table, rows), k=shown, dtype="int32"))

    def lay_out(part: Expr, *tail: int) -> Expr:
        """The fast form has `places` entries for each pick, and the regular form has the spare ones at the end."""
        spare = [(0, most * (places - 1)), (0, 0)] if options["use_regular_nms"] else [(0, 0), (0, places - shown)]
        widths = spare + [(0, 0)] * len(tail)
        padded = call("nn.pad", _clear_unpicked(picks, part), const(0, "float32"), pad_width=widths)
        return reshape_to(padded, (1, most * places, *tail))

    chosen = call("broadcast_to", reshape_to(_take_rows(boxes, rows), (most, 1, 4)), shape=(most, shown, 4))
    found = reshape_to(count, (1,)).astype("float32")
    return [lay_out(chosen, 4), lay_out(labels.astype("float32")), lay_out(best), found]
