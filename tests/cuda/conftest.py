from functools import cache

import pytest

from relay.cuda.targets import open_device
from relay.ir.errors import RelayError


@cache
def _targets():
    try:
        open_device("cuda")
    except RelayError:
        return ["cuda-sim"]
    return ["cuda-sim", "cuda"]


def pytest_generate_tests(metafunc):
    """A test that takes `target` runs on the simulator, and on a GPU where there is one."""
    if "target" in metafunc.fixturenames:
        metafunc.parametrize("target", _targets())


@pytest.fixture
def device(target):
    return open_device(target)
