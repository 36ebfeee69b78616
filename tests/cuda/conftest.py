import os
from functools import cache

import pytest

from relay.cuda import targets
from relay.cuda.targets import open_device
from relay.ir.errors import RelayError

REQUIRED = os.environ.get("RELAY_TEST_TARGET")
"""If it names a target, only that target's tests run, and they fail if it cannot be opened."""
PTX_ARCH = os.environ.get("RELAY_TEST_PTX")
"""If it names an architecture, the interpreter of PTX takes the simulator's place."""


@cache
def _targets():
    if REQUIRED:
        return [REQUIRED]
    try:
        open_device("cuda")
    except RelayError:
        return ["cuda-sim"]
    return ["cuda-sim", "cuda"]


def pytest_generate_tests(metafunc):
    """A test that takes `target` runs on the simulator, and on a GPU where there is one."""
    if "target" in metafunc.fixturenames:
        metafunc.parametrize("target", _targets())


def pytest_collection_modifyitems(items):
    if REQUIRED:
        try:
            open_device(REQUIRED)
        except RelayError as error:
            pytest.exit(str(error), returncode=1)
        items[:] = [item for item in items if {"target", "stand_in"} & {*getattr(item, "fixturenames", ())}]


@pytest.fixture(autouse=True)
def _interpreting_ptx(monkeypatch):
    if PTX_ARCH:
        from ptx import PtxDevice

        device = PtxDevice(PTX_ARCH)
        monkeypatch.setattr(targets, "_simulator", lambda: device)


@pytest.fixture
def device(target):
    return open_device(target)
