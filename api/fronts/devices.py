"""Devices as TVM's builders take them."""

from typing import Any

from relay.grammar.devices import make_virtual_device
from relay.ir.attrs import MetaObject
from relay.ir.errors import RelayError

_DEVICE_TYPES = {
    "cpu": 1,
    "llvm": 1,
    "cuda": 2,
    "cuda-sim": 2,
    "opencl": 4,
    "vulkan": 7,
    "metal": 8,
    "rocm": 10,
    "ext_dev": 12,
}


def to_virtual_device(device: Any) -> MetaObject | None:
    """How a program records a device that is given by name, or as a `relay.device`."""
    kind, index = device if isinstance(device, tuple) else (device, 0)
    if kind not in _DEVICE_TYPES:
        raise RelayError(f"unknown device {kind!r}; the devices are {', '.join(_DEVICE_TYPES)}")
    return make_virtual_device({"device_type": _DEVICE_TYPES[kind], "virtual_device_id": index})
