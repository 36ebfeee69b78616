"""Models in and out. Each format's code, and the extra that it needs, is loaded when it is first used."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from relay.ir import hooks

if TYPE_CHECKING:
    from relay.frontend import common as common
    from relay.frontend.onnx_export import to_onnx as to_onnx
    from relay.frontend.onnx_import import from_onnx as from_onnx
    from relay.frontend.pytorch_import import from_pytorch as from_pytorch
    from relay.frontend.tflite_import import from_tflite as from_tflite

_HOMES = {
    "from_onnx": "onnx_import",
    "from_pytorch": "pytorch_import",
    "from_tflite": "tflite_import",
    "to_onnx": "onnx_export",
}


def _load(name: str) -> Any:
    if name == "common":
        return import_module(f"{__name__}.common")
    if name not in _HOMES:
        raise hooks.missing_name(__name__, name)
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


if not TYPE_CHECKING:  # Which would then take any name as right.
    __getattr__ = _load
