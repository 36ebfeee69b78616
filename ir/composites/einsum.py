"""`einsum` as a chain of matrix products."""

from collections import Counter
from collections.abc import Collection, Iterable
from math import prod
from typing import NamedTuple

from relay.ir.build import call, tensor_type
from relay.ir.composite import composite
from relay.ir.composites.reductions import widen_for_sum
from relay.ir.composites.shapes import cast_to, cut, fields_of, reshape_to, transpose_to
from relay.ir.nodes import Expr
from relay.ir.ops.einsum import Labels, read_equation


class _Factor(NamedTuple):
    """A tensor, with the size of each of its axes by label."""

    value: Expr
    sizes: dict[str, int]

    def group_labels(self, *groups: Iterable[str]) -> Expr:
        """The tensor with one axis for each group of labels."""
        axes = [[list(self.sizes).index(label) for label in group] for group in groups]
        return _group_axes(self.value, axes)

    def summed_to(self, kept: Collection[str]) -> "_Factor":
        axes = [axis for axis, label in enumerate(self.sizes) if label not in kept]
        sizes = {label: size for label, size in self.sizes.items() if label in kept}
        return _Factor(call("sum", self.value, axis=axes), sizes) if axes else self


def _group_axes(value: Expr, groups: list[list[int]]) -> Expr:
    shape, order = tensor_type(value).concrete_shape, [axis for group in groups for axis in group]
    return reshape_to(transpose_to(value, order), [prod(shape[axis] for axis in group) for group in groups])


def _factor(value: Expr, labels: Labels) -> _Factor:
    """Drops the axes of size 1, which is all that broadcasting needs, and takes diagonals where a label repeats."""
    axes = [(label, size) for label, size in zip(labels, tensor_type(value).concrete_shape) if size != 1]
    sizes = dict(axes)
    groups = [[axis for axis, (other, _) in enumerate(axes) if other == label] for label in sizes]
    value = _group_axes(reshape_to(value, [size for _, size in axes]), groups)
    for axis, (size, group) in enumerate(zip(sizes.values(), groups)):
        if len(group) > 1:
            value = cut(value, axis, 0, size ** len(group), sum(size**power for power in range(len(group))))
    return _Factor(value, sizes)


def _product(left: _Factor, right: _Factor, kept: set[str]) -> _Factor:
    left, right = left.summed_to(kept | right.sizes.keys()), right.summed_to(kept | left.sizes.keys())
    batch = [label for label in left.sizes if label in right.sizes and label in kept]
    summed = [label for label in left.sizes if label not in kept]
    rows = [label for label in left.sizes if label not in right.sizes]
    columns = [label for label in right.sizes if label not in left.sizes]
    lhs, rhs = left.group_labels(batch, rows, summed), right.group_labels(batch, summed, columns)
    value = call("nn.batch_matmul", lhs, rhs, transpose_b=False) if summed else lhs * rhs
    sizes = {label: (left.sizes | right.sizes)[label] for label in batch + rows + columns}
    return _Factor(reshape_to(value, sizes.values()), sizes)


@composite("einsum")
def einsum(data: Expr, *, equation: str) -> Expr:
    tensors = fields_of(data)
    inputs, output, sizes = read_equation(equation, [tensor_type(tensor).shape for tensor in tensors])
    result, *pending = map(_factor, map(widen_for_sum, tensors), inputs)
    uses = Counter([*output, *(label for factor in pending for label in factor.sizes)])
    while pending:
        # A factor that shares a label goes first, since an outer product only grows.
        related = (index for index, factor in enumerate(pending) if factor.sizes.keys() & result.sizes.keys())
        factor = pending.pop(next(related, 0))
        uses -= Counter(factor.sizes.keys())
        result = _product(result, factor, set(uses))
    ordered = result.summed_to(output).group_labels(*([label] if sizes[label] != 1 else [] for label in output))
    return cast_to(ordered, tensor_type(tensors[0]).dtype)
