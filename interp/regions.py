"""Turns each straight run of a function's operators into one step, which a target computes as it sees fit."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from operator import itemgetter

from relay.interp.code import APPLY, BRANCH, JUMP, MATCH, Draft
from relay.interp.values import Value
from relay.ir.nodes import Call, Expr, Tuple, TupleGetItem
from relay.ir.op import op_name
from relay.ir.types import holds_tensors

Parts = Iterable[tuple[int, Draft | list[Draft]]]
"""Runs of steps that belong together, and the other steps with their positions, in an order that will do."""
Merger = Callable[[Sequence[Draft], Sequence[Expr]], tuple[Callable[..., Value], list[Expr]]]
"""Given a run and its outputs, gives a function for the tuple of their values, and the nodes that it takes."""


def merged(steps: list[Draft], parts: Parts, merge: Merger) -> list[Draft]:
    """`steps`, with one step for each run in `parts`, and after it those that take its tuple apart."""
    uses = Counter(operand for step in steps for operand in step.operands)
    result: list[Draft] = []
    moved_to = [0] * len(steps)
    for position, part in parts:
        if isinstance(part, Draft):
            result.append(part)
            if position + 1 < len(steps):
                moved_to[position + 1] = len(result)
        elif any(isinstance(step.node, Call) for step in part):
            own_uses = Counter(operand for step in part for operand in step.operands)
            # A call that nothing uses is still computed, as it may fail.
            outputs = [step.node for step in part if not 0 < uses[step.node] == own_uses[step.node]]
            together = Tuple(outputs)
            result.append(Draft(APPLY, together, *merge(part, outputs), outputs[-1]))
            result += (Draft(APPLY, node, itemgetter(n), [together], node) for n, node in enumerate(outputs))
        else:
            result += part
    return [_redirected(step, moved_to) for step in result]


def _redirected(step: Draft, moved_to: list[int]) -> Draft:
    """Every jump lands just after a step that leaves the straight line, so never inside a run."""
    if step.kind == MATCH:
        return replace(step, action=[(pattern, moved_to[first]) for pattern, first in step.action])
    return replace(step, action=moved_to[step.action]) if step.kind in (BRANCH, JUMP) else step


def computes_tensors(step: Draft) -> bool:
    node = step.node
    is_straight = isinstance(node, Tuple | TupleGetItem) or op_name(node) is not None
    if step.kind != APPLY or step.target is not node or not is_straight:
        return False
    return all(holds_tensors(part.known_type) for part in (node, *step.operands))
