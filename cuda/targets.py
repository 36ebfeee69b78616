"""The devices that the CUDA targets name."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

from relay.cuda.device import CudaDevice
from relay.ir.errors import RelayRuntimeError


@contextmanager
def require_cuda_extra() -> Iterator[None]:
    """Goes around an import that needs NVIDIA's packages."""
    try:
        yield
    except ImportError as error:
        raise RelayRuntimeError(
            f"NVIDIA's CUDA packages are missing ({error}): install relay-ir with its `cuda` extra, "
            "or `cuda12` for a driver of CUDA 12"
        ) from error


def open_device(target: str, index: int = 0) -> CudaDevice:
    return _open_simulator() if target == "cuda-sim" else _open_gpu(index)


@cache
def _open_simulator() -> CudaDevice:
    from relay.cuda.simulator.device import SimulatedDevice

    return SimulatedDevice()


@cache
def _open_gpu(index: int) -> CudaDevice:
    with require_cuda_extra():
        from relay.cuda.driver import Gpu
    return Gpu(index)
