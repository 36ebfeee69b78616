"""Numbers of the type `nat`, which `mod.import_from_std("nat.rly")` defines."""

from relay.interp.values import DataValue
from relay.ir.nodes import Expr
from relay.prelude import Prelude


def make_nat_expr(prelude: Prelude, n: int) -> Expr:
    _, zero, succ = prelude.mod.get_type("nat")
    number = zero()
    for _ in range(n):
        number = succ(number)
    return number


def make_nat_value(prelude: Prelude, n: int) -> DataValue:
    _, zero, succ = prelude.mod.get_type("nat")
    number = DataValue(zero)
    for _ in range(n):
        number = DataValue(succ, number)
    return number


def count(prelude: Prelude, n: DataValue) -> int:
    total = 0
    while n.fields:
        total, n = total + 1, n.fields[0]
    return total
