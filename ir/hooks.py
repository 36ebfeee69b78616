"""What a lower layer needs from one that is built on it. The package's top fills each hook."""

from collections.abc import Callable
from functools import cached_property
from importlib import import_module
from typing import Any


class Hook:
    """Stands for a function or a class of a higher layer, which is loaded when it is first called."""

    def fill(self, module: str, name: str) -> None:
        self._module, self._name = module, name

    @cached_property
    def target(self) -> Callable[..., Any]:
        return getattr(import_module(self._module), self._name)

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.target(*args, **kwargs)


# Behind the methods that TVM's API puts on nodes, patterns and modules.
build_binary = Hook()
build_call = Hook()
match_pattern = Hook()
explain_mismatch = Hook()
partition_matches = Hook()
import_from_std = Hook()

expand_vjp = Hook()
"""The definition of the operator `vjp`. It needs the gradient's rules, which are built on the other composites."""
load_json = Hook()
parse = Hook()
parse_program = Hook()
"""For the Prelude, which is text, and which the parser links into what it reads."""
constant_folder = Hook()
"""The interpreter's `ConstantFolder`."""
evaluate_constant = Hook()
"""The value of an expression of constants and operators. It has no budget, so it is for what a pass itself builds."""
create_executor = Hook()
load_module = Hook()
find_builder = Hook()
"""The function of `relay.op` at a path such as `nn.relu`. It raises `AttributeError` if there is none."""
missing_name = Hook()
"""The error for a name that a module lacks, which says what to use if TVM has that name."""
