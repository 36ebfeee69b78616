"""What a model keeps between calls. Relay is functional, so it is passed along, in the order of the operators."""

from __future__ import annotations

import re
from typing import TypeAlias

from relay.frontend.tflite_import.model import TensorRecord
from relay.frontend.tflite_import.operand import Handle
from relay.ir.errors import require
from relay.ir.nodes import Expr, Var
from relay.ir.types import Type

Key: TypeAlias = Handle | TensorRecord
"""A resource variable, or a variable tensor such as an LSTM's."""


class State:
    """The variables that one function or branch has used so far."""

    def __init__(self, outer: State | None = None) -> None:
        self.outer = outer
        """Where a branch gets its first values. A function gets them as parameters."""
        self.parameters: dict[Key, Var] = {}
        self.values: dict[Key, Expr] = {}

    def read(self, key: Key, ty: Type) -> Expr:
        """The variable's value now. It has the type `ty` unless it was met before."""
        if key not in self.values:
            if self.outer:
                self.values[key] = self.outer.read(key, ty)
            else:
                self.values[key] = self.parameters[key] = Var(re.sub(r"\W", "_", key.name) or "state", ty)
        return self.values[key]

    def write(self, key: Key, value: Expr) -> None:
        old, new = self.read(key, value.checked_type).checked_type, value.checked_type
        require(old == new, f"the variable {key.name!r} is {old}, and cannot become {new}")
        self.values[key] = value
