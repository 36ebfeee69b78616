"""The table of rules. A rule takes a call whose operands are already simple, and gives a simpler node or None."""

from collections import defaultdict
from collections.abc import Callable
from typing import TypeAlias

from relay.ir.nodes import Call, Expr
from relay.ir.op import op_name

SimplifyRule: TypeAlias = Callable[[Call], Expr | None]

_RULES: dict[str | None, list[SimplifyRule]] = defaultdict(list)


def rule(*names: str) -> Callable[[SimplifyRule], SimplifyRule]:
    def register(simplify: SimplifyRule) -> SimplifyRule:
        for name in names:
            _RULES[name].append(simplify)
        return simplify

    return register


def simplify_call(node: Expr) -> Expr:
    """Applies rules until none is left that applies. One that builds several calls must simplify the inner ones."""
    while isinstance(node, Call):
        operands, results = node.args, (simplify(node) for simplify in _RULES.get(op_name(node), ()))
        if (result := next(filter(None, results), None)) is None:
            break
        node = result
        if result in operands:
            break
    return node
