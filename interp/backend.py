"""What the machine asks of a target. This one computes with NumPy; others override what they do differently."""

from collections.abc import Callable

from relay.interp.operation import Operation
from relay.interp.values import Value
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Function


class Backend:
    def prepare(self, module: IRModule) -> IRModule:
        """The checked module that the machine will run in place of `module`."""
        return module

    def function(self, function: Function) -> Callable[..., Value] | None:
        """What runs a function that captures nothing, as a whole. With None, the machine runs it step by step."""
        return None

    def operation(self, call: Call) -> Callable[..., Value]:
        """What computes a call of an operator from the values of its arguments."""
        return Operation(call).run

    def constant(self, constant: Constant) -> Value:
        return constant.array

    def is_true(self, condition: Value) -> bool:
        return bool(condition)
