"""The graph that rules build. A tensor says how to compute one of its elements from elements of others."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from relay.codegen.indices import Extents, Index, Point, make_index, measure_run, ravel, unravel
from relay.codegen.plan import Buffer
from relay.codegen.scalars import FALSE, TRUE, Scalar, every, literal, negate, select
from relay.interp.sizes import estimate, is_fixed, surely
from relay.ir.nodes import Call
from relay.ir.tensor import Array
from relay.ir.traversal import reachable

Item = TypeVar("Item")
Move: TypeAlias = Callable[[Point], Point]
Element: TypeAlias = Callable[["Reader", Point], Scalar]

MAX_HEIGHT = 64
"""The longest chain that is fused. Reading an element recurses that deep."""


class Cost(IntEnum):
    """What it takes to compute an element again."""

    FREE = 0
    LIGHT = 1
    HEAVY = 2


class Repeat(IntEnum):
    """How often a reader reads each element."""

    ONCE = 0
    SOMETIMES = 1
    OFTEN = 2


class Use(NamedTuple):
    tensor: LazyTensor
    repeat: Repeat = Repeat.ONCE
    copies: int = 1
    """How many of its elements go into the code for one of the reader's."""
    carry: Move | None = None
    """If elements correspond one to one, from a point of `tensor` to the point of the reader that needs it."""


def same(point: Point) -> Point:
    return point


def permute(items: Sequence[Item], order: Iterable[int]) -> tuple[Item, ...]:
    return tuple(items[axis] for axis in order)


def invert_order(order: Sequence[int]) -> tuple[int, ...]:
    return tuple(sorted(range(len(order)), key=order.__getitem__))


@dataclass(eq=False, repr=False, kw_only=True)
class LazyTensor:
    shape: Extents
    dtype: str
    uses: Sequence[Use] = ()
    order: tuple[int, ...] = ()
    """Its axes as they lie in memory, the slowest first. Only inputs and results need be row-major."""
    stored: bool = False
    """Whether it has a buffer. A rule may insist on one, and fusion decides for the rest."""
    fixed: bool = True
    """Whether it depends only on constants and weights."""
    can_fault: bool = False
    operator: str = ""
    """What it does to its inputs, where some rewrite looks for that."""
    call: Call | None = None
    """The call in the program that it is a part of."""
    height: int = 0
    home: tuple[LazyTensor, Extents] | None = None
    """If it is stored as a part of another tensor: that, and the point at which it starts there."""
    is_order_fixed: bool = False
    """Whether a schedule has come to rely on its order."""
    contents: Any = None
    """Its elements, once `evaluate_tensor` has computed them."""

    def __post_init__(self) -> None:
        self.order = self.order or tuple(range(self.rank))
        self.fixed &= all(use.tensor.fixed for use in self.uses) and is_fixed(*self.shape)

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def inputs(self) -> list[LazyTensor]:
        return [use.tensor for use in self.uses]

    @property
    def is_row_major(self) -> bool:
        return list(self.order) == sorted(self.order)

    def is_strided(self, axes: Sequence[int]) -> bool:
        """Whether neighbours in memory belong to different reductions over `axes`."""
        return all(axis not in axes for axis in [axis for axis in self.order if estimate(self.shape[axis]) > 1][-1:])

    def find_holder(self) -> LazyTensor:
        """The tensor whose buffer it lies in."""
        return self.home[0].find_holder() if self.home else self

    def offset(self, point: Point) -> Index:
        if self.home:
            return self.home[0].offset(tuple(index + start for index, start in zip(point, self.home[1])))
        return ravel(permute(point, self.order), permute(self.shape, self.order))

    def point_at(self, offset: Index) -> Point:
        return permute(unravel(offset, permute(self.shape, self.order)), invert_order(self.order))


@dataclass(eq=False, repr=False, kw_only=True)
class Given(LazyTensor):
    """An input, a constant, or what the host computes."""

    buffer: Buffer
    stored: bool = True


@dataclass(eq=False, repr=False, kw_only=True)
class Host(LazyTensor):
    """A call with no rule. It has no elements of its own: each of `results` uses it."""

    operation: Call
    results: Sequence[Buffer]
    stored: bool = True


@dataclass(eq=False, repr=False, kw_only=True)
class Map(LazyTensor):
    """A tensor whose elements are computed each by itself."""

    element: Element
    cost: Cost = Cost.FREE
    constant: Array | None = None
    """The one value of all its elements, if that is known."""
    sizes: Array | None = None
    """Its elements as Python's objects, if they are known and some are sizes that vary."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.height = 1 + max((tensor.height for tensor in self.inputs if not tensor.stored), default=0)
        # A fault must be found even if nothing reads the element that has it.
        self.stored |= self.can_fault or self.height >= MAX_HEIGHT

    @property
    def is_view(self) -> bool:
        return self.cost is Cost.FREE and len(self.uses) <= 1


class Fold(Protocol):
    def __call__(self, operator: str, dtype: str, element: Element) -> Scalar:
        """Combines `element`, of `dtype`, at each point of the window: by add, multiply, maximum or minimum."""


@dataclass(eq=False, repr=False, kw_only=True)
class Rows(LazyTensor):
    """A tensor that is computed from folds over a window: a reduction, a pool or a normalisation.

    `row(fold, point)` makes the folds for one row, and returns how to compute that row's elements. A reduction has
    one element in a row. A normalisation has one for each point of the window, which lies along its axes `across`.
    """

    window: Extents
    across: tuple[int, ...] = ()
    row: Callable[[Fold, Point], Element]


@dataclass(eq=False, repr=False, kw_only=True)
class Product(LazyTensor):
    """Sums over `k` of `lhs[batch, m, k] * rhs[batch, n, k]`. Those are its two inputs, in that order."""

    place: Move
    """From `(batch, m, n)` to a point of this tensor."""
    channel_axis: int | None = None
    """The axis, if any, whose index is `batch * N + n`."""
    term_shape: Extents = ()
    """If given, `k` numbers the points of this shape, along whose last axis memory is read in runs."""


@dataclass(eq=False, repr=False, kw_only=True)
class Joined(LazyTensor):
    """A concatenation or a padded tensor, whose parts are written in their places: it is the home of its inputs."""

    border: Element | None = None
    """What lies around its one part."""
    stored: bool = True


class Write(NamedTuple):
    point: Point
    element: Scalar
    guard: Scalar = TRUE


@dataclass(eq=False, repr=False, kw_only=True)
class Sweep(LazyTensor):
    """A copy of its first input, which is then changed in sequence: a scatter, a scan or a sort.

    At each point of `steps` in turn, `update(read, tensor, step)` gives writes. They may read this tensor, and see it
    as the earlier steps left it.
    """

    steps: Extents
    update: Callable[[Reader, LazyTensor, Point], Sequence[Write]]
    stored: bool = True


class Load(Scalar):
    """An element of the stored tensor `detail`. It takes an offset and a guard, and is zero unless that holds."""

    __slots__ = ()

    @property
    def offset(self) -> Index:
        assert isinstance(self.args[0], Index)
        return self.args[0]


@dataclass(frozen=True)
class Reader:
    """Gives elements of tensors, which it loads or computes. Nothing touches memory unless `guard` holds."""

    guard: Scalar = TRUE
    known: dict[LazyTensor, Scalar] = field(default_factory=dict)
    """In an epilogue, the one element of each tensor that is needed."""
    memo: dict[tuple[LazyTensor, Point, Scalar], Scalar] = field(default_factory=dict)
    views_only: bool = False
    """Before fusion has run, takes all but the plainest views to be stored."""

    def __call__(self, tensor: LazyTensor, point: Iterable[Index]) -> Scalar:
        if tensor in self.known:
            return self.known[tensor]
        if self.guard is FALSE or not tensor.size:
            return literal(0, tensor.dtype)
        axes = zip(point, tensor.shape, strict=True)
        point = tuple(make_index(0) if surely(size <= 1) else index for index, size in axes)
        key = (tensor, point, self.guard)
        if key not in self.memo:
            if isinstance(tensor, Map) and not tensor.stored and (tensor.is_view or not self.views_only):
                self.memo[key] = tensor.element(self, point)
            else:
                self.memo[key] = Load("load", (tensor.offset(point), self.guard), tensor.dtype, tensor)
        return self.memo[key]

    def when(self, condition: Scalar) -> Reader:
        """A reader for points that are in range only if `condition` holds. Otherwise what it gives means nothing."""
        return replace(self, guard=every(self.guard, condition))

    def or_else(self, number: int, exists: Scalar, tensor: LazyTensor, point: Iterable[Index]) -> Scalar:
        """The element at `point` if `exists` holds, and otherwise `number`."""
        value = self.when(exists)(tensor, point)
        return value if not number and isinstance(value, Load) else select(exists, value, literal(number, tensor.dtype))

    def check(self, valid: Scalar, value: Scalar, what: str = "index") -> Scalar:
        """`value`, in a kernel that reports a bad `what` unless `valid` holds. The tensor must say it `can_fault`."""
        faulty = every(self.guard, negate(valid))
        return value if faulty is FALSE else Scalar("check", (faulty, value), value.dtype, what)


def find_loads(*values: Scalar) -> list[Load]:
    return [value for value in reachable(values, lambda value: value.args) if isinstance(value, Load)]


def measure_contiguity(values: Iterable[Scalar], along: Index) -> int:
    """The longest `measure_run` along a variable, among the loads of the largest tensors under `values`."""
    loads = find_loads(*values)
    sizes = [estimate(load.detail.size) for load in loads]
    return max((measure_run(load.offset, along) for load, size in zip(loads, sizes) if size == max(sizes)), default=0)


def get_constant(tensor: LazyTensor) -> Array | None:
    """Its contents, or the one value that fills it, if the program fixes them."""
    return tensor.buffer.constant if isinstance(tensor, Given) else tensor.constant if isinstance(tensor, Map) else None
