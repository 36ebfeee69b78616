"""Quantized operators. The builders are both here and in `relay.qnn.op`, as in TVM."""

from relay.qnn.op import *  # noqa: F403
