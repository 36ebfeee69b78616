"""Gives one launch to products that have the same left operand, such as those of queries, keys and values.

Each keeps its own weights, epilogue and result, so nothing is concatenated and nothing is split.
"""

from collections.abc import Hashable, Sequence

from relay.codegen.attention import Attended
from relay.codegen.fusion import Group
from relay.codegen.tensors import Given, LazyTensor, Product
from relay.cuda.schedule.product import describe_product

MAX_PARTS = 4
"""Each part adds its epilogue to the kernel's code."""


def _is_input(tensor: LazyTensor) -> bool:
    return isinstance(tensor, Given) and not tensor.uses


def merge_siblings(groups: Sequence[Group]) -> list[list[Group]]:
    """`groups`, with some moved up to join an earlier one. All that they read is there by then."""
    launches: list[list[Group]] = []
    positions: dict[LazyTensor, int] = {}
    latest: dict[Hashable, int] = {}

    def can_join(position: int, group: Group) -> bool:
        sources = (source for tensor in group.list_fused() for source in tensor.inputs if source.stored)
        # Inputs are there from the start, and the setup runs before the steps.
        awaited = (source for source in sources if not _is_input(source) and source.fixed == group.result.fixed)
        return len(launches[position]) < MAX_PARTS and all(positions[source] < position for source in awaited)

    for group in groups:
        position, first = len(launches), group.first
        if isinstance(first, Product) and not isinstance(first.inputs[0], Attended) and group.result.size:
            key = describe_product(group)
            position = latest[key] = latest[key] if key in latest and can_join(latest[key], group) else position
        if position == len(launches):
            launches.append([])
        launches[position].append(group)
        positions[group.result] = position
    return launches
