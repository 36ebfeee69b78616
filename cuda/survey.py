"""The plans that a module would run, found without a device and without its inputs."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import nullcontext, suppress
from itertools import product
from typing import NamedTuple

from relay.codegen.lowering import lower_region
from relay.codegen.plan import Plan, unflatten
from relay.cuda.chips import Chip
from relay.cuda.schedule import CudaSchedule
from relay.interp.code import Code, Compiler, PendingStep
from relay.interp.regions import Region, computes_tensors, is_small_constant, merge_regions
from relay.interp.sizes import build_symbolically
from relay.interp.specialization import Input, NotStatic
from relay.interp.values import Value
from relay.ir.analysis.call_graph import sort_callees_first
from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, OmittedConstant, Var
from relay.ir.op import Op
from relay.ir.rewrites.straight_calls import inline_straight_calls
from relay.ir.traversal import post_order
from relay.ir.types import TensorType, tensors_in

_USUAL_SIZE, _MOST_TRIED = 64, 32


class Survey(NamedTuple):
    plans: list[Plan]
    """One for each region. A size that the program leaves unknown is an argument of its kernels."""
    on_host: list[Call]
    """Calls that no plan can hold, as their results' sizes depend on values."""
    deferred: list[Call]
    """Calls whose plans are made when they run, as they depend on values."""


def survey_plans(module: IRModule, data: Collection[str], chip: Chip, *, tf32: bool = False) -> Survey:
    """`module` is checked. Constants, and the parameters of @main that are not named in `data`, count as weights."""
    module = inline_straight_calls(module)
    weights = {param for param in module["main"].params if param.name_hint not in data}
    result = Survey([], [], [])

    def note(region: Region) -> Callable[..., Value]:
        calls = region.calls
        try:
            plan = _lower_for_any_size(region, weights, CudaSchedule(chip, tf32))
        except NotStatic:
            (result.deferred if len(calls) > 1 else result.on_host).extend(calls)
        except RelayError as error:
            raise error.at(calls[0].span) from None
        else:
            result.plans.extend([plan] if plan else ())
            result.deferred.extend(() if plan else calls)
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


def _lower_for_any_size(region: Region, weights: Collection[Var], schedule: CudaSchedule) -> Plan | None:
    """Each unknown size is a variable. None if the plan needs values, or if no sizes that are tried fit the region."""
    types = [ty for node in region.inputs for ty in tensors_in(node.checked_type)]
    count = sum(not isinstance(size, int) for ty in types for size in ty.shape)

    def lower(variables: list[int]) -> Plan:
        unused = iter(variables)

        def describe(node: Expr, ty: TensorType) -> Input:
            is_weight = ty.is_static and (node in weights or isinstance(node, Constant | OmittedConstant))
            shape = [size if isinstance(size, int) else next(unused) for size in ty.shape]
            return Input(ty.with_shape(shape), None, node if is_weight else None)

        parts = ((node, [describe(node, ty) for ty in tensors_in(node.checked_type)]) for node in region.inputs)
        return lower_region(region, tuple(unflatten(node.checked_type, iter(each)) for node, each in parts), schedule)

    if not region.by_value.isdisjoint(region.inputs):
        return None
    # A decoder's mask is as long as its cache and its tokens together, which are many or one.
    others = product(range(min(count, _MOST_TRIED)), (2 * _USUAL_SIZE, _USUAL_SIZE + 1))
    for position, size in (None, 0), *others:
        with suppress(RelayError) if count else nullcontext():
            return build_symbolically([size if at == position else _USUAL_SIZE for at in range(count)], lower)[0]
    return None


def _never_run(*args: Value) -> Value:
    raise AssertionError
