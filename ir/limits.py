"""Bounds on size and depth, past which a program is refused instead of exhausting the machine."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass

from relay.ir.errors import RelayError
from relay.ir.source import Span

_SMALLER_TENSORS: ContextVar[int] = ContextVar("smaller_tensors")


@dataclass(slots=True)
class Limits:
    """Assign to a field of `relay.limits` to change a limit."""

    block_depth: int = 2_000
    """Functions, branches and match arms inside one another."""
    type_depth: int = 100
    """Types, patterns and bracketed lists inside one another."""
    type_size: int = 1_000_000
    """Parts of one type, written out in full."""
    call_depth: int = 1_000_000
    """Calls in progress at once. A tail call does not count."""
    tensor_bytes: int = 16 << 30
    """The size of one tensor."""
    unrolled_nodes: int = 50_000
    """Nodes that an export to ONNX or to C adds by unrolling recursion and inlining calls."""
    folded_bytes: int = 32 << 20
    """All that one import, export or pass computes ahead of a run, beyond what the program's own constants allow."""
    run_seconds: int = 120
    """The time of one run of a stand-alone program, on this machine or under QEMU."""

    def bound(self, limit: str) -> int:
        bound: int = getattr(self, limit)
        return min(bound, _SMALLER_TENSORS.get(bound)) if limit == "tensor_bytes" else bound

    @contextmanager
    def smaller_tensors(self, nbytes: int) -> Iterator[None]:
        """Lowers `tensor_bytes` for this thread alone."""
        token = _SMALLER_TENSORS.set(nbytes)
        try:
            yield
        finally:
            _SMALLER_TENSORS.reset(token)

    def check(self, limit: str, amount: int, what: str, span: Span | None = None) -> None:
        if amount > (bound := self.bound(limit)):
            message = f"{what} is past the limit of {bound:,} (relay.limits.{limit}, or --limit {limit}=N)"
            raise RelayError(message, span)


limits = Limits()
