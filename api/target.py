"""TVM's `tvm.target`."""

from relay.fronts.target_options import Target, TargetKind
from relay.left_out import advise

__all__ = ["Target", "TargetKind", "cuda"]


def cuda(model: str = "unknown", arch: str | None = None) -> Target:
    return Target({"kind": "cuda", "model": model, **({"arch": arch} if arch else {})})


advise(globals())
