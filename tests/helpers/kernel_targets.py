"""The targets on which tests of kernels run. These are the hooks of tests/cuda and tests/codegen."""

import os
from functools import cache

import pytest

from relay.cuda import targets
from relay.cuda.targets import open_device
from relay.ir.errors import RelayError
from relay.runtime.targets import create_backend

REQUIRED = os.environ.get("RELAY_TEST_TARGET")
"""If it names a target, only that target's tests run, and they fail if it cannot be opened."""
PTX_ARCH = os.environ.get("RELAY_TEST_PTX")
"""If it names an architecture, the interpreter of PTX takes the simulator's place."""


@cache
def _list_cuda_targets():
    try:
        open_device("cuda")
    except RelayError:
        return ["cuda-sim"]
    return ["cuda-sim", "cuda"]


def is_stand_alone(target):
    return bool(create_backend(target).call_whole)


def pytest_generate_tests(metafunc):
    """A test that takes `target` runs on the simulator, on a GPU where there is one, and unless it is CUDA's, as C."""
    if "target" in metafunc.fixturenames:
        others = ["native", "c"] if metafunc.definition.path.parent.name == "codegen" else []
        metafunc.parametrize("target", [REQUIRED] if REQUIRED else _list_cuda_targets() + others)


def pytest_collection_modifyitems(items):
    if REQUIRED:
        try:
            create_backend(REQUIRED)
        except RelayError as error:
            pytest.exit(str(error), returncode=1)
        items[:] = [item for item in items if {"target", "stand_in"} & {*getattr(item, "fixturenames", ())}]


@pytest.fixture(autouse=True)
def interpreting_ptx(monkeypatch):
    if PTX_ARCH:
        from ptx import PtxDevice

        device = PtxDevice(PTX_ARCH)
        monkeypatch.setattr(targets, "_open_simulator", lambda: device)


@pytest.fixture
def device(target):
    return open_device(target)


__all__ = ["device", "interpreting_ptx", "pytest_collection_modifyitems", "pytest_generate_tests"]
