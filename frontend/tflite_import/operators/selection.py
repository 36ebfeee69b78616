"""Operators that rank, bin or weed out elements."""

from relay.frontend.tflite_import.layer import Layer, converter
from relay.frontend.tflite_import.operand import LayerTensor
from relay.frontend.tflite_import.operators.slices import take_first
from relay.ir.build import call, const
from relay.ir.composites.shapes import cast_to, fields_of, reshape_to
from relay.ir.errors import require
from relay.ir.nodes import Expr


@converter("TOPK_V2")
def top_k(layer: Layer, data: LayerTensor, count: LayerTensor) -> list[Expr]:
    require(len(layer.outputs) == 2, "there must be two outputs")
    k = layer.size_from(count, data.rank, -1)
    if isinstance(k, int) and k > 0:
        values, indices = fields_of(call("topk", data.expr, k=k, dtype="int32"))
    else:  # To `dyn.topk`, 0 would mean all.
        values, indices = (take_first(each, k, -1) for each in fields_of(call("topk", data.expr, k=0, dtype="int32")))
    return [values, cast_to(indices, layer.outputs[1].dtype)]


@converter("UNIQUE")
def unique(layer: Layer, data: LayerTensor) -> list[Expr]:
    require(len(layer.outputs) == 2, "there must be two outputs")
    values, _, indices, count = fields_of(call("unique", data.expr, sorted=False))
    return [take_first(values, reshape_to(count, ()), 0), cast_to(indices, layer.outputs[1].dtype)]


@converter("BUCKETIZE")
def bucketize(layer: Layer, data: LayerTensor) -> Expr:
    require(not isinstance(layer.options["boundaries"], int), "it has no boundaries")
    return call("searchsorted", const(layer.options["boundaries"], "float64"), data.expr.astype("float64"), right=True)
