"""The table of CUDA rules.

A rule takes the type of the result, the inputs as tensors (or tuples of them) and the attributes, which have passed the
type rule. It returns the result in the same form, or None to leave the call to its composite or to the host.
"""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from relay.ir.op import Meanings

Rule = TypeVar("Rule", bound=Callable[..., Any])

_RULES = Meanings[Callable[..., Any]]("a CUDA rule for", __name__)


def rule(*names: str) -> Callable[[Rule], Rule]:
    """Registers the decorated function as the CUDA rule of the operators `names`."""

    def register(function: Rule) -> Rule:
        for name in names:
            _RULES.add(name, function)
        return function

    return register


def rules() -> Mapping[str, Callable[..., Any]]:
    return _RULES.entries


_RULES.load_built_ins()
