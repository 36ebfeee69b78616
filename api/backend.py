"""TVM's `relay.backend`. What it says about the executor and the run-time changes nothing here."""

from typing import NoReturn

from relay import vm
from relay.left_out import missing_name
from relay.runtime.target_options import Executor, Runtime

__all__ = ["Executor", "Runtime", "vm"]


def __getattr__(name: str) -> NoReturn:
    raise missing_name(__name__, name)
