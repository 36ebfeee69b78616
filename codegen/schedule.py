"""What rules ask of a target. A rule says what is computed, and the target's schedule says how."""

from __future__ import annotations

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeAlias

from relay.codegen.fusion import Group
from relay.codegen.indices import Extents, Index, Point, forget_indices
from relay.codegen.plan import Buffer, Launch
from relay.codegen.scalars import Scalar, get_wide_dtype
from relay.codegen.tensors import LazyTensor, Map, Move, Reader, Sweep, Use
from relay.ir import dtypes
from relay.ir.attrs import Ints

Gather: TypeAlias = Callable[[Index, Index, Index, Point], tuple[Point, Scalar]]
"""From `(batch, row, k, tap)` to a point of an input, and whether there is one. If not, the factor is 0."""


class Reduction(NamedTuple):
    """The tensor whose element at `point` combines `term(read, point, tap)`, in `dtype`, for each tap of `window`."""

    operator: str
    term: Callable[[Reader, Point, Point], Scalar]
    window: Extents
    shape: Extents
    dtype: str
    uses: Sequence[Use]
    order: tuple[int, ...] = ()
    is_strided: bool = False
    """Whether neighbours in memory belong to different windows."""


class Factor(NamedTuple):
    """One side of a product, as a matrix for each batch. Its rows are numbered in row-major order of `row_shape`."""

    source: LazyTensor
    row_shape: Extents
    gather: Gather
    arrange: Callable[[LazyTensor], LazyTensor] = lambda tensor: tensor
    """Puts `source` in the layout that `gather` indexes."""

    @property
    def rows(self) -> int:
        return math.prod(self.row_shape)


@dataclass(frozen=True)
class Placement:
    """Where the sums go: `place` takes `(batch, m, n)` to a point of `shape`, and `locate` takes that back."""

    shape: Extents
    place: Move
    locate: Move
    channel_axis: int | None = None
    """The axis, if any, whose index is `batch * N + n`."""
    channels_last: tuple[int, ...] = ()
    """For a convolution, the order of axes that has the channels last."""


class Contraction(NamedTuple):
    """The sums over `k < depth` and `taps` of `lhs[batch, m, k, tap] * rhs[batch, n, k, tap]`, all in `dtype`.

    Dense layers, matrix products and convolutions all come down to this. A convolution has taps, and its left operand
    is arranged with its channels, which `k` runs along, as the second axis.
    """

    lhs: Factor
    rhs: Factor
    batch_shape: Extents
    depth: int
    result: Placement
    dtype: str
    taps: Extents = ()
    has_channels_last: bool = False
    """Whether the left operand lies so in memory."""

    @property
    def batches(self) -> int:
        return math.prod(self.batch_shape)

    @property
    def terms(self) -> int:
        return self.depth * math.prod(self.taps)


class Schedule(ABC):
    """A method that gives None leaves the operator to its composite, or else to the host."""

    evaluates_weights = False
    """Whether NumPy computes what depends on constants alone while kernels are generated, in place of a setup."""

    def holds(self, dtype: str) -> bool:
        return dtype not in dtypes.NIBBLES

    def choose_accumulator(self, data: LazyTensor, axes: Ints, count: int) -> str:
        """The dtype in which to add `count` elements that lie along `axes`."""
        return get_wide_dtype(data.dtype)

    @abstractmethod
    def reduce(self, reduction: Reduction) -> LazyTensor: ...

    @abstractmethod
    def contract(self, contraction: Contraction) -> LazyTensor: ...

    def sweep(self, tensor: Sweep) -> LazyTensor | None:
        """`tensor`, if this target computes in sequence."""
        return tensor

    def scan(self, operator: str, data: LazyTensor, axis: int, is_exclusive: bool) -> LazyTensor | None:
        """A parallel form of a scan, for a target that does not sweep."""
        return None

    def argsort(self, data: LazyTensor, axis: int, is_ascending: bool) -> LazyTensor | None:
        """A parallel form of a stable sort, for a target that does not sweep."""
        return None

    def join(self, whole: Map, starts: Sequence[Extents]) -> LazyTensor:
        """`whole` picks each element from one of its inputs, which lie at `starts`, or else from a last, scalar one.

        A target may have the parts written in their places instead.
        """
        return whole

    @abstractmethod
    def arrange_kernels(self, roots: Sequence[LazyTensor]) -> Sequence[Sequence[Group]]:
        """Rewrites and fuses all that `roots` need. Gives the groups of each kernel, in the order in which they run."""

    @abstractmethod
    def generate_kernel(self, groups: Sequence[Group], buffers: Mapping[LazyTensor, Buffer]) -> Launch[Any]: ...


_one_at_a_time = threading.RLock()
_schedules: list[Schedule] = []


@contextmanager
def scheduling(schedule: Schedule) -> Iterator[None]:
    """Goes around a lowering. Equal expressions are one object only while no other thread is making any."""
    with _one_at_a_time:
        _schedules.append(schedule)
        try:
            yield
        finally:
            _schedules.pop()
            forget_indices()


def get_schedule() -> Schedule:
    return _schedules[-1]
