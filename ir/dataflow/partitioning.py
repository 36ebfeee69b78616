"""Moves each match of a pattern into a function of its own."""

from collections.abc import Callable, Mapping
from typing import Any

from relay.ir.dataflow.graph import MatchContext
from relay.ir.dataflow.groups import OUTLINED, MatchGroup, find_groups
from relay.ir.dataflow.patterns import DFPattern
from relay.ir.nodes import (
    Call,
    Constant,
    Constructor,
    Expr,
    Function,
    GlobalVar,
    If,
    Let,
    Match,
    Tuple,
    TupleGetItem,
    Var,
)
from relay.ir.op import Op
from relay.ir.rewrites.outlining import build_function, find_literals_read
from relay.ir.traversal import rebuild_node
from relay.ir.variables import bound_by

_CALLEES = (Op, Function, GlobalVar, Constructor)


def partition(
    pattern: DFPattern,
    expr: Expr,
    attrs: Mapping[str, Any] | None = None,
    check: Callable[[Expr], object] | None = None,
) -> Expr:
    """Replaces each match that `check` accepts by a call of a function with `attrs`, which computes it.

    What wildcards match becomes the parameters, and what `is_constant()` matches stays within.
    """
    return outline_matches(pattern, MatchContext(expr), attrs or {}, check).get(expr, expr)


def outline_matches(
    pattern: DFPattern, graph: MatchContext, attrs: Mapping[str, Any], check: Callable[[Expr], object] | None
) -> dict[Expr, Expr]:
    """What each node becomes, or nothing if there is no match. Types that are known stay so."""
    groups = find_groups(pattern, graph)
    numbers = {root: number for number, root in enumerate(groups)}
    new: dict[Expr, Expr] = {}
    for old in graph.order if groups else ():
        group = groups.get(old)
        inputs = _inputs(group, graph) if group and not isinstance(old, _CALLEES) else None
        if group and inputs is not None and (check is None or check(old)):
            params = {
                each: Var(f"FunctionVar_{numbers[old]}_{n}").set_type(each.known_type) for n, each in enumerate(inputs)
            }
            function = build_function(group.members, params, {OUTLINED: "".join(map(_label, group.members)), **attrs})
            new[old] = Call(function, [new[each] for each in inputs], span=old.span).set_type(old.known_type)
        else:
            new[old] = rebuild_node(old, new).set_type(old.known_type)
    return new


def _inputs(group: MatchGroup, graph: MatchContext) -> list[Expr] | None:
    """The arguments of the group's function. None if one of them can be computed only in a scope within the group."""
    binders = [node for node in group.members if isinstance(node, Function | If | Let | Match)]
    stay = {var for node in binders for var in bound_by(node)} | find_literals_read(group.members)
    wanted = dict.fromkeys([*group.inputs, *(node for node in group.members if isinstance(node, Var))])
    inputs = [node for node in wanted if node not in stay and not isinstance(node, _CALLEES)]
    if binders:
        home = graph.scopes.home
        if not all(isinstance(node, Var | Constant) or home[node].encloses(home[group.members[-1]]) for node in inputs):
            return None
    return inputs


def _label(member: Expr) -> str:
    """Its part of the name that TVM gives a match."""
    match member:
        case Call(Op(name=name)):
            return f"{name}_"
        case TupleGetItem(_, index):
            return f"TupleGetItem{index}_"
        case Function():
            return "Function"
    return f"{type(member).__name__}_" if isinstance(member, Call | Tuple | Let | If | Match) else ""
