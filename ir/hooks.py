"""What the lower folders need from those that are built on them. The package's top fills each hook."""

from collections.abc import Callable
from typing import Any


class Hook:
    """Stands for a function or a class of a higher folder, which is loaded when it is first called."""

    load: Callable[[], Callable[..., Any]]

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        return self.load()(*args, **kwargs)

    def fill(self, load: Callable[[], Callable[..., Any]]) -> None:
        self.load = load


constant_folder = Hook()
"""The interpreter's `ConstantFolder`."""
constant_value = Hook()
"""The value of an expression of constants and operators. It has no budget, so it is for what a pass itself builds."""
create_executor = Hook()
find_builder = Hook()
"""The function of `relay.op` at a path such as `nn.relu`. It raises `AttributeError` if there is none."""
missing_name = Hook()
"""The error for a name that a module lacks, which says what to use if TVM has that name."""
