"""Gives what a node became the names of the node and of its results."""

from collections.abc import Sequence

from relay.frontend.onnx_import.control import Choice, Outcome, leaves
from relay.frontend.onnx_import.values import Value
from relay.ir.source import Label

_MOST_NAMES = 64


def place(outcome: Outcome, label: Label, names: Sequence[str] = ()) -> None:
    """What has no span yet was built for this node. What it only passes on keeps its layer, and gains a name."""
    if isinstance(outcome, Choice):
        place([outcome.condition], label)
        place(outcome.then, label)
        place(outcome.otherwise, label)
        return
    pending = [value.expr for value in leaves(outcome)]
    while pending:
        expr = pending.pop()
        if expr.span is None and expr.children:
            pending += expr.placed(label).children
    for item, name in zip(outcome, names):
        if name and isinstance(item, Value) and isinstance(span := item.expr.span, Label):
            item.expr.placed(Label.of_layer(span.file, span.layer or "", *span.tensor_names[:_MOST_NAMES], name))
