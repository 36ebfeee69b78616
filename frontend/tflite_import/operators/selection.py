"""Operators that rank, bin or weed out elements."""

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor
from relay.ir.build import call, const, const_like, project
from relay.ir.composites.shapes import cast_to, fields_of, reshape_to
from relay.ir.errors import require
from relay.ir.nodes import Expr


@converter("TOPK_V2")
def top_k(layer: Layer, data: LayerTensor, count: LayerTensor) -> list[Expr]:
    require(count.integer > 0 and len(layer.outputs) == 2, "k must be positive, and there must be two outputs")
    both = call("topk", data.expr, k=count.integer, dtype="int32")
    return [project(both, 0), cast_to(project(both, 1), layer.outputs[1].dtype)]


@converter("UNIQUE")
def unique(layer: Layer, data: LayerTensor) -> list[Expr]:
    require(len(layer.outputs) == 2, "there must be two outputs")
    values, _, indices, count = fields_of(call("unique", data.expr, sorted=False))
    used = call("arange", const(0, "int32"), reshape_to(count, ()), const(1, "int32"), dtype="int32")
    return [call("take", values, used, axis=0), cast_to(indices, layer.outputs[1].dtype)]


@converter("BUCKETIZE")
def bucketize(layer: Layer, data: LayerTensor) -> Expr:
    require(not isinstance(layer.options["boundaries"], int), "it has no boundaries")
    return call("searchsorted", const(layer.options["boundaries"], "float64"), data.expr.astype("float64"), right=True)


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
    require(most.integer > 0 and (overlap.array > 0).all(), "the number of boxes and the overlap must be positive")
    (count,) = scores.sizes(1)
    inputs = boxes.reshape(1, count, 4), scores.reshape(1, 1, count), most, overlap, least_score
    found = call("vision.all_class_non_max_suppression", *(each.expr for each in inputs), output_format="tensorflow")
    rows, kept_scores, kept = fields_of(found)

    def fit_column(column: Expr) -> Expr:
        return call(
            "nn.pad", reshape_to(column, (count,)), const_like(0, column), pad_width=[(0, most.integer - count)]
        )

    indices = fit_column(call("take", rows, const(1, "int32"), axis=2).astype("int32"))
    return [indices, *([fit_column(kept_scores)] if softness else []), reshape_to(kept, ()).astype("int32")]
