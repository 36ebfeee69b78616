"""How a tensor is stored, compared with how the program had it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from relay.ir.dims import Shape
from relay.ir.ops.layout import parse_layout


class Change(NamedTuple):
    """A tensor that had the layout `source` now has `target`."""

    source: str
    target: str

    def axis(self, axis: int) -> int:
        """Where an axis has gone, or its whole part if it has been split."""
        return parse_layout(self.target).letters.index(parse_layout(self.source).letters[axis].upper())

    def is_split(self, axis: int) -> bool:
        """Whether the axis has blocks, before or after."""
        letter = parse_layout(self.source).letters[axis].upper()
        return any(letter in parse_layout(layout).blocks for layout in self)

    @property
    def has_blocks(self) -> bool:
        return any(parse_layout(layout).blocks for layout in self)

    def without(self, axes: tuple[int, ...]) -> "Change":
        """The change of what is left when `axes` are gone."""
        gone = {parse_layout(self.source).parts[axis] for axis in axes}
        return Change(*("".join(part for part in parse_layout(layout).parts if part not in gone) for layout in self))

    def is_exact(self, shape: Shape) -> bool:
        """Whether a tensor of `shape` fills all its new blocks."""
        sizes, blocks = parse_layout(self.source).sizes(shape), parse_layout(self.target).blocks
        return self.source == self.target or all(sizes[letter] % block == 0 for letter, block in blocks.items())


class LayoutPlan(NamedTuple):
    """How a call is to work in other layouts."""

    operands: Mapping[int, Change]
    """The changes of its operands, by position. The others stay as the program had them."""
    result: Change | None
    attrs: Mapping[str, Any] = {}
    name: str = ""
    """Another operator to call."""
