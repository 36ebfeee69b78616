"""Einstein summation."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, TypeAlias

from relay.ir import dims
from relay.ir.declaration import Fusion, Tensors
from relay.ir.dims import Dim, Shape
from relay.ir.errors import format_count, require
from relay.ir.op import operator
from relay.ir.ops.shapes import dtype_of_all
from relay.ir.types import TensorType, Type

Labels: TypeAlias = tuple[str, ...]
_TERM = r"[a-zA-Z]*(?:\.\.\.[a-zA-Z]*)?"


class Equation(NamedTuple):
    """An equation with a label for every axis, those of `...` too."""

    inputs: list[Labels]
    output: Labels
    sizes: dict[str, Dim]


def read_equation(equation: str, shapes: Sequence[Shape]) -> Equation:
    left, arrow, right = equation.replace(" ", "").partition("->")
    terms = left.split(",")
    require(all(re.fullmatch(_TERM, term) for term in (*terms, right)), f'"{equation}" is not an equation')
    require(len(terms) == len(shapes), f'"{equation}" takes {format_count(len(terms), "tensor")}, not {len(shapes)}')
    inputs = [_labels(term, len(shape)) for term, shape in zip(terms, shapes)]
    sizes = _sizes(inputs, shapes)
    if not arrow:
        right = "..." + "".join(sorted(label for label, uses in Counter(left).items() if uses == 1 and label.isalpha()))
    letters = right.replace("...", "")
    require(len(set(letters) & sizes.keys()) == len(letters), f'the result "{right}" has a new or repeated label')
    unnamed = sum(not label.isalpha() for label in sizes) if "..." in right else 0
    return Equation(inputs, _labels(right, len(letters) + unnamed), sizes)


def _labels(term: str, rank: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    unnamed = rank - len(before) - len(after)
    require(unnamed >= 0 if ellipsis else unnamed == 0, f'"{term}" does not suit a tensor of rank {rank}')
    # Numbering from the right lines up the axes of `...` as broadcasting does.
    return (*before, *map(str, range(-unnamed, 0)), *after)


def _sizes(inputs: Sequence[Labels], shapes: Sequence[Shape]) -> dict[str, Dim]:
    sizes: dict[str, Dim] = {}
    for labels, shape in zip(inputs, shapes):
        own = dict(zip(labels, shape))
        for label, size in zip(labels, shape):
            require(dims.may_equal(size, own[label]), f"the axes {label} of {dims.show(shape)} differ in size")
            known = sizes.get(label, 1)
            fits = 1 in (size, known) or dims.may_equal(size, known)
            require(fits, f"the axes {label if label.isalpha() else '...'} have the sizes {known} and {size}")
            (sizes[label],) = dims.broadcast((known,), (size,))
    return sizes


@operator("einsum", Fusion.INJECTIVE)
def einsum(data: Tensors, *, equation: str) -> Type:
    """The sum of products of a tuple of tensors of one dtype that `equation` describes, in NumPy's notation.

    Axes with one label have one size, except that a tensor's size of 1 broadcasts.
    """
    dtype = dtype_of_all(data)
    _, output, sizes = read_equation(equation, [tensor.shape for tensor in data])
    return TensorType([sizes[label] for label in output], dtype)
