"""Finds attention: a product whose left operand is the softmax of another's sums, scaled and masked in any way.

Names of operators play no part. What lies between the two products is judged by the elements that it reads.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from relay.codegen.fusion import MAX_EPILOGUE, Readers, find_readers
from relay.codegen.indices import Point, make_counter, ravel, unravel
from relay.codegen.scalars import Scalar, cast, refer_to
from relay.codegen.tensors import LazyTensor, Map, Product, Reader, Repeat, Rows, Use, find_loads
from relay.interp.sizes import is_fixed
from relay.ir.traversal import reachable


@dataclass(eq=False, repr=False, kw_only=True)
class Attended(LazyTensor):
    """The softmax over `n` of scores at `(batch, m, n)`. Only the product that reads it can compute it.

    Its inputs are the queries and the keys, as matrices, and then whatever else the scores depend on.
    """

    score: Callable[[Reader, Point, Scalar], Scalar]
    """From the product of a query and a key to their score."""
    replaces: Sequence[LazyTensor]


def fuse_attention(tensors: Sequence[LazyTensor], max_head: int) -> None:
    """Gives each product of weights and values an `Attended` for its left operand. `tensors` are in order."""
    readers = find_readers(tensors)
    for mixing in tensors:
        if isinstance(mixing, Product) and (weights := _match_attention(mixing, readers, max_head)):
            mixing.uses = [Use(weights), Use(_undo_copy(mixing.inputs[1]))]


def _undo_copy(matrices: LazyTensor) -> LazyTensor:
    """An operand as it was before it was rearranged for a plain product."""
    return matrices.inputs[0] if isinstance(matrices, Map) and matrices.operator == "copy" else matrices


def _match_attention(mixing: Product, readers: Readers, max_head: int) -> Attended | None:
    weights, values = _undo_copy(mixing.inputs[0]), mixing.inputs[1]
    views: list[LazyTensor] = [weights]
    while isinstance(last := views[-1], Map) and last.is_view and last.uses:
        views += last.inputs
    softmax = views[-1]
    if not (isinstance(softmax, Rows) and softmax.operator == "softmax" and softmax.across == (softmax.rank - 1,)):
        return None
    if any(view.stored or len(readers[view]) > 1 for view in views) or softmax.fixed != mixing.fixed:
        return None
    shape = (*weights.shape[:2], softmax.shape[-1])
    point = tuple(map(make_counter, ("batch", "m", "n"), shape))

    def in_softmax(point: Point) -> Point:
        return unravel(ravel(point, shape), softmax.shape)

    if Reader()(weights, point) is not cast(Reader()(softmax, in_softmax(point)), values.dtype):
        return None
    (scores,) = softmax.inputs
    for scoring, between in _find_private_products(softmax, readers):
        queries, keys = scoring.inputs[:2]
        if (
            {softmax.dtype, scoring.dtype, mixing.dtype} == {"float32"}
            and queries.dtype == keys.dtype == values.dtype
            and not isinstance(queries, Attended)
            and (*queries.shape[:2], keys.shape[1]) == shape
            and is_fixed(queries.shape[2], values.shape[1])
            and max(queries.shape[2], values.shape[1]) <= max_head
            and softmax.size == scoring.size
            and _reads_only(scores, in_softmax(point), between, Reader()(scoring, scoring.place(point)))
        ):
            break
    else:
        return None

    def score(read: Reader, point: Point, total: Scalar) -> Scalar:
        return Reader(read.guard, {scoring: total})(scores, in_softmax(point))

    inside = {scoring, *between}
    others = dict.fromkeys(source for tensor in between for source in tensor.inputs if source not in inside)
    uses = [Use(queries), Use(keys), *(Use(other, Repeat.SOMETIMES) for other in others)]
    return Attended(shape=shape, dtype=values.dtype, uses=uses, score=score, replaces=[scoring, *between, *views[::-1]])


def _find_private_products(softmax: Rows, readers: Readers) -> list[tuple[Product, list[LazyTensor]]]:
    """Each product that nothing needs but `softmax`, with the maps that lead from one to the other."""

    def sources(tensor: LazyTensor) -> list[LazyTensor]:
        return tensor.inputs if isinstance(tensor, Map) and not tensor.stored else []

    above, found = reachable(softmax.inputs, sources), []
    for product in above:
        if isinstance(product, Product) and not product.stored and product.fixed == softmax.fixed:
            line: dict[LazyTensor, None] = {product: None}
            for tensor in above:
                if not line.keys().isdisjoint(sources(tensor)):
                    line[tensor] = None
            is_private = all(reader in line or reader is softmax for tensor in line for reader in readers[tensor])
            if is_private and len(line) <= MAX_EPILOGUE:
                found.append((product, list(line)[1:]))
    return found


def _reads_only(scores: LazyTensor, point: Point, between: Sequence[LazyTensor], element: Scalar) -> bool:
    """Whether the score at `point` depends on `element` of a product, and on no other element of that."""
    unknown = [source for tensor in between for source in tensor.inputs if source not in between]
    stand_ins = {source: refer_to("", source.dtype) for source in unknown if source is not element.detail}
    return find_loads(Reader(known=stand_ins)(scores, point)) == [element]
