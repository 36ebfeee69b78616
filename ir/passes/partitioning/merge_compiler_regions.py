"""Joins neighbouring regions of one compiler, wherever the joined region would not have to wait for its own result."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Hashable, Iterator
from functools import partial
from itertools import accumulate

from relay.ir.analysis.effects import Effects
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Expr, Function
from relay.ir.passes.partitioning.regions import BEGIN, END, AnnotatedRegion, AnnotatedRegionSet, is_mark
from relay.ir.passes.pipeline.manager import map_functions
from relay.ir.passes.table import register_pass
from relay.ir.traversal import find_root, reachable, rewrite


@register_pass(opt_level=0)
def MergeCompilerRegions(module: IRModule) -> IRModule:
    """Removes the marks between regions of one compiler that can run as one. None grows past a `let` or a branch."""
    effects = Effects(infer_module(module))
    return map_functions(effects.module, partial(_merge, effects))


class _Unit:
    """What runs as a whole: some regions, or one node outside them."""

    def __init__(self, kind: Hashable) -> None:
        self.kind = kind
        """Units can be joined if they have the same one, other than None."""
        self.before: dict[_Unit, None] = {}
        self.after: dict[_Unit, None] = {}

    def follow(self, earlier: _Unit) -> None:
        if earlier is not self:
            self.before[earlier] = earlier.after[self] = None

    def join(self, other: _Unit, absorbed: dict[_Unit, _Unit]) -> None:
        small, large = sorted((self, other), key=lambda unit: len(unit.before) + len(unit.after))
        absorbed[small] = large
        for unit in small.before:
            del unit.after[small]
            large.follow(unit)
        for unit in small.after:
            del unit.before[small]
            unit.follow(large)

    def has_detour_to(self, later: _Unit) -> bool:
        """Whether it also reaches `later` through another unit. The search from either end that is shorter decides."""
        searches = _detours(self, later, lambda unit: unit.after), _detours(later, self, lambda unit: unit.before)
        return any(map(any, zip(*searches)))


def _detours(start: _Unit, goal: _Unit, neighbours: Callable[[_Unit], dict[_Unit, None]]) -> Iterator[bool]:
    """For each step away from `start`, nearest first, whether `goal` is next."""
    seen, pending = {goal}, deque([start])
    while pending:
        for unit in reversed(neighbours(pending.popleft())):
            is_new = unit not in seen
            yield is_new and goal in neighbours(unit)
            if is_new:
                seen.add(unit)
                pending.append(unit)


def _merge(effects: Effects, function: Function) -> Expr:
    regions, home = AnnotatedRegionSet(function), effects.scopes[function].home
    effects_so_far = dict(zip(regions.order, accumulate(node in effects for node in regions.order)))

    def kind(region: AnnotatedRegion) -> Hashable:
        """A region runs in one scope, and at once: so with no effect between its parts."""
        body = [node for node in region.nodes if not is_mark(node, BEGIN, END)]
        places = {(home[node], effects_so_far[node]) for node in body}
        return (region.target, *places) if len(places) == 1 and not any(node in effects for node in body) else None

    unit_of: dict[Expr, _Unit] = {}
    for region in regions:
        unit_of.update(dict.fromkeys(region.nodes, _Unit(kind(region))))
    needs: dict[_Unit, list[_Unit]] = {}
    for node in regions.order:
        if node.children:
            unit = unit_of.get(node) or unit_of.setdefault(node, _Unit(None))
            needs.setdefault(unit, []).extend(unit_of[child] for child in node.children if child.children)

    absorbed: dict[_Unit, _Unit] = {}
    current = partial(find_root, absorbed)
    # A unit is linked only when its turn comes, so no search runs on into the rest of the program.
    for unit in reachable([unit_of[function]], needs.__getitem__):
        for earlier in needs[unit]:
            current(unit).follow(current(earlier))
        for earlier in needs[unit] if unit.kind else ():
            first, second = current(earlier), current(unit)
            if first is not second and first.kind == second.kind and not first.has_detour_to(second):
                first.join(second, absorbed)

    def unmark(old: Expr, node: Expr) -> Expr:
        if is_mark(old, BEGIN) and is_mark(end := old.args[0], END) and current(unit_of[old]) is current(unit_of[end]):
            return node.children[0].children[0]
        return node

    return rewrite(function, unmark)
