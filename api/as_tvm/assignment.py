"""Assignment to `call.args`, with which back ends written for TVM note what they made of the arguments.

In TVM that changes only Python's handle on the node. So here the user's code reads back what it assigned, while
Relay's own code still sees the program.
"""

import sys
from typing import Any

from relay.ir.errors import require
from relay.ir.nodes import Call, Expr

_ARGS = vars(Call)["args"]
_assigned: dict[Call, Any] = {}


def allow_assigning_args() -> None:
    Call.__setattr__ = _assign  # type: ignore[assignment, method-assign]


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
