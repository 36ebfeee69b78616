"""From a file to the records of `model`. All of it is read and checked here, before any operator is converted."""

import math
import os
import re
import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any, TypeVar

import numpy as np
import tflite
from flatbuffers import flexbuffers
from flatbuffers.number_types import Int32Flags, Uint32Flags

from relay.frontend.tflite_import.model import ModelRecord, Operator, OperatorOptions, SubgraphRecord, TensorRecord
from relay.frontend.tflite_import.sparsity import Level, densify_tensor
from relay.ir import dims, dtypes
from relay.ir.errors import RelayError, require, require_value
from relay.ir.limits import limits
from relay.ir.support.files import current_guard
from relay.ir.tensor import Array

Item = TypeVar("Item")

_OUT_OF_BOUNDS = (struct.error, TypeError, ValueError, IndexError, OverflowError)
"""What the `flatbuffers` package and NumPy raise for an offset or a length that leads outside the buffer."""
_MOST_AXES, _MOST_OPTIONS = 32, 64


def _names(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if not name.startswith("_")}


_OPERATORS, _DTYPES = _names(tflite.BuiltinOperator), _names(tflite.TensorType)
_OPTIONS, _MORE_OPTIONS = _names(tflite.BuiltinOptions), _names(tflite.BuiltinOptions2)
_INDEX_VECTORS = _names(tflite.SparseIndexVector)
# The schema has grown since the `tflite` package was generated from it.
_DTYPES |= {19: "int2", 20: "uint4", 21: "e4m3_float8", 22: "e5m2_float8"}
_BLOCKWISE = 2
_BUILTIN_CODE_FIELD, _EXTERNAL_BUFFER_FIELD = 3, 10
_HELD_AS = {"int2": "int8", "int4": "int8", "uint4": "uint8"}


class _Content(bytearray):
    """A file's bytes. `flatbuffers` reads a string as a slice, which would be cut short silently at the end."""

    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, slice) and (index.stop or 0) > len(self):
            raise IndexError(index)
        return super().__getitem__(index)


def read_model(model: Any, file: str) -> ModelRecord:
    """Reads bytes, a `tflite.Model`, or `file` if that is not empty."""
    try:
        content = _read_file(file) if file else _Content(_bytes_of(model))
        require(content.startswith(b"TFL3", 4), "this is not a TFLite model: it lacks the identifier TFL3")
        try:
            return _Reader(content).model()
        except _OUT_OF_BOUNDS as error:
            raise RelayError("the model is damaged: an offset or a size leads outside the file") from error
    except RelayError as error:
        raise RelayError(f"{file}: {error}" if file else str(error)) from error.__cause__


def read_numbers(options: bytes) -> OperatorOptions:
    """The numbers and flags in a custom operator's options, which are a map in the FlexBuffers format."""
    try:
        entries = flexbuffers.GetRoot(options).AsMap
        pairs = ((entries.Keys[at].AsKey, entries.Values[at]) for at in range(min(len(entries), _MOST_OPTIONS)))
        return OperatorOptions({key: value.AsFloat for key, value in pairs if value.IsNumeric or value.IsBool})
    except (*_OUT_OF_BOUNDS, KeyError) as error:
        raise RelayError("its options are left out or damaged") from error


def _read_file(file: str) -> _Content:
    """Weights are views of this one copy."""
    current_guard().protect(file)
    try:
        with open(file, "rb") as stream:
            content = _Content(os.fstat(stream.fileno()).st_size)
            del content[stream.readinto(content) :]
            content += stream.read()  # A pipe has no size.
            return content
    except OSError as error:
        raise RelayError(f"cannot read it: {error.strerror}") from None


def _bytes_of(model: Any) -> Any:
    content = getattr(getattr(model, "_tab", None), "Bytes", model)
    problem = f"a TFLite model must be bytes, a path or a tflite.Model, not {type(model).__name__}"
    require(isinstance(content, bytes | bytearray | memoryview), problem)
    return content


def _sound(condition: object, fault: str) -> None:
    require(condition, f"the model is damaged: {fault}")


def _vector(found: Array | int, dtype: Any = np.int64) -> Array:
    """The generated reader gives 0 for a vector that is left out."""
    return np.zeros(0, dtype) if isinstance(found, int) else found


def _text(found: bytes | None) -> str:
    return (found or b"").decode(errors="replace")


def _entry(items: Sequence[Item], index: int, noun: str) -> Item:
    _sound(0 <= index < len(items), f"it refers to {noun} {index}, but has {len(items)}")
    return items[index]


def _field(table: Any, position: int, flags: Any = Int32Flags) -> int:
    """An integer by its position in the schema, where the generated reader has no faithful method for it."""
    return int(table.GetSlot(4 + 2 * position, 0, flags))


def _unpack(buffer: Array, dtype: str) -> Array:
    """Integers of which several share a byte, the first in its lowest bits."""
    bits = dtypes.bits(dtype)
    at_top = buffer[:, None] << np.arange(8 - bits, -1, -bits, dtype=np.uint8)
    return at_top.view(_HELD_AS[dtype]).reshape(-1) >> (8 - bits)


@cache
def _getters(table: type) -> dict[str, Callable[[Any], Any]]:
    """The generated reader's method for each field of a table of options, by the field's name in the schema."""
    methods = {name: method for name, method in vars(table).items() if name[0].isupper() and callable(method)}
    vectors = {name.removesuffix("IsNone") for name in methods if name.endswith("IsNone")}
    skipped = {"Init", *(name + suffix for name in vectors for suffix in ("AsNumpy", "Length", "IsNone"))}
    return {
        re.sub(r"(?<=.)([A-Z])", r"_\1", name).lower(): methods[f"{name}AsNumpy" if name in vectors else name]
        for name in methods.keys() - skipped
    }


def _union(kind: str | None, value: Any) -> Any:
    """The member of a union, or None if it is left out or newer than the schema."""
    if value is None or not hasattr(tflite, kind or ""):
        return None
    table = getattr(tflite, kind or "")()
    table.Init(value.Bytes, value.Pos)
    return table


class _Reader:
    def __init__(self, content: _Content) -> None:
        self.content, self.root = content, tflite.Model.GetRootAs(content)
        self.allowance = len(content)
        root = self.root
        require(root.Version() == 3, f"the model has version {root.Version()} of the schema, and only 3 is known")
        self.buffers = [self.buffer(each) for each in self.tables(root.Buffers, root.BuffersLength())]
        self.codes = [self.code(each) for each in self.tables(root.OperatorCodes, root.OperatorCodesLength())]

    def spend(self, size: int) -> None:
        """Tables may share their parts, so a small file could otherwise take very long to read."""
        self.allowance -= size
        _sound(self.allowance >= 0, "it lists more than the file can hold")

    def tables(self, table_at: Callable[[int], Any], count: int) -> list[Any]:
        self.spend(8 * count)
        return [table_at(index) for index in range(count)]

    def integers(self, found: Array | int) -> list[int]:
        vector = _vector(found)
        self.spend(len(vector) // 4)
        return list(vector.tolist())

    def span(self, offset: int, size: int) -> Array:
        """Past 2 GB, data follows the flatbuffer."""
        return np.frombuffer(self.content, np.uint8, size, offset)

    def buffer(self, table: Any) -> Array:
        return self.span(table.Offset(), table.Size()) if table.Offset() > 1 else _vector(table.DataAsNumpy())

    def code(self, table: Any) -> tuple[str, bool]:
        # A writer may fill either field. The package's `BuiltinCode` ignores the newer one below 127.
        code = max(table.DeprecatedBuiltinCode(), _field(table._tab, _BUILTIN_CODE_FIELD))
        if code == tflite.BuiltinOperator.CUSTOM:
            name = _text(table.CustomCode())
            _sound(name, "a custom operator has no name")
            return name, True
        return _OPERATORS.get(code, f"number {code}"), False

    def model(self) -> ModelRecord:
        root = self.root
        metadata = [each.Name() for each in self.tables(root.Metadata, root.MetadataLength())]
        require(b"COMPRESSION_METADATA" not in metadata, "TFLite Micro's compressed weights are not supported")
        subgraphs = [self.subgraph(each) for each in self.tables(root.Subgraphs, root.SubgraphsLength())]
        _sound(subgraphs, "it has no subgraph")
        entries = self.tables(root.SignatureDefs, root.SignatureDefsLength())
        signatures = {_text(each.SignatureKey()): each.SubgraphIndex() for each in entries}
        signatures = dict(sorted(signatures.items(), key=lambda entry: entry[0] != "serving_default"))
        return ModelRecord(subgraphs, signatures, len(self.content))

    def subgraph(self, table: Any) -> SubgraphRecord:
        tables = self.tables(table.Tensors, table.TensorsLength())
        tensors = [self.tensor(each, index) for index, each in enumerate(tables)]
        for tensor, each in zip(tensors, tables):
            self.quantization(tensor, each.Quantization(), tensors)
        return SubgraphRecord(
            self.chosen(tensors, table.InputsAsNumpy()),
            self.chosen(tensors, table.OutputsAsNumpy()),
            [self.operator(each, tensors) for each in self.tables(table.Operators, table.OperatorsLength())],
        )

    def chosen(self, tensors: list[TensorRecord], indices: Array | int) -> list[TensorRecord]:
        return [_entry(tensors, index, "tensor") for index in self.integers(indices)]

    def operator(self, table: Any, tensors: list[TensorRecord]) -> Operator:
        name, is_custom = _entry(self.codes, table.OpcodeIndex(), "operator code")
        indices = self.integers(table.InputsAsNumpy())
        inputs = [None if index == -1 else _entry(tensors, index, "tensor") for index in indices]
        outputs = self.chosen(tensors, table.OutputsAsNumpy())
        return Operator(name, is_custom, inputs, outputs, self.options(table, is_custom))

    def options(self, table: Any, is_custom: bool) -> OperatorOptions:
        if is_custom:
            offset, size = table.LargeCustomOptionsOffset(), table.LargeCustomOptionsSize()
            given = self.span(offset, size) if offset > 1 else _vector(table.CustomOptionsAsNumpy())
            return OperatorOptions(custom_options=given.tobytes().hex()) if given.size else OperatorOptions()
        given = _union(_OPTIONS.get(table.BuiltinOptionsType()), table.BuiltinOptions())
        given = given or _union(_MORE_OPTIONS.get(table.BuiltinOptions2Type()), table.BuiltinOptions2())
        getters = _getters(given.__class__) if given else {}
        return OperatorOptions({name: getter(given) for name, getter in getters.items()})

    def tensor(self, table: Any, index: int) -> TensorRecord:
        dtype = _DTYPES.get(table.Type(), f"type {table.Type()}").lower()
        shape, name = tuple(self.integers(table.ShapeAsNumpy())), _text(table.Name())
        tensor = TensorRecord(name, _HELD_AS.get(dtype, dtype), shape, _vector(0, np.float32), _vector(0), index=index)
        self.spend(len(name) // 64)
        _sound(len(shape) <= _MOST_AXES and min(shape, default=0) >= -1, f"{tensor} has an impossible shape")
        signature = self.integers(table.ShapeSignatureAsNumpy()) or shape
        tensor.signature = tuple(dims.ANY if min(pair) < 0 else pair[0] for pair in zip(shape, signature))
        tensor.is_variable, tensor.narrow_dtype = table.IsVariable(), dtype if dtype in _HELD_AS else ""
        is_external = _field(table._tab, _EXTERNAL_BUFFER_FIELD, Uint32Flags)
        require(not is_external, f"the data of {tensor} is in another file, which is not supported")
        buffer = _entry(self.buffers, table.Buffer(), "buffer") if table.Buffer() else _vector(0, np.uint8)
        if dtypes.lookup(dtype) and not tensor.is_variable and (buffer.size or 0 in shape or table.Sparsity()):
            tensor.data = self.data(tensor, dtype, buffer.view(np.uint8), table.Sparsity())
        return tensor

    def quantization(self, tensor: TensorRecord, table: Any, tensors: list[TensorRecord]) -> None:
        if not table:
            return
        if table.DetailsType() == _BLOCKWISE and (blocks := table.Details()):
            tensor.block_size, scales = _field(blocks, 2), _entry(tensors, _field(blocks, 0), "tensor").data
            require(_field(blocks, 1) == -1, f"{tensor} has zero points for its blocks, which is not supported")
            scales = require_value(scales, f"the scales of {tensor} must be constant")
            covers = scales.size * tensor.block_size == dims.product(tensor.shape)
            _sound(tensor.block_size > 0 and tensor.shape and covers, f"the blocks of {tensor} do not fit its shape")
            self.spend(scales.size // 4)
            tensor.scales = scales.astype(np.float32).reshape(-1)
        else:
            require(not table.DetailsType(), f"{tensor} has a kind of quantization that is not supported")
            tensor.scales, tensor.axis = _vector(table.ScaleAsNumpy(), np.float32), table.QuantizedDimension()
            tensor.zero_points = _vector(table.ZeroPointAsNumpy())
        scales, zero_points = tensor.scales, tensor.zero_points
        if len(scales):
            _sound(scales.min() >= 0 and scales.max() < math.inf, f"{tensor} has a negative or infinite scale")
            fits = len(zero_points) in (0, 1, len(scales)) and (zero_points.astype(np.int32) == zero_points).all()
            _sound(fits, f"{tensor} has impossible zero points")

    def data(self, tensor: TensorRecord, dtype: str, buffer: Array, sparsity: Any) -> Array:
        shape: Any = tensor.shape
        _sound(-1 not in shape, f"{tensor} has data but no shape")
        count = math.prod(shape)
        size = (count * dtypes.bits(dtype) + 7) // 8
        _sound(sparsity or len(buffer) >= size, f"{tensor} needs {size} bytes, but its buffer has {len(buffer)}")
        buffer = buffer[:size]  # The runtimes allow padding.
        if tensor.narrow_dtype:
            values = _unpack(buffer, dtype)[:count]
        else:
            values = buffer != 0 if dtype == "bool" else np.require(buffer.view(dtypes.to_numpy(dtype)), None, "A")
        if not sparsity:
            return values.reshape(shape)
        limits.check("tensor_bytes", size, f"the size of {tensor}")
        levels = [_level(each) for each in self.tables(sparsity.DimMetadata, sparsity.DimMetadataLength())]
        order, blocked = self.integers(sparsity.TraversalOrderAsNumpy()), self.integers(sparsity.BlockMapAsNumpy())
        fault = f"the indices of {tensor}, which is sparse, do not fit its shape and its data"
        return require_value(densify_tensor(values, shape, order, blocked, levels), f"the model is damaged: {fault}")


def _level(table: Any) -> Level:
    if table.Format() == tflite.DimensionType.DENSE:
        return int(table.DenseSize())
    segments = _union(_INDEX_VECTORS.get(table.ArraySegmentsType()), table.ArraySegments())
    indices = _union(_INDEX_VECTORS.get(table.ArrayIndicesType()), table.ArrayIndices())
    _sound(segments and indices, "a sparse axis has no indices")
    return _vector(segments.ValuesAsNumpy()).astype(np.int64), _vector(indices.ValuesAsNumpy()).astype(np.int64)
