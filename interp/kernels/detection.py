"""Kernels for object detection. A box is four numbers: two opposite corners."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from relay.interp.kernel import kernel, widen_float
from relay.interp.kernels.sampling import as_float
from relay.ir.attrs import Floats
from relay.ir.errors import require
from relay.ir.tensor import Array

_BATCH = 64
"""How many of the best boxes are compared with all the others at once."""


class Rivalry(NamedTuple):
    """Says which boxes a better one suppresses: those whose overlap with it `exceeds` the threshold."""

    boxes: Array
    exceeds: np.ufunc
    threshold: Array | float
    margin: int = 0
    """It is 1 where a box includes the pixel of its far corner."""
    are_rivals: Callable[[Array, Array], Array] | None = None
    """A further condition on pairs of a better and a worse box."""

    def pairs(self, better: Array, worse: Array) -> tuple[Array, Array]:
        """The positions in `better` and `worse` of each box that suppresses another, and of that other."""
        near, far = self.boxes.take(better, axis=0).T.copy(), self.boxes.take(worse, axis=0).T.copy()
        may = np.ones((len(better), len(worse)), bool)
        if not self.exceeds(0, self.threshold):  # Then only boxes that meet can be rivals, and few pairs do.
            for low, high in ((0, 2), (1, 3)):
                may &= near[low, :, None] <= far[high] + self.margin
                may &= near[high, :, None] + self.margin >= far[low]
        rows, columns = np.divmod(np.flatnonzero(may), len(worse))
        found = self.exceeds(self._overlap(near.take(rows, axis=1), far.take(columns, axis=1)), self.threshold)
        rows, columns = rows[found], columns[found]
        found = self.are_rivals(better[rows], worse[columns]) if self.are_rivals else slice(None)
        return rows[found], columns[found]

    def _overlap(self, first: Array, second: Array) -> Array:
        """Intersection over union, of boxes that are columns."""

        def area(low: Array, high: Array) -> Array:
            width, height = (high - low + self.margin).clip(0, np.inf)
            return width * height

        shared = area(np.maximum(first[:2], second[:2]), np.minimum(first[2:], second[2:]))
        union = area(first[:2], first[2:]) + area(second[:2], second[2:]) - shared
        return shared / np.where(union > 0, union, 1)


def _best_first(scores: Array) -> Array:
    return np.argsort(-scores.astype(np.float64), kind="stable")


def _suppress(candidates: Array, rivalry: Rivalry, limit: int) -> Array:
    """Keeps the first candidate, drops those that it suppresses, and repeats. A negative limit is none."""
    kept: list[int] = []
    while len(candidates) and not 0 <= limit <= len(kept):
        best, candidates = candidates[:_BATCH], candidates[_BATCH:]
        stays = [True] * len(best)
        for better, worse in zip(*(positions.tolist() for positions in rivalry.pairs(best, best))):
            if better < worse and stays[better]:
                stays[worse] = False
        kept += best[stays].tolist()
        if not 0 <= limit <= len(kept):
            candidates = np.delete(candidates, rivalry.pairs(best[stays], candidates)[1])
    return np.array(kept[:limit] if limit >= 0 else kept, np.intp)


def _read_limit(limit: Array) -> int:
    require(math.isfinite(number := limit.item()), f"the most boxes to keep must be a finite number, not {number}")
    return int(number)


def _upright(boxes: Array) -> Array:
    """The same boxes, each with its lower corner first."""
    first, second = np.split(as_float(boxes), 2, axis=-1)
    return np.concatenate([np.minimum(first, second), np.maximum(first, second)], axis=-1)


def _corners(centres: Array, half_sides: Array) -> Array:
    return np.concatenate([centres - half_sides, centres + half_sides], axis=-1)


def _compact_rows(rows: Array, keep: Array, filler: int) -> Array:
    """For each image, the rows that `keep` marks and then `filler`."""
    result = np.full(rows.shape, filler).astype(rows.dtype)
    result[np.arange(keep.shape[1]) < keep.sum(axis=1, keepdims=True)] = rows[keep]
    return result


def _pixel_grid(height: int, width: int) -> Array:
    """The (x, y) of each pixel, as (height, width, 1, 2), to broadcast over its anchors."""
    return np.stack(np.meshgrid(np.arange(width), np.arange(height)), axis=-1)[:, :, None]


@kernel("vision.multibox_prior")
def multibox_prior(data: Array, *, sizes: Floats, ratios: Floats, steps: Floats, offsets: Floats, clip: bool) -> Array:
    height, width = data.shape[2:]
    if not height * width:
        return np.zeros((1, 0, 4))
    step_y, step_x = (step if step > 0 else 1 / extent for step, extent in zip(steps, (height, width)))
    centres = (_pixel_grid(height, width) + offsets[::-1]) * (step_x, step_y)
    sides = [(size, size) for size in sizes] + [(sizes[0] * root, sizes[0] / root) for root in np.sqrt(ratios[1:])]
    boxes = _corners(centres, np.array(sides) * (height / width, 1) / 2).reshape(1, -1, 4)
    return boxes.clip(0, 1) if clip else boxes


@kernel("vision.multibox_transform_loc")
def multibox_transform_loc(
    cls_prob: Array,
    loc_pred: Array,
    anchor: Array,
    *,
    clip: bool,
    threshold: float,
    variances: Floats,
    keep_background: bool,
) -> tuple[Array, Array]:
    require(len(anchor), "anchor is empty")
    probabilities = widen_float(cls_prob).copy()
    if not keep_background:
        probabilities[:, 0] = -np.inf
    scores = probabilities.max(axis=1)
    classes = np.where(scores < threshold, 0, probabilities.argmax(axis=1))

    low, high = np.split(as_float(anchor[0]), 2, axis=-1)
    shifts, log_scales = np.split(widen_float(loc_pred).reshape(*scores.shape, 4) * variances, 2, axis=-1)
    boxes = _corners((low + high) / 2 + shifts * (high - low), np.exp(log_scales) * (high - low) / 2)

    labels = classes if keep_background else classes - 1
    detections = np.concatenate([labels[..., None], scores[..., None], boxes.clip(0, 1) if clip else boxes], axis=-1)
    return _compact_rows(detections, labels >= 0, 0), (labels >= 0).sum(axis=1)


def _proposal_anchors(height: int, width: int, scales: Floats, ratios: Floats, stride: int) -> Array:
    """(height, width, anchors, 4) boxes: each cell, reshaped to each ratio in whole pixels, at each scale."""
    widths = np.floor(np.sqrt(np.floor(stride**2 / np.array(ratios))) + 0.5)
    sides = np.stack([widths, np.floor(widths * ratios + 0.5)], axis=-1)[:, None] * np.array(scales)[:, None]
    return _corners(_pixel_grid(height, width) * stride + (stride - 1) / 2, (sides.reshape(-1, 2) - 1) / 2)


def _apply_deltas(anchors: Array, deltas: Array) -> Array:
    low, high = np.split(anchors, 2, axis=-1)
    shifts, log_scales = np.split(deltas, 2, axis=-1)
    sides = high - low + 1
    return _corners((low + high) / 2 + shifts * sides, (np.exp(log_scales) * sides - 1) / 2)


@kernel("vision.proposal")
def proposal(
    cls_prob: Array,
    bbox_pred: Array,
    im_info: Array,
    *,
    scales: Floats,
    ratios: Floats,
    feature_stride: int,
    threshold: float,
    rpn_pre_nms_top_n: int,
    rpn_post_nms_top_n: int,
    rpn_min_size: int,
    iou_loss: bool,
) -> Array:
    require(max(feature_stride, abs(rpn_min_size)) < 2**31, "feature_stride and rpn_min_size must fit in 32 bits")
    batch, channels, height, width = cls_prob.shape
    foreground = widen_float(cls_prob[:, channels // 2 :]).transpose(0, 2, 3, 1)
    deltas = widen_float(bbox_pred).transpose(0, 2, 3, 1).reshape(*foreground.shape, 4)
    anchors = _proposal_anchors(height, width, scales, ratios, feature_stride).astype(deltas.dtype)
    predicted = anchors + deltas if iou_loss else _apply_deltas(anchors, deltas)

    result = np.zeros((batch, rpn_post_nms_top_n, 5))
    for image, (image_height, image_width, image_scale) in enumerate(im_info.astype(deltas.dtype)):
        extent, least = np.array([image_width, image_height]), image_scale * rpn_min_size
        boxes = np.maximum(np.minimum(predicted[image], np.tile(extent - 1, 2)), 0)
        is_small = (boxes[..., 2:] - boxes[..., :2] + 1 < least).any(axis=-1)
        is_padding = (_pixel_grid(height, width) >= extent // feature_stride).any(axis=-1)
        boxes[is_small] += np.array([-least, -least, least, least]) / 2
        boxes = boxes.reshape(-1, 4)

        order = _best_first(np.where(is_small | is_padding, -1, foreground[image]).ravel())
        best = order[:rpn_pre_nms_top_n] if rpn_pre_nms_top_n > 0 else order
        kept = _suppress(best, Rivalry(boxes, np.greater, threshold, margin=1), rpn_post_nms_top_n)
        result[image, :, 0] = image
        result[image, :, 1:] = np.resize(boxes[kept], (rpn_post_nms_top_n, 4))
    return result.reshape(-1, 5)


@kernel("vision.get_valid_counts")
def get_valid_counts(
    data: Array, threshold: Array, *, score_threshold: None, id_index: int, score_index: int
) -> tuple[Array, ...]:
    valid = data[..., score_index] > threshold.reshape(())
    if id_index >= 0:
        valid &= data[..., id_index] >= 0
    return valid.sum(axis=1), _compact_rows(data, valid, -1), _compact_rows(np.indices(valid.shape)[1], valid, -1)


def _of_one_class(classes: Array, force_suppress: bool, better: Array, worse: Array) -> Array:
    return (classes[better] >= 0) & (force_suppress | (classes[worse] == classes[better]))


@kernel("vision.non_max_suppression")
def non_max_suppression(
    data: Array,
    valid_count: Array,
    indices: Array,
    max_output_size: Array,
    iou_threshold: Array,
    *,
    force_suppress: bool,
    top_k: int,
    coord_start: int,
    score_index: int,
    id_index: int,
    return_indices: bool,
    invalid_to_bottom: bool,
) -> Array | tuple[Array, Array]:
    limit, threshold = _read_limit(max_output_size), iou_threshold.reshape(())
    sources = np.full(data.shape[:2], -1)  # For each row of the result, the box that it holds.
    for image, count in enumerate(valid_count.tolist()):
        require(0 <= count <= data.shape[1], f"valid_count is {count}, but there are {data.shape[1]} boxes")
        if not threshold > 0:
            sources[image, :count] = np.arange(count)
            continue
        order = _best_first(data[image, :count, score_index])[: top_k if top_k > 0 else None]
        ranked = data[image, order]
        rivalry = Rivalry(_upright(ranked[:, coord_start : coord_start + 4]), np.greater_equal, threshold)
        if id_index >= 0:
            rivalry = rivalry._replace(
                are_rivals=partial(_of_one_class, widen_float(ranked[:, id_index]), force_suppress)
            )
        competes = ranked[:, score_index] > 0
        kept = _suppress(np.flatnonzero(competes), rivalry, limit)
        if len(kept) != limit:
            kept = np.concatenate([kept, np.flatnonzero(~competes)])
        sources[image, kept] = order[kept]

    images, is_kept = np.arange(len(data))[:, None], sources >= 0
    if return_indices:
        chosen = indices[images, sources].astype(np.int64)
        is_kept &= chosen >= 0
        return _compact_rows(chosen, is_kept, -1), is_kept.sum(axis=1, keepdims=True)
    result = np.where(is_kept[..., None], data[images, sources], np.array(-1).astype(data.dtype))
    return _compact_rows(result, result[..., 0] >= 0, -1) if invalid_to_bottom else result


def _select_by_class(scores: Array, eligible: Array, rivalry: Rivalry, limit: int) -> tuple[Array, Array]:
    """The classes and the indices of the boxes that are kept, given one image's (class, box) scores."""
    orders = _best_first(scores)
    kept = [_suppress(order[mask[order]], rivalry, limit) for order, mask in zip(orders, eligible)]
    classes = np.repeat(np.arange(len(kept)), np.array([len(boxes) for boxes in kept], np.intp))
    return classes, np.concatenate([np.empty(0, np.intp), *kept])


@kernel("vision.all_class_non_max_suppression")
def all_class_non_max_suppression(
    boxes: Array,
    scores: Array,
    max_output_boxes_per_class: Array,
    iou_threshold: Array,
    score_threshold: Array,
    *,
    output_format: str,
) -> tuple[Array, ...]:
    limit, threshold = _read_limit(max_output_boxes_per_class) or -1, iou_threshold.reshape(())
    eligible = (scores > score_threshold.reshape(())) & (threshold > 0)
    batch, rows = len(scores), scores.shape[1] * scores.shape[2]
    selected, selected_scores = np.zeros((batch, rows, 3), np.int64), np.zeros((batch, rows), scores.dtype)
    counts = np.zeros(batch, np.int64)
    for image in range(batch):
        rivalry = Rivalry(_upright(boxes[image]), np.greater_equal, threshold)
        classes, kept = _select_by_class(scores[image], eligible[image], rivalry, limit)
        counts[image] = len(kept)
        selected[image, : len(kept)] = np.stack([np.full_like(kept, image), classes, kept], axis=-1)
        selected_scores[image, : len(kept)] = scores[image, classes, kept]
    if output_format == "tensorflow":
        return selected[..., 1:], selected_scores, counts
    is_used = np.arange(rows) < counts[:, None]
    return _compact_rows(selected.reshape(1, -1, 3), is_used.reshape(1, -1), 0)[0], counts.sum(keepdims=True)


@kernel("vision.regular_non_max_suppression")
def regular_non_max_suppression(
    boxes: Array,
    scores: Array,
    *,
    max_detections_per_class: int,
    max_detections: int,
    num_classes: int,
    iou_threshold: float,
    score_threshold: float,
) -> tuple[Array, ...]:
    detections, counts = np.zeros((len(boxes), max_detections, 6), np.float32), np.zeros(len(boxes), np.int32)
    for image, corners in enumerate(as_float(boxes)):
        by_class = widen_float(scores[image]).T[scores.shape[2] - num_classes :]
        rivalry = Rivalry(corners, np.greater, iou_threshold)
        classes, kept = _select_by_class(by_class, by_class >= score_threshold, rivalry, max_detections_per_class)
        found = np.column_stack([corners[kept], classes, by_class[classes, kept]])
        best = _best_first(found[:, 5])[:max_detections]
        detections[image, : len(best)], counts[image] = found[best], len(best)
    return detections[..., :4], detections[..., 4], detections[..., 5], counts
