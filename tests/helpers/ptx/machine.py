"""Runs all the threads of a grid. Those that are at one instruction take it together."""

from contextlib import contextmanager
from typing import NamedTuple

import numpy as np

from ptx import arithmetic, warps
from ptx.syntax import TYPES, immediate
from ptx.warps import WARP

POISON = 0xFF
"""Any float made of it is a NaN."""
_FREE, _WAITS_FOR_WARP, _WAITS_FOR_BLOCK, _ENDED = range(4)
_WAITS = dict.fromkeys(("mma", "ldmatrix", "shfl"), _WAITS_FOR_WARP) | {"bar": _WAITS_FOR_BLOCK}


class Memory:
    """Global, shared and local memory are all here, at addresses of 32 bits."""

    def __init__(self):
        self.bytes, self._top = np.empty(1 << 31, np.uint8), 256

    def allocate(self, nbytes):
        address = self._top
        self._top += nbytes + -nbytes % 256
        self.at(address, nbytes)[:] = POISON
        return address

    @contextmanager
    def scratch(self):
        top = self._top
        yield
        self._top = top

    def at(self, address, nbytes):
        return self.bytes[address : address + nbytes]

    def _pieces(self, addresses, nbytes):
        assert not (addresses % nbytes).any(), "misaligned"
        return self.bytes[: self._top].reshape(-1, nbytes)

    def load(self, addresses, nbytes):
        """A row of bytes for each address."""
        return self._pieces(addresses, nbytes)[addresses // nbytes]

    def store(self, addresses, rows):
        self._pieces(addresses, rows.shape[1])[addresses // rows.shape[1]] = rows


class Copy(NamedTuple):
    """What one `cp.async` will write. Each field has an entry for each thread that has not yet waited for it."""

    threads: np.ndarray
    groups: np.ndarray
    addresses: np.ndarray
    rows: np.ndarray

    def only(self, chosen):
        return Copy(*(field[chosen] for field in self))


class Grid:
    def __init__(self, program, blocks, block_size, arguments, memory):
        self.program, self.memory, self.count = program, memory, blocks * block_size
        self.threads = np.arange(self.count)
        """Those that run the present instruction."""
        block, thread = divmod(self.threads, block_size)
        values = {"%tid.x": thread, "%ntid.x": block_size, "%ctaid.x": block, "%nctaid.x": blocks}
        values |= dict.fromkeys(("%tid.y", "%tid.z"), 0) | {"%laneid": thread % WARP}
        values |= dict(zip(program.parameters, arguments, strict=True))
        for space, name, size, contents in program.variables:
            owner, room = {"shared": block, "local": self.threads}.get(space, block * 0), size + -size % 16
            start = memory.allocate(room * (int(owner[-1]) + 1))
            memory.at(start, len(contents))[:] = contents
            values[name] = start + room * owner
        self.registers = {name: np.full(self.count, value, np.uint64) for name, value in values.items()}
        self.counters, self.groups, self.copies = np.zeros(self.count, int), np.zeros(self.count, int), []
        self.block_size = block_size

    def run(self):
        """Gives the opcodes that ran. A thread stops at a warp's instruction or a barrier until no other can go on."""
        instructions, executed = self.program.instructions, set()
        states = np.array([*(_WAITS.get(each.name, _FREE) for each in instructions), _ENDED])
        turns = states * len(states) + np.arange(len(states))
        while states[counter := turns[self.counters].min() % len(states)] != _ENDED:
            instruction, self.threads = instructions[counter], np.flatnonzero(self.counters == counter)
            self.counters[self.threads] += 1
            if instruction.guard:
                self.threads = self.threads[self.read(instruction.guard, "pred")]
            if states[counter] != _FREE:
                self._require_whole(WARP if states[counter] == _WAITS_FOR_WARP else self.block_size, instruction)
            if len(self.threads):
                getattr(self, f"run_{instruction.name}", self.compute)(instruction, *instruction.operands)
                executed.add(instruction.opcode)
        return executed

    def _require_whole(self, size, instruction):
        assert not (np.bincount(self.threads // size) % size).any(), f"only some threads reach {instruction.opcode}"

    def read(self, operand, ty):
        """The low bits of an operand, as `ty`. A vector gives a row for each thread."""
        if isinstance(operand, list):
            return np.stack([self.read(element, ty) for element in operand], axis=1)
        if operand[0] == "!":
            return ~self.read(operand[1:], ty)
        if (bits := immediate(operand)) is not None:
            words = np.full(len(self.threads), bits, np.uint64)
        else:
            words = self._register(operand)[self.threads]
        return words % 2 == 1 if ty == "pred" else words.astype(f"u{TYPES[ty].itemsize}").view(TYPES[ty])

    def write(self, operand, values):
        """A signed value fills the register with its sign, as a narrow load does."""
        if isinstance(operand, list):
            for element, column in zip(operand, values.T, strict=True):
                self.write(element, column)
        else:
            bits = values if values.dtype.kind in "iub" else values.view(f"u{values.itemsize}")
            self._register(operand)[self.threads] = bits.astype(np.uint64)

    def _register(self, name):
        if name not in self.registers:
            self.registers[name] = np.full(self.count, POISON, np.uint8).repeat(8).view(np.uint64)
        return self.registers[name]

    def address(self, operand):
        base, _, offset = operand.strip("[]").partition("+")
        return (self.read(base, "s64") + int(offset or "0", 0)) % 2**32

    def compute(self, instruction, result, *_):
        self.write(result, arithmetic.compute(instruction, lambda n, ty: self.read(instruction.operands[n], ty)))

    def run_mov(self, instruction, result, source):
        """With a vector on either side, it packs or unpacks."""
        (ty,) = instruction.types
        if isinstance(source, list):
            self.write(result, self.read(source, f"b{int(ty[1:]) // len(source)}").view(TYPES[ty])[:, 0])
        elif isinstance(result, list):
            self.write(result, self.read([source], ty).view(TYPES[f"b{int(ty[1:]) // len(result)}"]))
        else:
            self.write(result, self.read(source, ty))

    def run_ld(self, instruction, result, address):
        (ty,), results = instruction.types, result if isinstance(result, list) else [result]
        if "param" in instruction.modifiers:
            self.write(result, self.read(address.strip("[]"), ty))
        else:
            rows = self.memory.load(self.address(address), len(results) * TYPES[ty].itemsize)
            self.write(results, rows.view(TYPES[ty]))

    def run_st(self, instruction, address, source):
        if "param" in instruction.modifiers:
            raise NotImplementedError("a call of a function that NVRTC did not inline")
        values = self.read(source if isinstance(source, list) else [source], *instruction.types)
        self.memory.store(self.address(address), values.view(np.uint8))

    def run_bra(self, instruction, label):
        self.counters[self.threads] = self.program.labels[label]

    def run_ret(self, instruction):
        self.counters[self.threads] = len(self.program.instructions)

    def run_bar(self, instruction, number):
        """Waiting was all that it had to do."""

    def run_mma(self, instruction, result, *operands):
        self.write(result, warps.multiply(instruction, *(self.read(operand, "b32") for operand in operands)))

    def run_ldmatrix(self, instruction, result, address):
        self.write(result, warps.load_matrices(instruction, self.memory.load(self.address(address), 16)))

    def run_shfl(self, instruction, results, *operands):
        values = warps.shuffle(instruction, *(self.read(operand, "s32") for operand in operands[:3]))
        for result, value in zip(results.split("|"), values):
            self.write(result, value)

    def run_cp(self, instruction, *operands):
        """An asynchronous copy spoils its destination at once, and fills it as late as it may."""
        if "commit_group" in instruction.modifiers:
            self.groups[self.threads] += 1
        elif "wait_group" in instruction.modifiers:
            self._wait_for_copies(int(*operands))
        else:
            self._start_copy(*operands)

    def _start_copy(self, destination, source, size, source_size=None):
        addresses, is_read = (
            self.address(destination),
            self.read(source_size or size, "u32")[:, None] > range(int(size)),
        )
        rows = self.memory.load(self.address(source) * is_read[:, 0], int(size)) * is_read
        self.memory.store(addresses, np.full_like(rows, POISON))
        self.copies.append(Copy(self.threads, self.groups[self.threads], addresses, rows))

    def _wait_for_copies(self, pending_groups):
        copies, self.copies = self.copies, []
        for copy in copies:
            is_due = np.isin(copy.threads, self.threads) & (copy.groups + pending_groups < self.groups[copy.threads])
            self.memory.store(copy.addresses[is_due], copy.rows[is_due])
            if not is_due.all():
                self.copies.append(copy.only(~is_due))
