"""Builders of the `vision.` operators."""

from typing import Any

from relay.expr import TupleWrapper
from relay.ir.builders import as_expr, make
from relay.ir.declaration import REQUIRED
from relay.ir.nodes import Expr
from relay.op.signatures import builder, publish

multibox_prior = builder("vision.multibox_prior")
multibox_transform_loc = builder("vision.multibox_transform_loc", results=2)
proposal = builder("vision.proposal", iou_loss=REQUIRED)
regular_non_max_suppression = builder("vision.regular_non_max_suppression", results=4)
roi_align = builder("vision.roi_align")
roi_pool = builder("vision.roi_pool")
yolo_reorg = builder("vision.yolo_reorg", stride=REQUIRED)


def get_valid_counts(
    data: Expr, score_threshold: float | Expr, id_index: int = 0, score_index: int = 1
) -> TupleWrapper:
    """How many boxes score above the threshold, the boxes with those first, and their indices."""
    threshold = as_expr(score_threshold, "float32")
    return TupleWrapper(make("vision.get_valid_counts", data, threshold, id_index=id_index, score_index=score_index), 3)


def non_max_suppression(
    data: Expr,
    valid_count: Expr,
    indices: Expr,
    max_output_size: int | Expr = -1,
    iou_threshold: float | Expr = 0.5,
    force_suppress: bool = False,
    top_k: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = 0,
    return_indices: bool = True,
    invalid_to_bottom: bool = False,
) -> Any:
    """Drops each box that overlaps a better one. Gives the boxes, or with `return_indices` their indices and count."""
    call = make(
        "vision.non_max_suppression",
        data,
        valid_count,
        indices,
        as_expr(max_output_size, "int32"),
        as_expr(iou_threshold, "float32"),
        force_suppress=force_suppress,
        top_k=top_k,
        coord_start=coord_start,
        score_index=score_index,
        id_index=id_index,
        return_indices=return_indices,
        invalid_to_bottom=invalid_to_bottom,
    )
    return TupleWrapper(call, 2) if return_indices else call


def all_class_non_max_suppression(
    boxes: Expr,
    scores: Expr,
    max_output_boxes_per_class: int | Expr = -1,
    iou_threshold: float | Expr = -1.0,
    score_threshold: float | Expr = -1.0,
    output_format: str = "onnx",
) -> TupleWrapper:
    """Suppression within each class. Gives the indices and their count, and for "tensorflow" the scores between."""
    most = as_expr(max_output_boxes_per_class, "int32")
    thresholds = as_expr(iou_threshold, "float32"), as_expr(score_threshold, "float32")
    call = make("vision.all_class_non_max_suppression", boxes, scores, most, *thresholds, output_format=output_format)
    return TupleWrapper(call, 2 if output_format == "onnx" else 3)


__all__ = publish(globals())
