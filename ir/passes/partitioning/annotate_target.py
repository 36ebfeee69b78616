"""Gives each call to the first compiler that takes it, as a region of its own."""

from collections.abc import Iterable, Sequence
from functools import partial

from relay.ir.dataflow.tables import PATTERN_TABLES
from relay.ir.errors import require
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, GlobalVar, Tuple, TupleGetItem, Var
from relay.ir.op import Op, operators
from relay.ir.passes.partitioning.regions import (
    BEGIN,
    END,
    HOST,
    STRAIGHT,
    AnnotatedRegionSet,
    is_mark,
    mark_value,
    strip_host_marks,
)
from relay.ir.passes.pipeline.manager import map_functions
from relay.ir.passes.table import register_pass
from relay.ir.rewrites.outlining import find_literals_read
from relay.ir.traversal import reachable


@register_pass(opt_level=0)
def AnnotateTarget(
    module: IRModule, targets: str | Iterable[str] | None = None, include_non_call_ops: bool = True
) -> IRModule:
    """Puts `compiler_begin` and `compiler_end` around each call, for the first of `targets` that takes it or "default".

    The target T takes a `Composite` function called `T.something`, and a call that its operator's attribute `target.T`
    accepts. With `include_non_call_ops`, it also takes tuples and fields of nothing but its own values. By default the
    targets are all those with such an attribute or a pattern table.
    """
    names = _known_targets() if targets is None else [targets] if isinstance(targets, str) else list(targets)
    require(all(isinstance(name, str) for name in names), f"targets are names, not {names}")
    return map_functions(infer_module(module), partial(_annotate, names, include_non_call_ops))


def _known_targets() -> list[str]:
    keys = (key for op in operators().values() for key in op.list_attr_names() if key.startswith("target."))
    return [*PATTERN_TABLES, *sorted({key.removeprefix("target.") for key in keys})]


def _annotate(targets: Sequence[str], include_non_call_ops: bool, function: Function) -> Expr:
    root = strip_host_marks(function)
    earlier = AnnotatedRegionSet(root)
    new: dict[Expr, Expr] = {}
    chosen: dict[Expr, str] = {}

    def close_use(old: Expr) -> Expr:
        """Each use has an end of its own."""
        return mark_value(END, new[old], chosen[old]) if old in chosen else new[old]

    def choose(node: Expr) -> str | None:
        if isinstance(node, Call):
            if isinstance(node.op, Var) and not include_non_call_ops:
                return None
            return next((target for target in targets if _takes(target, node)), HOST)
        if not include_non_call_ops:
            return None
        origins = {each.attrs.compiler if is_mark(each, END) else chosen.get(each, HOST) for each in node.children}
        return origins.pop() if len(origins) == 1 and isinstance(node, Tuple | TupleGetItem) else HOST

    for old in reachable([root], _parts):
        if not _parts(old):
            new[old] = old
            continue
        children = list(map(close_use, old.children))
        # A mark would hide which constant or which function an operand is, and some types depend on that.
        bare = find_literals_read([old]) | {each for each in old.children if isinstance(each, GlobalVar)}
        inputs = [position for position, each in enumerate(old.operands) if each not in bare]
        is_free = isinstance(old, STRAIGHT) and inputs and not earlier.get_region(old)
        if is_free and (target := choose(old)):
            chosen[old] = target
            for position in inputs:
                children[position] = mark_value(BEGIN, children[position], target)
        new[old] = old.with_children(children).set_type(old.known_type)
    return new[root]


def _parts(node: Expr) -> tuple[Expr, ...]:
    is_whole = isinstance(node, Function) and ("Composite" in node.attrs or "Compiler" in node.attrs)
    return () if is_whole else node.children


def _takes(target: str, call: Call) -> bool:
    if isinstance(call.op, Function):
        return str(call.op.attrs.get("Composite", "")).startswith(f"{target}.")
    accepts = call.op.get_attr(f"target.{target}") if isinstance(call.op, Op) else None
    return bool(accepts(call) if callable(accepts) else accepts)
