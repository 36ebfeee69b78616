"""TVM's `tvm.target`."""

from relay.left_out import advise
from relay.runtime.target_options import Target, TargetKind

__all__ = ["Target", "TargetKind", "cuda"]


def cuda(model: str = "unknown", arch: str | None = None) -> Target:
    return Target({"kind": "cuda", "model": model, **({"arch": arch} if arch else {})})


advise(globals())
