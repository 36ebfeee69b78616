"""A model's files. Large tensors stay on disk until they are needed, so memory never holds a second copy of all."""

import mmap
from pathlib import Path
from typing import Any

from google.protobuf.message import DecodeError  # type: ignore[import-untyped, unused-ignore]
from onnx import ModelProto, StringStringEntryProto, TensorProto

from relay.frontend.protobuf import SIZED, VARINT, Piece, encode_field
from relay.ir.errors import RelayError, require
from relay.ir.support.files import current_guard, report_file_errors

_LARGE = 1 << 16
_OWN_OFFSET = "offset in the model's own file"
_PLAIN_DATA = ("onnx.TensorProto.raw_data", "onnx.TensorProto.float_data")
"""The fields that hold a tensor's bytes just as external data would."""
_FIXED_SIZES = {1: 8, 5: 4}
"""The bytes in each other kind of field."""


def read_model(path: Path) -> ModelProto:
    model = _parse_model(path)
    # Also the data of a tensor that nothing uses is part of the model, and a command must not replace it.
    graphs = [model.graph]
    for graph in graphs:
        graphs += (each.g for node in graph.node for each in node.attribute if each.HasField("g"))
    entries = (entry for graph in graphs for tensor in graph.initializer for entry in tensor.external_data)
    for location in {entry.value for entry in entries if entry.key == "location" and isinstance(entry.value, str)}:
        current_guard().protect(path.parent / location)
    return model


def _parse_model(path: Path) -> ModelProto:
    try:
        with report_file_errors(path):
            if path.stat().st_size < _LARGE:
                return ModelProto.FromString(path.read_bytes())
            with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                return ModelProto.FromString(_without_weights(data, 0, len(data), ModelProto.DESCRIPTOR))
    except (DecodeError, LookupError, RecursionError):
        raise RelayError(f"{path}: this is not an ONNX model, or it is cut off") from None


def _varint(data: mmap.mmap, position: int) -> tuple[int, int]:
    """A number, and the position after it."""
    number = 0
    for count, byte in enumerate(data[position : position + 10]):
        number |= (byte & 0x7F) << 7 * count
        if byte < 0x80:
            return number, position + count + 1
    raise DecodeError


def _without_weights(data: mmap.mmap, position: int, stop: int, message: Any) -> bytes:
    """The protobuf message at `position`, with the data of each large tensor within it marked as external."""
    parts: list[Piece] = []
    while (start := position) < stop:
        tag, position = _varint(data, position)
        if tag & 7 in (VARINT, SIZED):
            number, position = _varint(data, position)
            size = number if tag & 7 == SIZED else 0
        else:
            size = _FIXED_SIZES[tag & 7]
        contents, position = position, position + size
        if position > stop:
            raise DecodeError
        field = message.fields_by_number.get(tag >> 3) if size >= _LARGE else None
        if field and field.full_name in _PLAIN_DATA:
            entries = {_OWN_OFFSET: contents, "length": size}
            place = [StringStringEntryProto(key=key, value=str(value)) for key, value in entries.items()]
            parts.append(TensorProto(data_location=TensorProto.EXTERNAL, external_data=place).SerializeToString())
        elif field and field.message_type:
            parts += encode_field(field.number, [_without_weights(data, contents, position, field.message_type)])
        else:
            parts.append(data[start:position])
    return b"".join(parts)


def _data_file(location: str, model_path: Path) -> Path:
    path = (model_path.parent / location).resolve()
    # In a hub's cache the model and its data are both links, into one other folder.
    folders = model_path.parent.resolve(), model_path.resolve().parent
    is_relative = not Path(location).is_absolute() and ".." not in Path(location).parts
    require(is_relative and any(map(path.is_relative_to, folders)), f"{location!r} is outside the model's folder")
    require(path.is_file(), f"its data should be in {location!r}, and there is no such file beside the model")
    return path


def read_external_bytes(tensor: TensorProto, size: int, model_path: Path | None) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    if model_path is None:
        raise RelayError(f"its data is in the file {location!r}, so give the model's path in place of the model")
    offset, length = int(entries.get(_OWN_OFFSET, entries.get("offset", 0))), int(entries.get("length", size))
    require(length == size, f"it has {length:,} bytes, but its type needs {size:,}")
    try:
        current_guard().protect(source := model_path if _OWN_OFFSET in entries else _data_file(location, model_path))
        with source.open("rb") as file:
            require(0 <= offset <= file.seek(0, 2) - size, f"{location!r} is cut off, or the offset is wrong")
            file.seek(offset)
            return file.read(size)
    except (OSError, RuntimeError) as error:  # The second is for a loop of links.
        raise RelayError(f"cannot read {location!r}: {error}") from None
