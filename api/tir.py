"""The scalars of `tvm.tir` that Relay programs hold."""

from operator import floordiv
from operator import mod as floormod

from relay.fronts.immediates import FloatImm, IntImm, const
from relay.ir.dims import Any, SizeVar
from relay.left_out import advise

__all__ = ["Any", "FloatImm", "IntImm", "SizeVar", "Var", "const", "floordiv", "floormod", "indexdiv", "indexmod"]

Var = SizeVar
indexdiv = floordiv
indexmod = floormod

advise(globals())
