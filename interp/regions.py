"""Turns each straight run of a function's operators into one step, which a target computes as it sees fit."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from operator import itemgetter

from relay.interp.code import APPLY, BRANCH, CLOSE, JUMP, MATCH, PendingStep
from relay.interp.values import Value
from relay.ir.composite import composites
from relay.ir.nodes import Call, Constant, Expr, Tuple, TupleGetItem
from relay.ir.op import declaration_of, op_name
from relay.ir.types import holds_tensors

SHAPE_READERS = ("shape_of", "ndarray_size")
_SIZED_BY_DATA = ("argwhere", "sparse_fill_empty_rows")
_EMBEDDED_BYTES = 1 << 16


def is_small_constant(node: Expr) -> bool:
    return isinstance(node, Constant) and node.known_type.nbytes <= _EMBEDDED_BYTES


class Region:
    """Operator calls, tuples and projections, as a function from the values of `inputs` to those of `outputs`.

    The constants that it `embeds` are a part of it. Any other is an input.
    """

    def __init__(self, steps: Sequence[PendingStep], outputs: Sequence[Expr], embeds: Callable[[Expr], bool]) -> None:
        self.steps, self.outputs = steps, outputs
        own = {step.target for step in steps}
        operands = (operand for step in steps for operand in step.operands)
        self.inputs = list(dict.fromkeys(node for node in operands if node not in own and not embeds(node)))
        self.by_value: set[Expr] = set()
        """The inputs on whose values a plan depends, and the steps that are worked out while it is made."""
        for step in reversed(steps):
            is_folded = step.target in self.by_value and op_name(step.node) not in SHAPE_READERS
            self.by_value.update(step.operands if is_folded else _list_value_operands(step))

    @property
    def calls(self) -> list[Call]:
        return [step.node for step in self.steps if isinstance(step.node, Call)]


def _list_value_operands(step: PendingStep) -> list[Expr]:
    """The operands that must be constants before the step's operator can be planned."""
    if (name := op_name(step.node) or "") in composites():
        return [operand for position, operand in enumerate(step.operands) if position in composites()[name].known]
    declaration = declaration_of(step.node)
    return step.operands if declaration and declaration.reads_literals else []


def _find_runs(
    steps: list[PendingStep], admits: Callable[[PendingStep], bool]
) -> Iterable[tuple[int, PendingStep | list[PendingStep]]]:
    """Runs of steps that belong together, and the other steps with their positions, in an order that will do."""
    run: dict[Expr | None, PendingStep] = {}
    fixed: set[Expr] = set()  # What follows from constants and shapes alone.
    for position, step in enumerate(steps):
        waits, is_alone = not run.keys().isdisjoint(step.operands), op_name(step.node) in _SIZED_BY_DATA
        joins = admits(step) and (waits or not isinstance(step.node, TupleGetItem))
        if joins:
            ends_run = is_alone or any(node in run and node not in fixed for node in _list_value_operands(step))
        else:
            ends_run = waits or step.kind not in (APPLY, CLOSE)
        if ends_run:
            yield position, list(run.values())
            run, fixed = {}, set()
        if not joins or is_alone:
            yield position, [step] if joins else step
        else:
            run[step.target] = step
            if op_name(step.node) in SHAPE_READERS or all(n in fixed or is_small_constant(n) for n in step.operands):
                fixed.add(step.node)


def merge_regions(
    steps: list[PendingStep],
    admits: Callable[[PendingStep], bool],
    embeds: Callable[[Expr], bool],
    make_action: Callable[[Region], Callable[..., Value] | None],
) -> list[PendingStep]:
    """`steps`, with one for each region that gets an action. That gives a tuple, which the next steps take apart."""
    uses = Counter(operand for step in steps for operand in step.operands)
    result: list[PendingStep] = []
    moved_to = [0] * len(steps)
    for position, part in _find_runs(steps, admits):
        if isinstance(part, PendingStep):
            result.append(part)
            if position + 1 < len(steps):
                moved_to[position + 1] = len(result)
            continue
        own_uses = Counter(operand for step in part for operand in step.operands)
        # A call that nothing uses is still computed, as it may fail.
        outputs = [step.node for step in part if not 0 < uses[step.node] == own_uses[step.node]]
        region = Region(part, outputs, embeds)
        if action := region.calls and make_action(region):
            together = Tuple(outputs)
            result.append(PendingStep(APPLY, together, action, region.inputs, outputs[-1]))
            result += (PendingStep(APPLY, node, itemgetter(n), [together], node) for n, node in enumerate(outputs))
        else:
            result += part
    return [_redirect_jump(step, moved_to) for step in result]


def _redirect_jump(step: PendingStep, moved_to: list[int]) -> PendingStep:
    """Every jump lands just after a step that leaves the straight line, so never inside a run."""
    if step.kind == MATCH:
        return replace(step, action=[(pattern, moved_to[first]) for pattern, first in step.action])
    return replace(step, action=moved_to[step.action]) if step.kind in (BRANCH, JUMP) else step


def computes_tensors(step: PendingStep) -> bool:
    node = step.node
    is_straight = isinstance(node, Tuple | TupleGetItem) or op_name(node) is not None
    if step.kind != APPLY or step.target is not node or not is_straight:
        return False
    return all(holds_tensors(part.known_type) for part in (node, *step.operands))
