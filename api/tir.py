"""The scalars of `tvm.tir` that Relay programs hold."""

from operator import floordiv
from operator import mod as floormod
from typing import NoReturn

from relay.ir.dims import Any, SizeVar
from relay.ir.immediates import FloatImm, IntImm, const
from relay.left_out import missing_name

__all__ = ["Any", "FloatImm", "IntImm", "SizeVar", "Var", "const", "floordiv", "floormod", "indexdiv", "indexmod"]

Var = SizeVar
indexdiv = floordiv
indexmod = floormod


def __getattr__(name: str) -> NoReturn:
    raise missing_name(__name__, name)
