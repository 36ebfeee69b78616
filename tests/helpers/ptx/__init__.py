"""An interpreter of the PTX that NVRTC makes of our kernels, written from NVIDIA's PTX ISA.

The simulator replaces `intrinsics.cuh` with a twin, so only this runs the inline assembly. It shares no code with
either. A register is an array with an element for each thread of the grid.

    syntax.py       text to instructions
    arithmetic.py   what a thread computes by itself
    warps.py        what the 32 lanes of a warp compute together
    machine.py      registers, memory and control flow
"""

from functools import cache

import numpy as np

from ptx.machine import Grid, Memory
from ptx.syntax import parse
from relay.cuda import dlpack, nvrtc
from relay.cuda.chips import get_typical_chip
from relay.cuda.device import CudaDevice


@cache
def _program(kernel, arch, headers):
    return parse(nvrtc.compile_ptx(kernel, arch))


class PtxDevice(CudaDevice):
    dlpack_id = dlpack.HOST

    def __init__(self, arch):
        self.arch, self.memory = arch, Memory()
        self.executed = set()
        """The opcodes that some thread has run, with their modifiers."""

    @property
    def chip(self):
        return get_typical_chip(self.arch)

    def allocate(self, nbytes):
        return self.memory.allocate(nbytes)

    def free(self, address):
        pass

    def upload(self, address, array):
        self.memory.at(address, array.nbytes)[:] = array.reshape(-1).view(np.uint8)

    def download(self, array, address):
        array.reshape(-1).view(np.uint8)[:] = self.memory.at(address, array.nbytes)

    def copy(self, destination, source, nbytes):
        self.memory.at(destination, nbytes)[:] = self.memory.at(source, nbytes)

    def synchronize(self, *, all_streams=False):
        pass

    def record(self, launches):
        programs = [_program(launch.kernel, self.arch, nvrtc.INCLUDE) for launch in launches]

        def replay(addresses):
            for program, (kernel, pointers) in zip(programs, launches):
                arguments = [pointer.resolve(addresses) for pointer in pointers]
                with self.memory.scratch(), np.errstate(all="ignore"):
                    self.executed |= Grid(program, kernel.grid[0], kernel.block[0], arguments, self.memory).run()

        return replay
