"""Runs neighbouring elementwise operators block by block, so that what passes between them stays in the cache."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from math import prod
from operator import itemgetter

import numpy as np

from relay.interp.blocks import BLOCK, WORTH_SHARING, Box, block_size, for_each, split_into_boxes
from relay.interp.cpu.program import KernelSequence, Slot
from relay.interp.values import Value
from relay.ir import dtypes
from relay.ir.errors import RelayError
from relay.ir.tensor import Array
from relay.ir.traversal import reachable
from relay.ir.types import TensorType

_TABLED = ("int8", "uint8", "int16", "uint16", "float16", "bfloat16")
_PASSES_OF_A_LOOKUP = 6
"""Looking elements up takes as long as so many vectorised operators. One on 16-bit floats takes longer."""


def fuse_chains(inputs: Sequence[Slot], steps: Sequence[Slot], outputs: Sequence[Slot]) -> KernelSequence:
    """A program in which each chain of elementwise steps on large tensors is one step."""
    if not any(map(_is_link, steps)):
        return KernelSequence(inputs, steps, outputs)
    uses = Counter([*outputs, *(operand for step in steps for operand in step.operands)])
    merged: list[Slot] = []
    results: dict[Slot, Slot] = {}
    for links in _chains(steps):
        if not _is_link(links[0]) or not _gains(links):
            merged += links
            continue
        own_uses = Counter(operand for link in links for operand in link.operands)
        ends = [link for link in links if not 0 < uses[link] == own_uses[link]]
        chain, is_fresh = _Chain(links, ends), all(end.is_fresh for end in ends)
        merged.append(together := Slot(None, chain.run, chain.inputs, is_fresh=is_fresh))
        results |= {end: Slot(end.type, itemgetter(n), [together], is_fresh=is_fresh) for n, end in enumerate(ends)}
        merged += (results[end] for end in ends)
    return KernelSequence(inputs, merged, outputs, results)


def _tensor(slot: Slot) -> TensorType:
    assert isinstance(slot.type, TensorType)
    return slot.type


def _size(slot: Slot) -> int:
    return prod(_tensor(slot).concrete_shape)


def _is_link(step: Slot) -> bool:
    return step.is_pointwise and _size(step) > BLOCK


def _gains(links: list[Slot]) -> bool:
    """Steps that can all overwrite their operands stay in the cache as they are, up to a size."""
    size = _size(links[0])
    return size >= WORTH_SHARING or (len(links) > 1 and size > 2 * BLOCK and not all(link.into for link in links))


def _chains(steps: Sequence[Slot]) -> Iterator[list[Slot]]:
    """Chains and single steps, in an order that will do. A step that does not wait for a chain goes before it."""
    chain: dict[Slot, None] = {}
    for step in steps:
        waits, is_link = not chain.keys().isdisjoint(step.operands), _is_link(step)
        joins = waits and is_link and _tensor(step).shape == _tensor(next(iter(chain))).shape
        if chain and (waits or is_link) and not joins:
            yield list(chain)
            chain = {}
        if is_link:
            chain[step] = None
        else:
            yield [step]
    if chain:
        yield list(chain)


class _Chain:
    """Steps whose results all have one shape, to which their other operands broadcast."""

    def __init__(self, links: list[Slot], ends: list[Slot]) -> None:
        own = set(links)
        self.inputs = list(dict.fromkeys(each for link in links for each in link.operands if each not in own))
        self._shape = _tensor(links[0]).concrete_shape
        self._dtypes = [dtypes.to_numpy(_tensor(end).dtype) for end in ends]
        self._whole = KernelSequence(self.inputs, links, ends)
        lookups = _lookups(links, ends)
        needed = set(reachable(ends, lambda slot: lookups.get(slot, slot).operands if slot in own else ()))
        targets = [Slot(None) for _ in ends]
        written = {end: _write_into(lookups.get(end, end), target) for end, target in zip(ends, targets)}
        stand_ins = lookups | written
        steps = [stand_ins.get(link, link) for link in links if link in needed]
        self._block = KernelSequence([*self.inputs, *targets], steps, ends, stand_ins)

    def run(self, *arrays: Array) -> list[Value]:
        shape = self._shape
        # Blocks follow memory, so that the results get the layout that NumPy would have given them.
        orders = {_memory_order(array) for array in arrays if array.shape == shape}
        if len(orders) != 1:
            return self._whole.run(*arrays)
        (order,) = orders
        shape = tuple(shape[axis] for axis in order)
        ordered = [a[(None,) * (len(shape) - a.ndim)].transpose(order) if a.ndim else a for a in arrays]
        results = [np.empty(shape, dtype) for dtype in self._dtypes]

        def fill(box: Box) -> None:
            blocks = [_part(array, box) if array.ndim else array for array in ordered]
            self._block.run(*blocks, *[result[box] for result in results])

        for_each(split_into_boxes(shape, block_size(prod(shape))), fill, prod(shape))
        return [result.transpose(np.argsort(order)) for result in results]


def _write_into(step: Slot, target: Slot) -> Slot:
    """`step`, with the array in `target` for its result."""

    def compute(out: Array, *args: Array) -> Array:
        if step.into:
            step.into(*args, out=out)
        elif step.compute:
            out[...] = step.compute(*args)
        return out

    return Slot(step.type, compute, [target, *step.operands], step.operator)


def _memory_order(array: Array) -> tuple[int, ...]:
    """The axes, from the outermost in memory."""
    if array.flags.c_contiguous or 0 in array.strides:
        return tuple(range(array.ndim))
    return tuple(sorted(range(array.ndim), key=lambda axis: (array.shape[axis] > 1, -abs(array.strides[axis]))))


def _part(array: Array, box: Box) -> Array:
    return array[tuple([slice(None) if size == 1 else span for size, span in zip(array.shape, box)])]


def _lookups(links: list[Slot], ends: list[Slot]) -> dict[Slot, Slot]:
    """Steps that replace costly functions of one 8- or 16-bit tensor by tables of their results."""
    sources: dict[Slot, Slot] = {}
    for link in links:
        varying = {sources.get(each, each) for each in link.operands if each.value is None or _size(each) > 1}
        if len(varying) == 1 and _tensor(source := varying.pop()).dtype in _TABLED:
            sources[link] = source
    last = dict.fromkeys([*ends, *(each for link in links if link not in sources for each in link.operands)])
    lookups = {}
    for end in filter(sources.__contains__, last):
        source = sources[end]
        path = [s for s in reachable([end], lambda s: s.operands if s in sources else ()) if s in sources]
        dtype = dtypes.to_numpy(_tensor(source).dtype)
        is_costly = len(path) >= _PASSES_OF_A_LOOKUP or dtypes.is_float(_tensor(source).dtype)
        if is_costly and _size(end) >= 2 * 256**dtype.itemsize:
            every_value = np.arange(256**dtype.itemsize, dtype=f"u{dtype.itemsize}").view(dtype)
            with suppress(RelayError):  # The fault may be at a value that the tensor never holds.
                (table,) = KernelSequence([source], path, [end]).run(every_value)
                lookups[end] = Slot(end.type, _looking_up(table.reshape(-1)), [source], end.operator, is_fresh=True)
    return lookups


def _looking_up(table: Array) -> Callable[[Array], Array]:
    take = partial(table.take, mode="wrap")  # No index is out of range, and this mode has the fastest loop.
    return lambda data: take(data.view(f"u{data.itemsize}"))
