"""Habits of code written for TVM, which are allowed only under `relay.as_tvm`.

It reads a constant's `data.dtype` as a string, and takes `.value` of a dimension or an integer attribute. And back ends
assign to `call.args` what they made of the arguments, which in TVM changes only Python's handle on the node. The user's
code gets what it expects, while ours still sees the plain program.

So the caller's module decides what a field gives. One value for all cannot serve: back ends need `.value`, which `int`
lacks, and NumPy widens what it computes with a subclass of `int`, so our own results would change.
"""

import sys
from collections.abc import Callable
from functools import cache, partial
from typing import Any

from relay import frontend
from relay.fronts.immediates import IntImm
from relay.ir.attrs import Attrs
from relay.ir.errors import require
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.types import TensorType

_ARGS, _SHAPE = vars(Call)["args"], vars(TensorType)["shape"]
_assigned: dict[Call, Any] = {}
_assigner: dict[Call, object] = {}


def allow_habits() -> None:
    for owner, name, member in [
        (Constant, "data", property(_get_data)),
        (TensorType, "shape", property(_box_for_users(_SHAPE.__get__), _SHAPE.__set__)),
        (Attrs, "__getattr__", _box_for_users(Attrs.__getattr__)),
        (Attrs, "__getitem__", _box_for_users(Attrs.__getitem__)),
        (Call, "__setattr__", _assign),
        # TVM imports models that break ONNX's rules for dtypes, and toolchains' own files rely on that.
        (frontend, "from_onnx", partial(frontend.from_onnx, check_dtypes=False)),
        (frontend, "from_tflite", _from_tflite),
    ]:
        setattr(owner, name, member)


def _from_tflite(model: Any, shape_dict: Any = None, dtype_dict: Any = None, rounding: str = "tvm", **more: Any) -> Any:
    """`relay.frontend.from_tflite`, which by default gives what TVM's does."""
    from relay.frontend.tflite_import import from_tflite  # It loads NumPy.

    more.setdefault("tvm_inputs", True)
    return from_tflite(model, shape_dict, dtype_dict, rounding, **more)


def _find_reader() -> str:
    """The module whose code reads a member."""
    return sys._getframe(2).f_globals.get("__name__", "")


def _get_data(constant: Constant) -> Any:
    from relay.as_tvm.constant_data import NamedDTypeTensor

    return constant.array.view(NamedDTypeTensor)


def _box_for_users(read: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args: read(*args) if _find_reader().startswith("relay.") else _box_numbers(read(*args))


def _box_numbers(value: Any) -> Any:
    if type(value) is int:
        return IntImm("int32" if -(2**31) <= value < 2**31 else "int64", value)
    return tuple(map(_box_numbers, value)) if type(value) is tuple else value


def _assign(call: Call, name: str, value: Any) -> None:
    if name != "args":
        return Expr.__setattr__(call, name, value)
    _follow_assignments()
    _assigned[call] = value
    _assigner[call] = sys._getframe(1).f_locals.get("self")


@cache
def _follow_assignments() -> None:
    """Only a program that assigns pays for the slower reads and visits."""
    from relay.expr_functor import ExprFunctor

    plain_visit = ExprFunctor.visit

    def visit(self: ExprFunctor, expr: Any) -> Any:
        # In TVM, the next visitor gets handles of its own.
        assigner = _assigner.get(expr) if isinstance(expr, Call) else None
        if isinstance(assigner, ExprFunctor) and assigner is not self:
            del _assigned[expr], _assigner[expr]
        return plain_visit(self, expr)

    ExprFunctor.visit = visit  # type: ignore[method-assign]
    Call.args = property(_get_args, _ARGS.__set__)  # type: ignore[assignment, misc]


def _get_args(call: Call) -> Any:
    if call in _assigned:
        reader = _find_reader()
        # TVM's visitors are Python, and would follow the new arguments.
        require(reader != "relay.expr_functor", "this call's args were assigned to; build a new relay.Call instead")
        if not reader.startswith("relay."):
            return _assigned[call]
    return _ARGS.__get__(call)
