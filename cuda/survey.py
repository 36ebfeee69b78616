"""The plans that a module would run, found without a device and without its inputs."""

from __future__ import annotations

from collections.abc import Callable, Collection
from typing import NamedTuple

from relay.codegen.lowering import lower_region
from relay.codegen.plan import Plan, unflatten
from relay.cuda.chips import Chip
from relay.cuda.schedule import CudaSchedule
from relay.interp.code import Code, Compiler, PendingStep
from relay.interp.regions import Region, computes_tensors, is_small_constant, merge_regions
from relay.interp.specialization import Input, Nest, NotStatic
from relay.interp.values import Value
from relay.ir.analysis.callees import sort_callees_first
from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, OmittedConstant, Var
from relay.ir.op import Op
from relay.ir.rewrites.straight_calls import inline_straight_calls
from relay.ir.traversal import post_order
from relay.ir.types import tensors_in


class Survey(NamedTuple):
    plans: list[Plan]
    """One for each region whose shapes the program states."""
    on_host: list[Call]
    """Calls that no plan can hold, as their results' sizes depend on values."""
    deferred: list[Call]
    """Calls whose plans are made when they run, and their shapes are known."""


def survey_plans(module: IRModule, data: Collection[str], chip: Chip, *, tf32: bool = False) -> Survey:
    """`module` is checked. Constants, and the parameters of @main that are not named in `data`, count as weights."""
    module = inline_straight_calls(module)
    weights = {param for param in module["main"].params if param.name_hint not in data}
    result = Survey([], [], [])

    def note(region: Region) -> Callable[..., Value]:
        calls, types = region.calls, [node.checked_type for node in region.inputs]
        if not all(ty.is_static for ty in types) or not region.by_value.isdisjoint(region.inputs):
            result.deferred.extend(calls)
            return _never_run
        inputs = tuple(_describe_input(node, weights) for node in region.inputs)
        try:
            result.plans.append(lower_region(region, inputs, CudaSchedule(chip, tf32)))
        except NotStatic:
            (result.deferred if len(calls) > 1 else result.on_host).extend(calls)
        except RelayError as error:
            raise error.at(calls[0].span) from None
        return _never_run

    def revise(steps: list[PendingStep]) -> list[PendingStep]:
        operations = (step.node for step in steps if not computes_tensors(step) and step.node is step.target)
        result.deferred.extend(node for node in operations if isinstance(node, Call) and isinstance(node.op, Op))
        return merge_regions(steps, computes_tensors, is_small_constant, note)

    for name in sort_callees_first(module, ["main"]):
        Compiler(module[name], lambda leaf: None, lambda node: _never_run, revise).compile(Code(module[name]))
        # An operator that is passed as a value gets its operands when it runs.
        uses = (node.args if isinstance(node, Call) else node.children for node in post_order(module[name]))
        result.deferred.extend(Call(op, []) for operands in uses for op in operands if isinstance(op, Op))
    return result


def _describe_input(node: Expr, weights: Collection[Var]) -> Nest[Input]:
    weight = node if node in weights or isinstance(node, Constant | OmittedConstant) else None
    return unflatten(node.checked_type, (Input(ty, None, weight) for ty in tensors_in(node.checked_type)))


def _never_run(*args: Value) -> Value:
    raise AssertionError
