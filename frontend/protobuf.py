"""Protocol Buffers' encoding of a field, with which ONNX files are read and written without copying their weights."""

from collections.abc import Sequence
from typing import TypeAlias

Piece: TypeAlias = bytes | memoryview
VARINT, SIZED = 0, 2
"""The kinds of field that the three low bits of a tag may name."""


def encode_field(number: int, contents: Sequence[Piece]) -> list[Piece]:
    """The field that holds a message or a string of bytes, as pieces to be written one after another."""
    return [_varint(number << 3 | SIZED) + _varint(sum(map(len, contents))), *contents]


def _varint(number: int) -> bytes:
    return bytes([number]) if number < 0x80 else bytes([number & 0x7F | 0x80]) + _varint(number >> 7)
