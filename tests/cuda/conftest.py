import pytest

from relay.cuda.targets import open_device
from relay.ir.errors import RelayError


def _targets():
    try:
        open_device("cuda")
    except RelayError:
        return ["cuda-sim"]
    return ["cuda-sim", "cuda"]


@pytest.fixture(params=_targets())
def target(request):
    """The simulator, and a GPU where there is one."""
    return request.param


@pytest.fixture
def device(target):
    return open_device(target)
