"""A model's files. Weights go there straight from their constants, since serializing them would copy them twice."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any, BinaryIO

from onnx import GraphProto, ModelProto, TensorProto

from relay.frontend.protobuf import Piece, encode_field
from relay.ir.errors import RelayError
from relay.ir.support.files import PathLike, replace_file

LARGEST_FILE = 2**31 - 1
"""Protocol Buffers' limit."""
_SMALLEST_EXTERNAL = 1024
"""Runtimes want sizes and axes within the model."""
_ALIGNMENT = 4096
"""External tensors start on a page, so that they can be mapped."""


def store_weights(model: ModelProto, weights: Sequence[Piece], path: PathLike | None) -> None:
    """Gives the initializers of `model` their data, and writes it to `path` if there is one."""
    # Each tensor's data also lengthens two headers.
    is_too_large = model.ByteSize() + sum(len(raw) + 16 for raw in weights) + 8 > LARGEST_FILE
    if is_too_large and (path is None or path == "-"):
        raise RelayError("the weights are past ONNX's limit of 2 GB, so the export needs a path to put them beside")
    if path is not None:
        with ExitStack() as files:
            file, data_path = files.enter_context(replace_file(path)), Path(f"{path}.data")
            if is_too_large:
                _write_external(model, weights, files.enter_context(replace_file(data_path)), data_path.name)
            file.writelines(_encoded(model, weights))
            file.flush()  # A full disk must show before the weights replace those of an older model.
    for tensor, raw in zip(model.graph.initializer, weights):
        if not tensor.external_data:
            tensor.raw_data = bytes(raw)


def _write_external(model: ModelProto, weights: Sequence[Piece], data: BinaryIO, location: str) -> None:
    for tensor, raw in zip(model.graph.initializer, weights):
        if len(raw) >= _SMALLEST_EXTERNAL:
            data.write(bytes(-data.tell() % _ALIGNMENT))
            tensor.data_location = TensorProto.EXTERNAL
            for key, value in (("location", location), ("offset", data.tell()), ("length", len(raw))):
                tensor.external_data.add(key=key, value=str(value))
            data.write(raw)


def _encoded(model: ModelProto, weights: Sequence[Piece]) -> list[Piece]:
    """The bytes of `model` as they would be if it held its weights."""
    graph: list[Piece] = [_encoded_without(model.graph, "initializer")]
    for tensor, raw in zip(model.graph.initializer, weights):
        data = [] if tensor.external_data else encode_field(TensorProto.RAW_DATA_FIELD_NUMBER, [raw])
        graph += encode_field(GraphProto.INITIALIZER_FIELD_NUMBER, [tensor.SerializeToString(), *data])
    return [_encoded_without(model, "graph"), *encode_field(ModelProto.GRAPH_FIELD_NUMBER, graph)]


def _encoded_without(message: Any, name: str) -> bytes:
    others = {field.name: value for field, value in message.ListFields() if field.name != name}
    return type(message)(**others).SerializeToString()
