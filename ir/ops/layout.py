"""Layouts, such as NCHW, NHWC and OIHW4i8o, which name the axes of a tensor.

A capital letter is an axis. A number and a small letter, such as `8c`, is a block of that many neighbours split off
from the axis with the same letter: NCHW8c has the shape (N, C / 8, H, W, 8).
"""

import re
from functools import lru_cache
from typing import NamedTuple, TypeVar

from relay.ir import dims
from relay.ir.declaration import Fusion, Precision
from relay.ir.dims import Dim, Shape
from relay.ir.errors import require
from relay.ir.op import operator
from relay.ir.types import TensorType, Type

Size = TypeVar("Size", int, Dim)

_AXIS = re.compile(r"[A-Z]|[1-9][0-9]{0,17}[a-z]")


class Layout(NamedTuple):
    name: str
    letters: str
    """One letter for each axis of the tensor: "NCHWc"."""
    blocks: dict[str, int]
    """The size of the block of each axis that is split: {"C": 8}."""

    @property
    def whole(self) -> str:
        """The layout with no axis split: "NCHW"."""
        return "".join(filter(str.isupper, self.letters))

    @property
    def parts(self) -> list[str]:
        """What it calls each axis of the tensor: ["N", "C", "H", "W", "8c"]."""
        return _AXIS.findall(self.name)

    def axes(self, letters: str) -> tuple[int, ...]:
        """The positions of the axes `letters`, which must not be split."""
        for letter in letters:
            require(letter in self.letters, f'the layout "{self.name}" has no axis {letter}')
            require(letter not in self.blocks, f'the layout "{self.name}" must not split the axis {letter}')
        return tuple(map(self.letters.index, letters))

    def require_fit(self, shape: Shape) -> None:
        misfit = f'the shape {dims.show(shape)} does not fit the layout "{self.name}"'
        require(len(shape) == len(self.letters), f"{misfit}, which has {len(self.letters)} axes")
        for letter, block in self.blocks.items():
            size = shape[self.letters.index(letter.lower())]
            require(dims.may_equal(size, block), f"{misfit}, whose block {letter.lower()} has size {block}")

    def sizes(self, shape: Shape) -> dict[str, Dim]:
        """The whole size of each axis of a tensor, by its capital letter."""
        self.require_fit(shape)
        return {axis: size * self.blocks.get(axis, 1) for axis, size in zip(self.letters, shape) if axis.isupper()}

    def shape(self, sizes: dict[str, Dim]) -> Shape:
        """The inverse of `sizes`. A last block that is not full counts as one."""
        blocks = {letter.lower(): block for letter, block in self.blocks.items()}
        return tuple(blocks.get(axis) or ceil_divide(sizes[axis], self.blocks.get(axis, 1)) for axis in self.letters)


def ceil_divide(size: Size, divisor: int) -> Size:
    return (size + (divisor - 1)) // divisor


@lru_cache(maxsize=256)
def parse_layout(name: str) -> Layout:
    parts = _AXIS.findall(name)
    require(name and "".join(parts) == name, f'"{name}" is not a layout, such as "NCHW" or "NCHW8c"')
    letters = "".join(part[-1] for part in parts)
    require(len(set(letters)) == len(letters), f'the layout "{name}" names an axis twice')
    blocks = {part[-1].upper(): int(part[:-1]) for part in parts if len(part) > 1}
    require(set(blocks) <= set(letters), f'the layout "{name}" has a block of an axis that it lacks')
    return Layout(name, letters, blocks)


def transform_shape(shape: Shape, source: str, target: str) -> Shape:
    """The shape in the layout `target` of a tensor that has `shape` in the layout `source`."""
    old, new = parse_layout(source), parse_layout(target)
    require(sorted(old.whole) == sorted(new.whole), f'the layouts "{source}" and "{target}" have different axes')
    return new.shape(old.sizes(shape))


class Relayout(NamedTuple):
    """A change of layout as five steps, in this order."""

    gather: tuple[int, ...]
    """A transpose, which puts the axes in the target's order, each followed by its block."""
    whole: Shape
    """A reshape, which joins the blocks to their axes."""
    fill: Shape
    """The number of zeros to add at the end of each axis, which fill its last block."""
    split: Shape
    """A reshape, which splits off the new blocks."""
    scatter: tuple[int, ...]
    """A transpose, which puts the new blocks in their places."""


def plan_relayout(shape: Shape, source: str, target: str) -> Relayout:
    result = transform_shape(shape, source, target)
    old, new = parse_layout(source), parse_layout(target)
    before, after = old.sizes(shape), new.sizes(result)
    paired = "".join(axis + axis.lower() for axis in new.whole)
    split = [axis for axis in paired if axis in new.letters]
    return Relayout(
        gather=tuple(old.letters.index(axis) for axis in paired if axis in old.letters),
        whole=tuple(before[axis] for axis in new.whole),
        fill=tuple(after[axis] - before[axis] if new.blocks.get(axis, 1) > 1 else 0 for axis in new.whole),
        split=tuple(result[new.letters.index(axis)] for axis in split),
        scatter=tuple(map(split.index, new.letters)),
    )


@operator("layout_transform", Fusion.INJECTIVE, precision=Precision.FOLLOW)
def layout_transform(data: TensorType, *, src_layout: str, dst_layout: str) -> Type:
    """Rearranges `data` from one layout to another with the same axes. Zeros fill a last block that is not full."""
    return data.with_shape(transform_shape(data.shape, src_layout, dst_layout))
