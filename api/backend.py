"""TVM's `relay.backend`. What it says about the executor and the run-time changes nothing here."""

from relay import vm
from relay.fronts.target_options import Executor, Runtime
from relay.left_out import advise

__all__ = ["Executor", "Runtime", "vm"]

advise(globals())
