"""Finds the straight runs of operators among a function's steps. Each becomes one step, which a plan will compute."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from relay.cuda.lowering import has_rule
from relay.interp.code import APPLY, CLOSE, Draft
from relay.interp.regions import Parts, computes_tensors, merged
from relay.interp.values import Value
from relay.ir.composite import composites
from relay.ir.nodes import Constant, Expr, TupleGetItem
from relay.ir.op import Op, op_name

SHAPE_READERS = ("shape_of", "ndarray_size")
_EMBEDDED_BYTES = 1 << 16


def is_embedded(node: Expr) -> bool:
    """Whether `node` is a constant that becomes part of each plan. A larger one is a weight, which plans share."""
    return isinstance(node, Constant) and node.known_type.nbytes <= _EMBEDDED_BYTES


def value_operands(step: Draft) -> list[Expr]:
    """The operands that must be constants before the step's operator can be compiled."""
    name = op_name(step.node) or ""
    if name in composites():
        return [operand for position, operand in enumerate(step.operands) if position in composites()[name].known]
    declaration = Op.get(name).declaration if name else None
    return step.operands if declaration and declaration.reads_literals else []


class Region:
    """Operator calls, tuples and projections, as a function from the values of `inputs` to those of `outputs`."""

    def __init__(self, steps: Sequence[Draft], outputs: Sequence[Expr]) -> None:
        self.steps, self.outputs = steps, outputs
        own = {step.target for step in steps}
        operands = (operand for step in steps for operand in step.operands)
        self.inputs = list(dict.fromkeys(node for node in operands if node not in own and not is_embedded(node)))
        self.by_value: set[Expr] = set()
        """The inputs on whose values a plan depends, and the steps that are worked out while it is made."""
        for step in reversed(steps):
            is_folded = step.target in self.by_value and op_name(step.node) not in SHAPE_READERS
            self.by_value.update(step.operands if is_folded else value_operands(step))


def merge_steps(steps: list[Draft], action_for: Callable[[Region], Callable[..., Value]]) -> list[Draft]:
    """`steps`, with a step for each region. Its action gives a tuple, which the steps after it take apart."""

    def merge(run: Sequence[Draft], outputs: Sequence[Expr]) -> tuple[Callable[..., Value], list[Expr]]:
        region = Region(run, outputs)
        return action_for(region), region.inputs

    return merged(steps, _parts(steps), merge)


def _parts(steps: list[Draft]) -> Parts:
    run: dict[Expr | None, Draft] = {}
    fixed: set[Expr] = set()  # What follows from constants and shapes alone.
    for position, step in enumerate(steps):
        waits = not run.keys().isdisjoint(step.operands)
        joins = computes_tensors(step) and (waits or not isinstance(step.node, TupleGetItem))
        if joins:
            ends_run = any(node in run and node not in fixed for node in value_operands(step)) or _is_sized_late(step)
        else:
            ends_run = waits or step.kind not in (APPLY, CLOSE)
        if ends_run:
            yield position, list(run.values())
            run, fixed = {}, set()
        if not joins:
            yield position, step
        elif _is_sized_late(step):
            yield position, [step]
        else:
            run[step.target] = step
            if op_name(step.node) in SHAPE_READERS or all(node in fixed or is_embedded(node) for node in step.operands):
                fixed.add(step.node)


def _is_sized_late(step: Draft) -> bool:
    """Whether the step runs on the host, and may have a result whose shape is not known until it has."""
    name = op_name(step.node)
    return name is not None and not (step.node.checked_type.is_static or has_rule(name) or name in composites())
