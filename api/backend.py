"""TVM's `relay.backend`."""

from relay import vm
from relay.fronts.target_options import Executor, Runtime
from relay.left_out import advise

__all__ = ["Executor", "Runtime", "vm"]

advise(globals())
