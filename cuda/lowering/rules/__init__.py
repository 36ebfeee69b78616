"""The table of CUDA rules.

A rule takes the type of the result, the inputs as tensors (or tuples of them) and the attributes, which have passed the
type rule. It returns the result in the same form, or None to leave the call to its composite or to the host.
"""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeVar

from relay.ir.op import import_submodules

Rule = TypeVar("Rule", bound=Callable[..., Any])

_table: dict[str, Callable[..., Any]] = {}


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Registers the decorated function as the CUDA rule of the operators `names`."""

    def register(function: Rule) -> Rule:
        _table.update(dict.fromkeys(names, function))
        return function

    return register


@cache
def rules() -> Mapping[str, Callable[..., Any]]:
    import_submodules(__name__)
    return _table
