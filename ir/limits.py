"""Bounds on size and depth, past which a program is refused instead of exhausting the machine."""

from dataclasses import dataclass

from relay.ir.errors import RelayError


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
    """Nodes that an export to ONNX adds by unrolling recursion and inlining calls."""

    def check(self, limit: str, amount: int, what: str) -> None:
        bound = getattr(self, limit)
        if amount > bound:
            raise RelayError(f"{what} is past the limit of {bound:,} (relay.limits.{limit}, or --limit {limit}=N)")


limits = Limits()
