"""Gives what an importer built for a layer the names that the model has for the layer and its results."""

from collections.abc import Iterable, Sequence

from relay.ir.nodes import Expr
from relay.ir.source import Label

_MOST_NAMES = 64
"""Each layer that only passes a result on adds a name, which would make a long chain of them quadratic."""


def label_layer(results: Iterable[Expr], label: Label) -> None:
    """What has no span yet was built for this layer. What the layer only passes on keeps its own."""
    pending = list(results)
    while pending:
        node = pending.pop()
        if node.span is None and node.children:
            pending += node.set_span(label).children


def label_operands(order: Sequence[Expr]) -> None:
    """Gives what still has no span, among nodes in post-order, the layer of a node that uses it."""
    for node in order:
        if isinstance(span := node.span, Label) and any(part.span is None and part.children for part in node.children):
            label_layer(node.children, Label.of_layer(span.file, span.layer or ""))


def name_tensor(result: Expr, name: str) -> None:
    """Adds `name` to those of a labelled result."""
    if name and isinstance(span := result.span, Label):
        result.set_span(Label.of_layer(span.file, span.layer or "", *span.tensor_names[:_MOST_NAMES], name))
