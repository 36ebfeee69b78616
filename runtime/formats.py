"""Opening a program in any format. The suffix of a file decides which."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

from relay.grammar.logs.reader import parse_log
from relay.ir.dims import ANY
from relay.ir.errors import RelayError, RelaySyntaxError, require
from relay.ir.inference.faults import Faults
from relay.ir.metadata import expand_named_sizes, find_metadata
from relay.ir.module import IRModule
from relay.ir.nodes import Constant
from relay.ir.rewrites.binding import bind_params_by_name, with_input_types
from relay.ir.state import find_state, mark_state
from relay.ir.support.files import PathLike, read_bytes, source_name
from relay.ir.types import TensorType, Type


class Model(NamedTuple):
    module: IRModule
    params: Mapping[str, Any]
    """The values that the file gives to parameters of @main, by name."""

    def freeze_weights(self) -> IRModule:
        """The module with its weights as constants. State stays a parameter."""
        module, weights = self.split_state()
        if weights:
            module = module.copy()
            module["main"] = bind_params_by_name(module["main"], weights)
        return module

    def split_state(self) -> "Model":
        """The model with only weights in `params`. The values that they have for state become its first values."""
        state = find_state(self.module["main"]) if self.params else {}
        first_values = {param.name_hint: first for param, first in state.items()}
        if not (given := {name: Constant(self.params[name]) for name in first_values if name in self.params}):
            return self
        module = self.module.copy()
        module["main"] = mark_state(module["main"], first_values | given)
        find_state(module["main"])  # It refuses a value of the wrong type.
        return Model(module, {name: value for name, value in self.params.items() if name not in given})


class ReadOptions(NamedTuple):
    """What a user may say about how a file is read."""

    shapes: Mapping[str, Sequence[int]] | None = None
    """The shapes of inputs, and the one size of dimensions, by name."""
    rounding: str = "tflite"
    """Whose arithmetic a quantized TFLite model gets."""
    types: Mapping[str, Type] | None = None
    """The types of inputs, by name."""
    nth: int | None = None
    """Which of the dumps in a compiler's log, counted from 1 or back from -1."""
    outer: IRModule | None = None
    """Definitions that a text may use, and to which its own are added."""
    faults: Faults | None = None
    """Where a text's errors are to be left, if reading should go on after the first."""
    given: Collection[str] = ()
    """The names of the inputs that the user gives. A model that has a default for one must not make it a constant."""
    given_files: Collection[PathLike] = ()
    """Files of tensors, whose names count too."""
    boundaries: Collection[str] = ()
    """The tensors or layers at which a part will be cut. What follows one must not take its sizes from before it."""
    signature: str | None = None
    """Which entry point of a TFLite model."""

    def collect_shapes(self) -> dict[str, tuple[int, ...]]:
        tensors = {name: ty for name, ty in (self.types or {}).items() if isinstance(ty, TensorType)}
        shapes = {name: ty.concrete_shape for name, ty in tensors.items() if ty.is_static}
        return shapes | {name: tuple(shape) for name, shape in (self.shapes or {}).items()}

    def apply_types(self, module: IRModule) -> IRModule:
        """`module`, whose @main has been given the shapes and types."""
        if self.shapes or self.types:
            main = module["main"]
            stated, names = {each.name_hint: each.known_type for each in main.params}, find_metadata(main).dim_names
            inputs = {name: (getattr(ty, "shape", ()), names.get(name, ())) for name, ty in stated.items()}
            shaped: dict[str, Type] = {}
            for name, shape in expand_named_sizes(self.collect_shapes(), inputs).items():
                dtype = getattr(stated.get(name), "dtype", "float32")
                shaped[name] = TensorType([ANY if size is None else size for size in shape], dtype)
            module["main"] = with_input_types(main, shaped | dict(self.types or {}))
        return module


def _read_relay(path: PathLike, reading: ReadOptions) -> Model:
    text, name = read_bytes(path), source_name(path)
    try:
        return Model(parse_log(text, name, reading.nth, reading.outer, reading.faults), {})
    except RelaySyntaxError as error:
        if text.startswith((b"PK", b"\x80\x02")) and re.search(rb"data\.pkl|protocol_version", text[:256]):
            _refuse_pytorch(path, reading)
        if error.span is None and b"\0" in text:
            error.message += f", or if it is a model, give it a name that ends in {' or '.join(READERS)}"
        raise


def _read_onnx(path: PathLike, reading: ReadOptions) -> Model:
    from relay.frontend import from_onnx
    from relay.runtime.tensor_files import list_tensor_names

    files = (file for file in reading.given_files if Path(file).suffix.lower() != ".npy")
    given = {*reading.given, *(name for file in files for name in list_tensor_names(file))}
    return Model(*from_onnx(path, reading.shapes, inputs=given, boundaries=reading.boundaries))


def _read_tflite(path: PathLike, reading: ReadOptions) -> Model:
    from relay.frontend import from_tflite

    return Model(*from_tflite(path, reading.shapes, rounding=reading.rounding, signature=reading.signature))


def list_signatures(path: PathLike) -> list[str]:
    """The names of a model's entry points, the default first. Only TFLite has such."""
    if READERS.get(Path(path).suffix.lower()) is not _read_tflite or not Path(path).is_file():
        return []
    from relay.frontend.tflite_import.reader import read_model

    return list(read_model(None, str(path)).signatures)


def _refuse_pytorch(path: PathLike, reading: ReadOptions) -> NoReturn:
    raise RelayError(
        f"{source_name(path)}: a PyTorch file is not opened, since that could run code in it. If you trust it, load it "
        "in Python, and give the model to relay.frontend.from_pytorch or save it with torch.onnx.export"
    )


_PYTORCH_READERS = dict.fromkeys((".pt", ".pth", ".pt2", ".ptl", ".torchscript"), _refuse_pytorch)
LIBRARY_SUFFIX = ".so"
READERS: dict[str, Callable[[PathLike, ReadOptions], Model]] = {".onnx": _read_onnx, ".tflite": _read_tflite}
"""A file with any other suffix is Relay text, or TVM's JSON."""


def load_model(path: PathLike, reading: ReadOptions | None = None) -> Model:
    reading = reading or ReadOptions()
    require(Path(path).suffix.lower() != LIBRARY_SUFFIX, f"{path} is a compiled library, which only `relay run` takes")
    # An importer folds what it can, so it is told of every shape before it starts.
    told = reading._replace(shapes=reading.collect_shapes() or None)
    model = (READERS | _PYTORCH_READERS).get(Path(path).suffix.lower(), _read_relay)(path, told)
    return model._replace(module=reading.apply_types(model.module)).split_state()


def load(path: PathLike) -> IRModule:
    """The module in a file of Relay text, TVM's JSON, ONNX or TFLite, with its weights. Types are not checked."""
    return load_model(path).freeze_weights()
