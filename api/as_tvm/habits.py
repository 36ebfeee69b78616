"""Two habits of code written for TVM, which nodes allow only under `relay.as_tvm`.

It reads a constant's `data.dtype` as a string. And back ends assign to `call.args` what they made of the arguments. In
TVM that changes only Python's handle on the node, so here the user's code reads it back while ours sees the program.
"""

import sys
from typing import Any

from relay.ir.errors import require
from relay.ir.nodes import Call, Constant, Expr

_ARGS = vars(Call)["args"]
_assigned: dict[Call, Any] = {}


def allow_habits() -> None:
    Constant.data = property(_data)  # type: ignore[assignment, method-assign]
    Call.__setattr__ = _assign  # type: ignore[assignment, method-assign]


def _data(constant: Constant) -> Any:
    from relay.as_tvm.constant_data import NamedDTypeTensor

    return constant.array.view(NamedDTypeTensor)


def _assign(call: Call, name: str, value: Any) -> None:
    if name != "args":
        return Expr.__setattr__(call, name, value)
    if not _assigned:
        # Only a program that assigns pays for the slower reads.
        Call.args = property(_read, _ARGS.__set__)  # type: ignore[assignment, misc]
    _assigned[call] = value


def _read(call: Call) -> Any:
    if call in _assigned:
        reader = sys._getframe(1).f_globals.get("__name__", "")
        # TVM's visitors are Python, and would follow the new arguments.
        require(reader != "relay.expr_functor", "this call's args were assigned to; build a new relay.Call instead")
        if not reader.startswith("relay."):
            return _assigned[call]
    return _ARGS.__get__(call)
