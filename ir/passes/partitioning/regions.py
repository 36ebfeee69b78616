"""The regions that `compiler_begin` and `compiler_end` mark out, each meant for one external compiler."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import TypeGuard

from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Expr, RefCreate, RefRead, RefWrite, Tuple, TupleGetItem
from relay.ir.op import Op
from relay.ir.traversal import find_root, post_order, rewrite

BEGIN, END = Op.get("annotation.compiler_begin"), Op.get("annotation.compiler_end")
HOST = "default"
"""The compiler of what no other takes."""
STRAIGHT = (Call, Tuple, TupleGetItem, RefCreate, RefRead, RefWrite)
"""What a region can hold. Control flow stays with the host."""


def is_mark(node: Expr, *ops: Expr) -> TypeGuard[Call]:
    return isinstance(node, Call) and node.op in ops


def mark_value(op: Op, value: Expr, compiler: str) -> Call:
    return Call(op, [value], {"compiler": compiler}).set_type(value.known_type)


def strip_host_marks(root: Expr) -> Expr:
    """A checked expression with only the marks of external compilers."""

    def unmark(old: Expr, node: Expr) -> Expr:
        is_host = is_mark(node, BEGIN, END) and node.attrs.compiler == HOST
        return node.children[0] if is_host else node.set_type(old.known_type)

    return rewrite(root, unmark)


@dataclass(eq=False)
class AnnotatedRegion:
    id: int
    """How many marks begin before the one that its first operands lead back to. TVM's names have this number."""
    target: str
    args: list[Call] = field(default_factory=list)
    """The marks at which it begins."""
    rets: list[Call] = field(default_factory=list)
    """Those at which it ends."""
    nodes: list[Expr] = field(default_factory=list)
    """All of it, marks included, in order."""


class AnnotatedRegionSet:
    """A node is in a region if one of its operands is, and that operand is not the region's end."""

    def __init__(self, expr: Expr, region_begin_op: Op = BEGIN, region_end_op: Op = END) -> None:
        self.order = post_order(expr)
        self._region: dict[Expr, AnnotatedRegion] = {}
        self._merged_into: dict[AnnotatedRegion, AnnotatedRegion] = {}
        begun = 0
        for node in self.order:
            if is_mark(node, region_begin_op):
                self._region[node] = AnnotatedRegion(begun, node.attrs.compiler)
                begun += 1
            elif isinstance(node, STRAIGHT):
                self._join(node, [each for each in node.operands if not is_mark(each, region_end_op)])
                if is_mark(node, region_end_op):
                    self._close(node)
        for node, region in self._region.items():
            region = self._region[node] = find_root(self._merged_into, region)
            region.nodes.append(node)
            if is_mark(node, region_begin_op):
                region.args.append(node)
        self.regions = list(dict.fromkeys(self._region.values()))

    def get_region(self, expr: Expr) -> AnnotatedRegion | None:
        return self._region.get(expr)

    def __len__(self) -> int:
        return len(self.regions)

    def __iter__(self) -> Iterator[AnnotatedRegion]:
        return iter(self.regions)

    def _join(self, node: Expr, open_operands: list[Expr]) -> None:
        for operand in open_operands:
            if operand in self._region:
                other = find_root(self._merged_into, self._region[operand])
                region = self._region.setdefault(node, other)
                if other.target != region.target:
                    both = f"{region.target} and {other.target}"
                    raise RelayError(f"this is in regions of both {both}; one needs a compiler_end first", node.span)
                if other is not region:
                    self._merged_into[other] = region
                    region.rets += other.rets

    def _close(self, end: Call) -> None:
        region, compiler = self._region.get(end), end.attrs.compiler
        if region is None or region.target != compiler:
            message = f"a region of {compiler} ends here, but no compiler_begin of {compiler} leads straight to it"
            raise RelayError(message, end.span or end.args[0].span)
        region.rets.append(end)
