"""TVM's `relay.backend`. What it says about the executor and the run-time changes nothing here."""

from relay import vm
from relay.left_out import advise
from relay.runtime.target_options import Executor, Runtime

__all__ = ["Executor", "Runtime", "vm"]

advise(globals())
