"""What the lowering knows of the GPU that its kernels are for."""

import re
from typing import NamedTuple

from relay.ir.errors import RelayError

REGISTERS = 1 << 16
"""Of one multiprocessor, on every architecture."""
BLOCK_SHARED_BYTES = 48 << 10
"""The most static shared memory that a block may have."""


class Chip(NamedTuple):
    """A real GPU is `get_typical_chip(arch)._replace(multiprocessors=..., ...)`, with what its driver reports."""

    capability: int
    """75 for sm_75."""
    multiprocessors: int
    shared_bytes: int
    """Like the fields below, it is that of one multiprocessor."""
    threads: int
    blocks: int
    fmas: int
    """Multiply-adds of float32 that finish in a cycle."""
    mmas: float
    """Products of 16 by 8 by 16 halves that finish in a cycle."""

    @property
    def arch(self) -> str:
        return f"sm_{self.capability}"

    def resident_blocks(self, threads: int, registers: int, shared_bytes: int) -> int:
        """How many blocks of a kernel run at once on a multiprocessor. Resources are given out in whole units."""
        warps = -(-threads // 32)
        reserved, unit = (1024, 128) if self.capability >= 80 else (0, 256)
        warps_in_registers = REGISTERS // 4 // _round_up(32 * registers, 256) * 4
        by_memory = self.shared_bytes // _round_up(shared_bytes + reserved, unit)
        return min(self.blocks, min(self.threads // 32, warps_in_registers) // warps, by_memory)


def _round_up(amount: int, unit: int) -> int:
    return -(-max(amount, 1) // unit) * unit


_TYPICAL = (
    Chip(75, 40, 64 << 10, 1024, 16, 64, 0.25),  # T4
    Chip(80, 108, 164 << 10, 2048, 32, 64, 0.5),  # A100
    Chip(86, 72, 100 << 10, 1536, 16, 128, 0.25),  # A10
    Chip(87, 16, 164 << 10, 1536, 16, 128, 0.5),  # Jetson AGX Orin
    Chip(89, 58, 100 << 10, 1536, 24, 128, 0.25),  # L4
    Chip(90, 132, 228 << 10, 2048, 32, 128, 0.6),  # H100
    Chip(100, 148, 228 << 10, 2048, 32, 128, 0.6),  # B200
    Chip(110, 20, 228 << 10, 1536, 24, 128, 0.6),  # Jetson Thor
    Chip(120, 170, 100 << 10, 1536, 24, 128, 0.25),  # RTX 5090
)
OLDEST_CAPABILITY = _TYPICAL[0].capability
DEFAULT_ARCH = "sm_90"


def get_typical_chip(arch: str = DEFAULT_ARCH) -> Chip:
    """A common GPU of an architecture such as `sm_75`. One that is not in the table is like the last before it."""
    found = re.fullmatch(r"sm_([0-9]{2,3})", arch)
    if not found or (capability := int(found[1])) < OLDEST_CAPABILITY:
        raise RelayError(f"kernels cannot be compiled for {arch}, only for sm_{OLDEST_CAPABILITY} and later")
    return max(chip for chip in _TYPICAL if chip.capability <= capability)._replace(capability=capability)
