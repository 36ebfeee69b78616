"""Quantized operators. The builders are both here and in `relay.qnn.op`, as in TVM."""

from importlib import import_module

from relay.qnn.op import *  # noqa: F403


def __getattr__(name: str) -> object:
    if name != "transform":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module("relay.qnn.transform")
