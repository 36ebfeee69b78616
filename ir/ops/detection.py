"""Object detection: anchors, decoding of boxes, and non-maximum suppression."""

from typing import Literal

from relay.ir import dims
from relay.ir.attrs import Floats
from relay.ir.dims import ANY, Dim
from relay.ir.errors import require
from relay.ir.op import Fusion, operator
from relay.ir.ops.constraints import (
    common_dtype,
    require_float,
    require_integer,
    require_one_value,
    require_rank,
    require_shape,
)
from relay.ir.types import TensorType, TupleType, Type


def _require_numbers(**inputs: TensorType) -> None:
    for name, tensor in inputs.items():
        require_one_value(tensor, name)


def _require_positive(**lists: Floats) -> None:
    for name, values in lists.items():
        require(values and all(value > 0 for value in values), f"{name} must be positive numbers, not {list(values)}")


def _require_records(data: TensorType, id_index: int, score_index: int, coord_start: int | None = None) -> None:
    """Checks that `data` is (batch, box, field), and has the fields that the attributes point to."""
    require_rank(data, 3, "data")
    fields = [("id_index", max(id_index, 0), 1), ("score_index", score_index, 1), ("coord_start", coord_start, 4)]
    for name, start, count in fields:
        if start is not None:
            fits = start >= 0 and (not isinstance(data.shape[2], int) or start + count <= data.shape[2])
            require(fits, f"{name}={start} is out of range for {data}")


def _int32(*shape: Dim) -> TensorType:
    return TensorType(shape, "int32")


@operator("vision.multibox_prior")
def multibox_prior(
    data: TensorType,
    *,
    sizes: Floats = (1.0,),
    ratios: Floats = (1.0,),
    steps: Floats = (-1.0, -1.0),
    offsets: Floats = (0.5, 0.5),
    clip: bool = False,
) -> Type:
    """SSD's anchors for an NCHW feature map, as `(1, anchors, 4)` corners (left, top, right, bottom).

    Each pixel has a box for each of `sizes`, then one of the first size for each of `ratios` but the first. Centres
    are at `(pixel + offsets) * steps`, in (y, x) order; a step that is not positive is one over the map's extent.
    `clip` limits the corners to [0, 1].
    """
    require_rank(data, 4, "data")
    _require_positive(sizes=sizes, ratios=ratios)
    require(len(steps) == len(offsets) == 2, "steps and offsets must each be two numbers")
    return data.with_shape((1, dims.product(data.shape[2:]) * (len(sizes) + len(ratios) - 1), 4))


@operator("vision.multibox_transform_loc")
def multibox_transform_loc(
    cls_prob: TensorType,
    loc_pred: TensorType,
    anchor: TensorType,
    *,
    clip: bool = True,
    threshold: float = 0.01,
    variances: Floats = (0.1, 0.1, 0.2, 0.2),
    keep_background: bool = False,
) -> Type:
    """Decodes SSD's predictions into `(detections, counts)`, where a detection is (class, score, four corners).

    `cls_prob` is `(batch, classes, anchors)`, `loc_pred` is `(batch, anchors * 4)` and `anchor` is `(1, anchors, 4)`.
    An anchor takes its best class, or the background, class 0, if that scores under `threshold`. Without
    `keep_background`, class 0 does not compete, its anchors are dropped and the other classes count from 0. Rows past
    the count are zero.
    """
    require_rank(cls_prob, 3, "cls_prob")
    require_float(cls_prob, "cls_prob")
    batch, classes, anchors = cls_prob.shape
    require(classes != 0 and anchors != 0, f"cls_prob must have classes and anchors, but is {cls_prob}")
    require_shape(loc_pred, (batch, anchors * 4), "loc_pred")
    require_shape(anchor, (ANY, anchors, 4), "anchor")
    require(len(variances) == 4, f"variances must be four numbers, not {list(variances)}")
    return TupleType((TensorType((batch, anchor.shape[1], 6), common_dtype(cls_prob, loc_pred)), _int32(batch)))


@operator("vision.proposal")
def proposal(
    cls_prob: TensorType,
    bbox_pred: TensorType,
    im_info: TensorType,
    *,
    scales: Floats = (4.0, 8.0, 16.0, 32.0),
    ratios: Floats = (0.5, 1.0, 2.0),
    feature_stride: int = 16,
    threshold: float = 0.7,
    rpn_pre_nms_top_n: int = 6000,
    rpn_post_nms_top_n: int = 300,
    rpn_min_size: int = 16,
    iou_loss: bool = False,
) -> Type:
    """Faster R-CNN's region proposals: `rpn_post_nms_top_n` rows of (image, left, top, right, bottom) for each image.

    With an anchor for each ratio and scale, `cls_prob` is `(batch, 2 * anchors, height, width)`, background first, and
    `bbox_pred` is `(batch, 4 * anchors, height, width)`: shifts of the centre and log-scales, or with `iou_loss`,
    shifts of the corners. `im_info` has each image's (height, width, scale). Boxes under `rpn_min_size` times the scale
    rank last. Of the best `rpn_pre_nms_top_n`, those that overlap a better one by more than `threshold` are dropped,
    and the rest repeat to fill the result.
    """
    require_rank(cls_prob, 4, "cls_prob")
    require_float(cls_prob, "cls_prob")
    _require_positive(scales=scales, ratios=ratios)
    require(feature_stride > 0 and rpn_post_nms_top_n > 0, "feature_stride and rpn_post_nms_top_n must be positive")
    batch, _, height, width = cls_prob.shape
    anchors = len(scales) * len(ratios)
    require_shape(cls_prob, (batch, 2 * anchors, height, width), "cls_prob")
    require_shape(bbox_pred, (batch, 4 * anchors, height, width), "bbox_pred")
    require_shape(im_info, (batch, 3), "im_info")
    return TensorType((batch * rpn_post_nms_top_n, 5), common_dtype(cls_prob, bbox_pred))


@operator("vision.get_valid_counts")
def get_valid_counts(
    data: TensorType, threshold: TensorType, *, score_threshold: None = None, id_index: int = 0, score_index: int = 1
) -> Type:
    """Moves to the front the boxes that score over `threshold` and whose class is not negative.

    `data` is `(batch, boxes, fields)`, and has no class if `id_index` is negative. The result is
    `(counts, boxes, their indices)`, with -1 past the count.
    """
    _require_records(data, id_index, score_index)
    _require_numbers(threshold=threshold)
    return TupleType((_int32(data.shape[0]), data, _int32(*data.shape[:2])))


@operator("vision.non_max_suppression")
def non_max_suppression(
    data: TensorType,
    valid_count: TensorType,
    indices: TensorType,
    max_output_size: TensorType,
    iou_threshold: TensorType,
    *,
    force_suppress: bool = False,
    top_k: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = 0,
    return_indices: bool = True,
    invalid_to_bottom: bool = False,
) -> Type:
    """Sorts the first `valid_count` boxes of each image by score, and fills with -1 those that are suppressed.

    A box is suppressed if it is not among the `top_k` best, if `max_output_size` are already kept (a negative number
    sets neither limit), or if its score is positive and it overlaps a kept box of its class (of any, with
    `force_suppress`) by `iou_threshold` or more. A threshold that is not positive leaves the boxes as they are.
    `invalid_to_bottom` moves rows that start with a negative number to the end. With `return_indices` the result is
    instead the kept boxes' entries in `indices`, padded with -1, and their `(batch, 1)` counts.
    """
    _require_records(data, id_index, score_index, coord_start)
    require_integer(valid_count, "valid_count")
    require_shape(valid_count, data.shape[:1], "valid_count")
    _require_numbers(max_output_size=max_output_size, iou_threshold=iou_threshold)
    if not return_indices:
        return data
    require_shape(indices, data.shape[:2], "indices")
    return TupleType((_int32(*data.shape[:2]), _int32(data.shape[0], 1)))


@operator("vision.all_class_non_max_suppression")
def all_class_non_max_suppression(
    boxes: TensorType,
    scores: TensorType,
    max_output_boxes_per_class: TensorType,
    iou_threshold: TensorType,
    score_threshold: TensorType,
    *,
    output_format: Literal["onnx", "tensorflow"] = "onnx",
) -> Type:
    """Suppression in each class of `(batch, classes, boxes)` scores, among boxes that score over `score_threshold`.

    An overlap of `iou_threshold` or more suppresses; a threshold that is not positive selects nothing, and such a
    maximum sets no limit. "onnx" gives rows of (image, class, box) and their count. "tensorflow" gives, for each
    image, rows of (class, box), their scores and their count. Rows past a count are zero.
    """
    require_rank(scores, 3, "scores")
    require_shape(boxes, (scores.shape[0], scores.shape[2], 4), "boxes")
    _require_numbers(
        max_output_boxes_per_class=max_output_boxes_per_class,
        iou_threshold=iou_threshold,
        score_threshold=score_threshold,
    )
    batch, rows = boxes.shape[0], scores.shape[1] * boxes.shape[1]
    if output_format == "onnx":
        return TupleType((TensorType((batch * rows, 3), "int64"), TensorType((1,), "int64")))
    selected = TensorType((batch, rows, 2), "int64")
    return TupleType((selected, TensorType((batch, rows), "float32"), TensorType((batch,), "int64")))


@operator("vision.regular_non_max_suppression")
def regular_non_max_suppression(
    boxes: TensorType,
    scores: TensorType,
    *,
    max_detections_per_class: int,
    max_detections: int,
    num_classes: int,
    iou_threshold: float,
    score_threshold: float,
) -> Type:
    """TFLite's suppression in each of the last `num_classes` classes of `(batch, boxes, classes)` scores.

    Boxes must score `score_threshold` or more, and an overlap of more than `iou_threshold` suppresses. The result is
    the best `max_detections` of each image as float32 `(boxes, classes, scores)`, padded with zeros, and their counts.
    """
    require_rank(scores, 3, "scores")
    require_shape(boxes, (*scores.shape[:2], 4), "boxes")
    fits = num_classes >= 0 and (not isinstance(scores.shape[2], int) or num_classes <= scores.shape[2])
    require(fits, f"num_classes={num_classes} is out of range for scores of type {scores}")
    require(min(max_detections, max_detections_per_class) >= 0, "a maximum number of detections is negative")
    detections = TensorType((boxes.shape[0], max_detections), "float32")
    return TupleType((detections.with_shape((*detections.shape, 4)), detections, detections, _int32(boxes.shape[0])))


@operator("vision.yolo_reorg", Fusion.INJECTIVE)
def yolo_reorg(data: TensorType, *, stride: int = 1) -> Type:
    """Darknet's reorganisation of `(N, C, H, W)` into `(N, C * s * s, H / s, W / s)`, where `s` is `stride`.

    It views each image as `(C / (s * s), H, s, W, s)` and moves the two axes of size `s` to the front.
    """
    require_rank(data, 4, "data")
    require(stride > 0, f"stride must be positive, not {stride}")
    batch, channels, height, width = data.shape
    divides = dims.shapes_may_equal((channels % stride**2, height % stride, width % stride), (0, 0, 0))
    require(divides, f"the channels of {data} must be a multiple of {stride**2}, and its height and width of {stride}")
    return data.with_shape((batch, channels * stride**2, height // stride, width // stride))
