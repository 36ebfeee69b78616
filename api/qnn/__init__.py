"""Quantized operators. The builders are both here and in `relay.qnn.op`, as in TVM."""

from importlib import import_module

from relay.left_out import missing_name
from relay.qnn.op import *  # noqa: F403


def __getattr__(name: str) -> object:
    if name != "transform":
        raise missing_name(__name__, name)
    return import_module("relay.qnn.transform")
