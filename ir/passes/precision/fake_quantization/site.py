"""The table of rules, and what a rule is given."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

from relay.ir import dims
from relay.ir.analysis.calls import rebuild_call
from relay.ir.dims import Dim
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Expr
from relay.ir.op import OperatorTable
from relay.ir.passes.precision.fake_quantization.grids import Grid, GridOperand, QuantizedTensor
from relay.ir.passes.precision.fake_quantization.rescaling import FINEST_BITS, find_common_grid, to_grid
from relay.ir.support.registry import Decorated

MOST_STEPS_OFF = 2.49
"""The floats then round by half a step, so the two results are less than three steps apart."""
MOST_STEPS_OFF_IF_NARROW = 1.75
"""Past this, the precise forms are worth their cost."""
_MOST_TERMS = 2**32
"""In a sum whose length is not known."""


class Site(NamedTuple):
    """A call that is to be converted."""

    node: Call
    operands: list[GridOperand]
    """Its float operands, with tuples flattened. At least one is quantized."""
    target: Grid | None
    """The one grid that its result is sure to end up on, if there is one. It is free to saturate there."""
    is_precise: bool
    """Whether it is to round as little as it can. If not, it takes the narrow `qnn` operator that toolchains know."""

    @property
    def data(self) -> QuantizedTensor:
        return as_quantized(self.operands[0], "first input")

    @property
    def rank(self) -> int:
        return self.node.checked_type.rank

    def on(self, *values: Expr) -> Expr:
        """The same call with other first arguments."""
        return rebuild_call(self.node, [*values, *self.node.args[len(values) :]])

    def target_in(self, dtype: str) -> Grid | None:
        return self.target.in_dtype(dtype) if self.target else None

    def find_fine_grid(self, operands: list[GridOperand]) -> Grid:
        """One that holds the operands, and the sum of two."""
        return find_common_grid(operands, FINEST_BITS if self.is_precise else 29)

    def per_tensor(self, data: QuantizedTensor) -> QuantizedTensor:
        """`data` with one scale."""
        return to_grid(data, self.find_fine_grid([data])) if data.grid.is_per_channel else data


def as_quantized(operand: GridOperand, role: str) -> QuantizedTensor:
    if not isinstance(operand, QuantizedTensor):
        raise RelayError(f"its {role} is not quantized")
    return operand


def count_terms(sizes: Iterable[Dim]) -> int:
    """A bound on the length of a sum over axes of these sizes."""
    count = dims.product(sizes)
    return count if isinstance(count, int) else _MOST_TERMS


RULES = OperatorTable[Callable[[Site], QuantizedTensor]]("an integer form of", f"{__package__}.rules")
MONOTONE: set[str | None] = set()
"""The operators that give the same whether their operands or their result saturate, and so hand a target on."""


def rule(names: str, *, is_monotone: bool = False) -> Callable[[Decorated], Decorated]:
    MONOTONE.update(names.split() if is_monotone else ())
    return RULES.register(*names.split())
