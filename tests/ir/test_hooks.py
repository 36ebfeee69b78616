"""Hooks name their targets in strings, which no type checker follows."""

import pytest

from relay.ir import hooks


@pytest.mark.parametrize("name", [name for name, each in vars(hooks).items() if isinstance(each, hooks.Hook)])
def test_each_hook_is_filled(name):
    assert callable(getattr(hooks, name).target)
