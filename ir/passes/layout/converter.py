"""Carries tensors through a function in their new layouts.

A node that is moved to another layout is replaced by its conversion back, so any user that knows nothing of layouts
stays right. One that can follow takes the moved tensor instead, and then the conversion may end up unused.
"""

from collections.abc import Container, Mapping, Sequence
from itertools import count
from typing import NamedTuple, TypeAlias

from relay.ir.analysis.calls import rebuild_call
from relay.ir.build import call, project, tuple_of
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Expr, Tuple, TupleGetItem
from relay.ir.op import Op, op_name
from relay.ir.ops.layout import parse_layout
from relay.ir.passes.layout.change import Change, LayoutPlan
from relay.ir.passes.layout.followers import BROADCASTS, plan_follower
from relay.ir.passes.layout.requests import plan_request
from relay.ir.passes.rewriter import FunctionInfo, Rewriter, fits
from relay.ir.types import TensorType, TupleType, tensors_in

_COUNTED_LAYERS = ("nn.conv2d", "nn.deformable_conv2d")
"""The operators that `LayoutConfig.skip_layers` numbers."""

_Changes: TypeAlias = list[Change | None]


class _Moved(NamedTuple):
    value: Expr
    change: Change | _Changes
    """A tuple has one for each field."""


class LayoutConverter(Rewriter):
    def __init__(self, info: FunctionInfo, desired: Mapping[str, Sequence[str]], skipped: Container[int]) -> None:
        super().__init__(info)
        self.desired, self.skipped, self.layers = desired, skipped, count()
        self.moved: dict[Expr, _Moved] = {}
        self.conversions: dict[tuple[Expr, Change], Expr] = {}

    def rule(self, old: Expr, node: Expr) -> Expr:
        match old:
            case Tuple(fields) if changes := self.changes_of(fields):
                values = (
                    self.moved[field].value if change else self.new[field] for field, change in zip(fields, changes)
                )
                self.moved[old] = _Moved(tuple_of(values).set_span(old.span), changes)
            case TupleGetItem(whole, index) if whole in self.moved:
                value, each = self.moved[whole]
                assert isinstance(each, list)
                if each[index] or not isinstance(whole, Tuple):
                    return self.keep_result(old, project(value, index), each[index])
            case Call() if self.info.is_plain_call(old):
                assert isinstance(node, Call)
                return self.as_requested(old, node) or self.follow(old, node) or node
        return node

    def change_of(self, old: Expr) -> Change | None:
        change = self.moved[old].change if old in self.moved else None
        return change if isinstance(change, Change) else None

    def changes_of(self, nodes: Sequence[Expr]) -> _Changes:
        changes = list(map(self.change_of, nodes))
        return changes if any(changes) else []

    def as_requested(self, old: Call, node: Call) -> Expr | None:
        name = op_name(old) or ""
        if name not in self.desired or (name in _COUNTED_LAYERS and next(self.layers) in self.skipped):
            return None
        try:
            plan = plan_request(node, self.desired[name])
            return self.apply_plan(old, node, plan) if plan else None
        except RelayError as error:
            raise RelayError(f"{name} cannot take {list(self.desired[name])}: {error.message}", old.span) from None

    def follow(self, old: Call, node: Call) -> Expr | None:
        if op_name(old) in BROADCASTS:
            changes = self.changes_of([arg for arg in old.args if arg.checked_type.rank == old.checked_type.rank])
        else:
            first = self.moved[old.args[0]].change if old.args and old.args[0] in self.moved else []
            changes = first if isinstance(first, list) else [first]
        change = next(filter(None, changes), None)
        try:
            plan = plan_follower(node, change) if change else None
            return self.apply_plan(old, node, plan) if plan else None
        except RelayError:
            return None  # The operator does not take this layout.

    def apply_plan(self, old: Call, node: Call, plan: LayoutPlan) -> Expr | None:
        args = [
            self.operand(arg, plan.operands[n]) if n in plan.operands else self.new[arg]
            for n, arg in enumerate(old.args)
        ]
        if plan.name and plan.name != op_name(old):
            node = Call(Op.get(plan.name), args, plan.attrs, span=old.span)
        value, change = rebuild_call(node, args, **plan.attrs), plan.result
        if change and change.source == change.target:
            change = None
        if change and isinstance(old.checked_type, TupleType):
            rank, fields = len(parse_layout(change.source).letters), tensors_in(old.checked_type)
            result = self.keep_result(old, value, [change if field.rank == rank else None for field in fields])
        else:
            result = self.keep_result(old, value, change)
        if not fits(result.checked_type, old.checked_type):
            self.moved.pop(old, None)
            return None
        return result

    def keep_result(self, old: Expr, value: Expr, change: Change | _Changes | None) -> Expr:
        """Notes that `value` stands for `old`, and converts it back."""
        if not change:
            return value
        if isinstance(change, list):
            fields = [project(value, n) for n in range(len(change))]
            result: Expr = tuple_of(self.undo(field, each) if each else field for field, each in zip(fields, change))
        else:
            result = self.undo(value, change)
        self.moved[old] = _Moved(value, change)
        return result

    def undo(self, value: Expr, change: Change) -> Expr:
        return self.convert_value(value, Change(change.target, change.source))

    def convert_value(self, value: Expr, change: Change) -> Expr:
        if change.source == change.target:
            return value
        if (value, change) not in self.conversions:
            missing = len(parse_layout(change.source).letters) - value.checked_type.rank
            data = call("expand_dims", value, axis=0, num_newaxis=missing) if missing > 0 else value
            self.conversions[value, change] = call(
                "layout_transform", data, src_layout=change.source, dst_layout=change.target
            )
        return self.conversions[value, change]

    def operand(self, old: Expr, change: Change) -> Expr:
        """A tensor, or each in a tuple, in the target layout."""
        if isinstance(old, Tuple):
            return tuple_of(self.operand(field, change) for field in old.fields)
        if not isinstance(old.checked_type, TensorType):
            value, changes = self.moved[old]
            if any(each != change for each in changes):
                raise RelayError("the fields of this tuple have different layouts")
            return value
        if (present := self.change_of(old)) and present.source == change.source:
            return self.convert_value(self.moved[old].value, Change(present.target, change.target))
        return self.convert_value(self.new[old], change)
