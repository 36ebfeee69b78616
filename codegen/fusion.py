"""Decides which tensors are stored. Each stored tensor is one kernel, which computes all the others that it reads."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple, TypeAlias

from relay.codegen.indices import Point, make_point
from relay.codegen.scalars import Scalar
from relay.codegen.tensors import Cost, LazyTensor, Map, Product, Reader, Repeat, Rows, same
from relay.interp.sizes import surely
from relay.ir import dtypes
from relay.ir.traversal import reachable

MAX_READS = 448
"""Of tensors, in the code for one element. It bounds the time to compile a kernel and the number of its parameters."""
MAX_EPILOGUE = 60

Readers: TypeAlias = Mapping[LazyTensor, list[LazyTensor]]


class Group(NamedTuple):
    """What one kernel computes: `first`, and from each element of that an element of each tensor of the epilogue."""

    first: LazyTensor
    epilogue: Sequence[Map] = ()

    @property
    def result(self) -> LazyTensor:
        return self.epilogue[-1] if self.epilogue else self.first

    def list_fused(self) -> list[LazyTensor]:
        """All the tensors that its kernel computes, in order."""
        return reachable([self.result], lambda tensor: [source for source in tensor.inputs if not source.stored])

    def finish(self, read: Reader, point: Point, value: Scalar) -> tuple[Point, Scalar]:
        """From an element of `first` to the element of `result` that it gives."""
        points, known = {self.first: point}, {self.first: value}
        read = Reader(read.guard, known, read.memo)
        for tensor in self.epilogue:
            points[tensor] = next(
                use.carry(points[use.tensor]) for use in tensor.uses if use.tensor in points and use.carry
            )
            known[tensor] = tensor.element(read, points[tensor])
        return points[self.result], known[self.result]


class _Path(NamedTuple):
    """One way in which a kernel comes to read a tensor. Two readers on one path need the same element."""

    kernel: LazyTensor
    turns: object = None
    repeat: Repeat = Repeat.ONCE
    copies: int = 1

    def through(self, reader: LazyTensor, position: int, turns: dict[object, int]) -> _Path:
        use = reader.uses[position]
        if use.carry is same:
            return self
        turn = turns.setdefault((self.turns, reader, position), len(turns))
        return _Path(self.kernel, turn, max(self.repeat, use.repeat), self.copies * use.copies)


def fuse(tensors: Sequence[LazyTensor], *, saves_memory: bool = False) -> list[Group]:
    """Sets `stored` on `tensors`, which are in the order of evaluation, and gives a group for each that is.

    With `saves_memory`, an epilogue ends at its narrowest value, even if that leaves more work for its readers.
    """
    readers = find_readers(tensors)
    positions = {tensor: position for position, tensor in enumerate(tensors)}
    groups: dict[LazyTensor, Group] = {}
    kept = {tensor for tensor in tensors if tensor.stored}
    for tensor in tensors:
        if isinstance(tensor, Product | Rows):
            group = Group(tensor, _find_epilogue(tensor, readers, positions, groups, kept, saves_memory))
            for member in (tensor, *group.epilogue):
                groups[member] = group
                member.stored = member is group.result
    _inline_maps(tensors, groups, readers)
    return [groups.get(tensor, Group(tensor)) for tensor in tensors if tensor.stored]


def list_tensors(roots: Sequence[LazyTensor]) -> list[LazyTensor]:
    """All that `roots` need, in the order of evaluation."""
    return reachable(roots, lambda tensor: tensor.inputs)


def find_readers(tensors: Sequence[LazyTensor]) -> Readers:
    readers = defaultdict(list)
    for tensor in tensors:
        for source in dict.fromkeys(tensor.inputs):
            readers[source].append(tensor)
    return readers


def _find_epilogue(
    first: LazyTensor,
    readers: Readers,
    positions: Mapping[LazyTensor, int],
    taken: Mapping[LazyTensor, Group],
    kept: set[LazyTensor],
    saves_memory: bool,
) -> list[Map]:
    """The longest run of one-to-one maps after `first` of which only the last is needed elsewhere."""
    points = {first: make_point(first.shape)}
    members: list[Map] = []
    waiting: set[LazyTensor] = set()
    length, last = 0, first
    while last not in kept and len(members) < MAX_EPILOGUE:
        waiting.update(readers[last])
        if not waiting:
            break
        last = min(waiting, key=positions.__getitem__)
        waiting.remove(last)
        carried = {use.carry and use.carry(points[use.tensor]) for use in last.uses if use.tensor in points}
        point = carried.pop()
        if carried or point is None or not isinstance(last, Map) or last in taken or last.fixed != first.fixed:
            break
        points[last] = point
        members.append(last)
        # A view or a widening cast at the end is better left to its readers, so that stores stay contiguous and small.
        end = members[length - 1] if length else first
        widens = saves_memory and dtypes.bits(last.dtype) > dtypes.bits(end.dtype)
        if not waiting and (last in kept or ((last.cost > Cost.FREE or _narrows(last)) and not widens)):
            length = len(members)
    return members[:length]


def _narrows(tensor: Map) -> bool:
    return dtypes.bits(tensor.dtype) < dtypes.bits(tensor.inputs[0].dtype)


def _inline_maps(tensors: Sequence[LazyTensor], groups: Mapping[LazyTensor, Group], readers: Readers) -> None:
    paths: dict[LazyTensor, set[_Path]] = defaultdict(set)
    reads: Counter[LazyTensor] = Counter()
    turns: dict[object, int] = {}
    for tensor in reversed(tensors):
        arriving = paths.pop(tensor, set())
        if isinstance(tensor, Map) and not tensor.stored and tensor not in groups:
            added: Counter[LazyTensor] = Counter()
            for path in arriving:
                added[path.kernel] += path.copies * sum(use.copies for use in tensor.uses)
            too_long = any(count and reads[kernel] + count > MAX_READS for kernel, count in added.items())
            cost = _estimate_cost(tensor, groups, readers)
            tensor.stored = too_long or not _is_worth_inlining(tensor, cost, arriving)
            if not tensor.stored:
                reads.update(added)
        if tensor in groups or tensor.stored:
            arriving = {_Path(groups[tensor].result if tensor in groups else tensor)}
        for position, source in enumerate(tensor.inputs):
            paths[source].update(path.through(tensor, position, turns) for path in arriving)


def _estimate_cost(tensor: Map, groups: Mapping[LazyTensor, Group], readers: Readers) -> Cost:
    """A narrowing cast stands for the maps that only it needs, so that if one must be stored, the narrow one is."""
    if tensor.operator != "cast" or not _narrows(tensor):
        return tensor.cost

    def private(reader: Map) -> list[Map]:
        maps = (source for source in reader.inputs if isinstance(source, Map) and surely(source.size == tensor.size))
        return [source for source in maps if not source.stored and source not in groups and len(readers[source]) == 1]

    return max(each.cost for each in reachable([tensor], private))


def _is_worth_inlining(tensor: Map, cost: Cost, paths: set[_Path]) -> bool:
    if cost is Cost.FREE:
        return True
    path, *others = paths
    bearable = Repeat.SOMETIMES if cost is Cost.LIGHT else Repeat.ONCE
    return not others and path.repeat <= bearable and path.kernel.fixed == tensor.fixed
