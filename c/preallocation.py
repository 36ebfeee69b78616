"""Gives a counted loop that appends a row in each turn a result of its final size, since C cannot grow one."""

from collections import Counter
from typing import cast

from relay.interp.row_buffers import is_appending
from relay.ir.analysis.calls import match_call, single_value
from relay.ir.build import call, tensor_type
from relay.ir.composites.shapes import reshape_to
from relay.ir.nodes import Call, Expr, Function, If, Let
from relay.ir.traversal import post_order, rewrite


def preallocate_rows(function: Function) -> Function:
    """`function` is checked, and so is the result."""

    def replace_loop(original: Expr, node: Expr) -> Expr:
        match node:
            case Let(name, Function(body=If(_, Call(again))), Call(entered)) if name is again is entered:
                node = _preallocate_loop(node)
        return node if node is original else node.set_type(original.known_type)

    return cast(Function, rewrite(function, replace_loop))


def _preallocate_loop(loop: Let) -> Expr:
    """`loop` binds a function that calls itself while `index < count`, and then calls it."""
    function, entry = cast(Function, loop.value), cast(Call, loop.body)
    test, again, finished = function.body.children
    firsts, nexts = (dict(zip(function.params, each.args)) for each in (entry, cast(Call, again)))
    if not (bound := match_call(test, "less")) or (index := bound.args[0]) not in nexts:
        return loop
    step, count = match_call(nexts[index], "add"), single_value(bound.args[1])
    is_counted = step and step.args[0] is index and (single_value(firsts[index]), single_value(step.args[1])) == (0, 1)
    uses, in_turn = (
        Counter(child for node in post_order(*roots) for child in node.children)
        for roots in ([function.body], [test, again])
    )
    if not (is_counted and isinstance(count, int) and count > 0 and uses[loop.var] == 1):
        return loop
    for rows, longer in nexts.items():
        if not (isinstance(longer, Call) and is_appending(longer) and uses[longer] == uses[longer.args[0]] == 1):
            continue
        old, row = longer.args[0].children
        if (
            old is rows
            and in_turn[rows] == 1
            and tensor_type(firsts[rows]).shape[0] == 0
            and row.checked_type.is_static
        ):
            firsts[rows] = call("zeros", shape=(count, *tensor_type(row).shape[1:]), dtype=tensor_type(row).dtype)
            nexts[rows] = call("scatter_nd", rows, reshape_to(index, (1, 1)), row)
    again, entry = (
        Call(loop.var, [*each.values()], span=entry.span).set_type(entry.known_type) for each in (nexts, firsts)
    )
    body = If(test, again, finished).set_type(entry.known_type)
    return Let(loop.var, function.with_children([*function.params, body]).set_type(function.known_type), entry)
