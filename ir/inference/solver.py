"""Unification, and constraints that wait for the holes in their types to be filled."""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

from relay.ir import dims
from relay.ir.errors import RelayError, RelayInternalError, RelayTypeError
from relay.ir.source import Span
from relay.ir.types import FuncType, IncompleteType, TensorType, Type, TypeCall


class Consequence(RelayError):
    """Stops the checking of a node because of a fault that was reported elsewhere."""


class _Mismatch(Exception):
    pass


@dataclass(slots=True, eq=False)
class PendingConstraint:
    """A constraint that needs to know `inputs` before it can tell its `result`."""

    inputs: Sequence[Type]
    solve: Callable[[list[Type]], Type]
    span: Span | None
    subject: str
    """What it stands for, as an error names it."""
    needs_whole: bool = True
    """False if the outermost form of each input is enough."""
    guess: Callable[[list[Type]], bool] | None = None
    """What to try when nothing else can proceed. It says whether the constraint can now be solved."""
    result: Type | None = None
    is_solved: bool = False


class Solver:
    """Given a list of `errors`, it adds each fault there and goes on. Otherwise it raises the first."""

    def __init__(self, errors: list[RelayError] | None = None) -> None:
        self.errors = errors
        self._filled: dict[Type, Type] = {}
        self._watchers: dict[Type, list[PendingConstraint]] = defaultdict(list)
        self.woken: deque[PendingConstraint] = deque()
        self._unsolved: list[PendingConstraint] = []

    def report(self, error: RelayError) -> None:
        located = error if isinstance(error, RelayInternalError) else RelayTypeError(error.message, error.span)
        if self.errors is None:
            raise located from error.__cause__
        if not isinstance(error, Consequence):
            self.errors.append(located)

    @contextmanager
    def report_at(self, span: Span | None) -> Iterator[None]:
        try:
            yield
        except RelayError as error:
            self.report(error.at(span))

    def head(self, ty: Type) -> Type:
        """`ty` with its outermost form known, as far as it is."""
        return self._filled.get(last := self._last_hole(ty), last) if isinstance(ty, IncompleteType) else ty

    def _last_hole(self, ty: Type) -> Type:
        """The end of a chain of holes that were made equal."""
        chain = []
        while isinstance(following := self._filled.get(ty), IncompleteType):
            chain.append(ty)
            ty = following
        self._filled.update(dict.fromkeys(chain, ty))
        return ty

    def resolve(self, ty: Type) -> Type:
        """`ty` with every hole replaced that has been filled."""
        if not ty.has_holes:
            return ty
        try:
            return self._resolve(ty, {})
        except RecursionError:
            # Holes hide the depth of a type from the check that is made when one is built.
            raise RelayTypeError("the nesting of this type is past the limit (relay.limits.type_depth)") from None

    def _resolve(self, ty: Type, done: dict[int, Type]) -> Type:
        ty = self.head(ty)
        if ty.has_holes and id(ty) not in done:
            done[id(ty)] = ty.map(lambda part: self._resolve(part, done))
        return done.get(id(ty), ty)

    def unify(self, expected: Type, actual: Type, complaint: str, span: Span | None) -> Type:
        """Makes two types agree, and gives the one that covers both: it has `?` where only one has a size.

        `complaint` is the error's text, with `{expected}` and `{actual}` for the two types.
        """
        if expected is actual:
            return expected
        try:
            return self._unify(self.resolve(expected), self.resolve(actual))
        except _Mismatch as mismatch:
            # The complaint holds names from the program, so it is no format string.
            text = complaint.replace("{expected}", str(self.resolve(expected)))
            raise RelayTypeError(text.replace("{actual}", str(self.resolve(actual))) + str(mismatch), span) from None

    def _unify(self, left: Type, right: Type) -> Type:
        left, right = self.head(left), self.head(right)
        if left is right:
            return left
        if isinstance(right, IncompleteType):
            return self._fill(right, left)
        if isinstance(left, IncompleteType):
            return self._fill(left, right)
        if isinstance(left, TensorType) and isinstance(right, TensorType):
            if left.dtype != right.dtype or not dims.shapes_may_equal(left.shape, right.shape):
                raise _Mismatch
            return left.with_shape(dims.join_shapes(left.shape, right.shape))
        if isinstance(left, FuncType) and isinstance(right, FuncType):
            if len(left.type_params) == len(right.type_params) > 0:
                joined = self._unify(left.instantiate(left.type_params), right.instantiate(left.type_params))
                return left.with_parts(joined.parts)
            left, right = instantiate_function(left), instantiate_function(right)
        is_other_data = isinstance(left, TypeCall) and isinstance(right, TypeCall) and left.func is not right.func
        if type(left) is not type(right) or is_other_data or not 0 < len(left.parts) == len(right.parts):
            raise _Mismatch
        return left.with_parts(tuple(map(self._unify, left.parts, right.parts)))

    def _fill(self, hole: Type, ty: Type) -> Type:
        if ty.has_holes and any(part is hole for part in self.resolve(ty).walk()):
            raise _Mismatch(", and no type can contain itself")
        self._filled[hole] = ty
        self.woken.extend(self._watchers.pop(hole, ()))
        return ty

    def widen(self, pattern: Type, cover: Type) -> None:
        """Refills the holes of `pattern` from `cover`, which is that type with `?` in more places."""
        if isinstance(pattern, IncompleteType):
            if not cover.has_holes:
                self._filled[self._last_hole(pattern)] = cover
        elif pattern.has_holes and not isinstance(pattern, FuncType):
            for part, covering in zip(pattern.parts, cover.parts):
                self.widen(part, covering)

    def when_known(self, waiting: PendingConstraint) -> Type:
        """The result of the constraint: its type if it can be solved now, and otherwise a hole for it."""
        inputs = [self.resolve(ty) for ty in waiting.inputs]
        if not self._watch(waiting, inputs):
            return waiting.solve(inputs)
        waiting.result = IncompleteType()
        self._unsolved.append(waiting)
        return waiting.result

    def _watch(self, waiting: PendingConstraint, inputs: list[Type]) -> bool:
        """Has `waiting` woken when the first hole that blocks it is filled. False if none blocks it."""
        parts = (part for ty in inputs if ty.has_holes for part in (ty.walk() if waiting.needs_whole else (ty,)))
        hole = next((part for part in parts if isinstance(part, IncompleteType)), None)
        if hole is not None:
            self._watchers[hole].append(waiting)
        return hole is not None

    def propagate(self) -> None:
        """Solves the constraints whose holes have been filled."""
        while self.woken:
            self._attempt(self.woken.popleft(), may_guess=False)

    def _attempt(self, waiting: PendingConstraint, *, may_guess: bool) -> None:
        if waiting.is_solved:
            return
        try:
            inputs = [self.resolve(ty) for ty in waiting.inputs]
            if waiting.guess and waiting.guess(inputs) if may_guess else not self._watch(waiting, inputs):
                waiting.is_solved = True
                found = waiting.solve([self.resolve(ty) for ty in inputs])
                assert waiting.result
                complaint = f"{waiting.subject} has type {{actual}}, but is used as {{expected}}"
                self.unify(waiting.result, found, complaint, waiting.span)
        except RelayError as error:
            waiting.is_solved = True
            self.report(error.at(waiting.span))

    def finish(self) -> PendingConstraint | None:
        """Solves what can be solved, guessing where it must. Gives the first constraint that is left."""
        self.propagate()
        progress = None
        while progress != (progress := (len(self._filled), len(self._unsolved))):
            for waiting in self._unsolved:
                self._attempt(waiting, may_guess=True)
                self.propagate()
            self._unsolved = [waiting for waiting in self._unsolved if not waiting.is_solved]
        return next(iter(self._unsolved), None)


def instantiate_function(function: FuncType) -> FuncType:
    """A function's type for one use: with fresh holes in place of its type parameters."""
    return function.instantiate(IncompleteType() for _ in function.type_params) if function.type_params else function
