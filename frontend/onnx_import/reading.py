"""A model's file, tensors and types, as they are stored."""

from math import prod
from os import PathLike, fspath
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from onnx import ModelProto, SparseTensorProto, TensorProto, TypeProto, numpy_helper

from relay.frontend.onnx_types import to_dtype
from relay.ir import dtypes
from relay.ir.dims import ANY
from relay.ir.errors import RelayError, require
from relay.ir.limits import limits
from relay.ir.nodes import Constant
from relay.ir.types import TensorType


def read_model(path: str | PathLike[str]) -> ModelProto:
    try:
        return ModelProto.FromString(Path(path).read_bytes())
    except OSError as error:
        raise RelayError(f"cannot read {fspath(path)}: {error.strerror}") from None
    except DecodeError:
        raise RelayError(f"{fspath(path)}: this is not an ONNX model, or it is cut off") from None


def stated_type(ty: TypeProto) -> TensorType | None:
    """The type of a tensor, if the model states its dtype and its rank."""
    if not (ty.tensor_type.elem_type and ty.tensor_type.HasField("shape")):
        return None
    return TensorType(stated_shape(ty), to_dtype(ty.tensor_type.elem_type))


def stated_shape(ty: TypeProto) -> list:
    sizes = ty.tensor_type.shape.dim
    return [size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else ANY for size in sizes]


def read_tensor(tensor: TensorProto | SparseTensorProto, model_path: Path | None) -> Constant:
    is_sparse = isinstance(tensor, SparseTensorProto)
    dense = tensor.values if isinstance(tensor, SparseTensorProto) else tensor
    try:
        require(min(tensor.dims, default=0) >= 0, f"its shape {list(tensor.dims)} is negative")
        ty = TensorType(tensor.dims, to_dtype(dense.data_type))
        limits.check("tensor_bytes", ty.nbytes, f"its size, as {ty},")
        return (_scattered if is_sparse else _dense)(tensor, ty, model_path)  # type: ignore[arg-type]
    except (RelayError, ValueError, IndexError, TypeError, OverflowError) as error:
        raise RelayError(f"cannot read the tensor {dense.name!r}: {error}") from None


def _dense(tensor: TensorProto, ty: TensorType, model_path: Path | None) -> Constant:
    is_external = tensor.data_location == TensorProto.EXTERNAL
    if not (is_external or tensor.HasField("raw_data")):
        return Constant(numpy_helper.to_array(tensor))
    is_packed = ty.dtype in dtypes.NIBBLES
    size = (ty.nbytes + 1) // 2 if is_packed else ty.nbytes
    raw = _external_bytes(tensor, size, model_path) if is_external else tensor.raw_data
    require(len(raw) == size, f"it has {len(raw):,} bytes, but {ty} needs {size:,}")
    if is_packed:
        return Constant(numpy_helper.to_array(TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=raw)))
    return Constant.from_bytes(ty, raw)


def _scattered(tensor: SparseTensorProto, ty: TensorType, model_path: Path | None) -> Constant:
    values, indices = (read_tensor(part, model_path).array for part in (tensor.values, tensor.indices))
    result = np.zeros(prod(tensor.dims), values.dtype)
    result[indices if indices.ndim == 1 else np.ravel_multi_index(tuple(indices.T), ty.concrete_shape)] = values
    return Constant(result.reshape(ty.concrete_shape))


def _external_bytes(tensor: TensorProto, size: int, model_path: Path | None) -> bytes:
    entries = {entry.key: entry.value for entry in tensor.external_data}
    location = entries.get("location", "")
    if model_path is None:
        raise RelayError(f"its data is in the file {location!r}, so give the model's path in place of the model")
    path = (model_path.parent / location).resolve()
    # In a hub's cache the model and its data are both links, into one other folder.
    folders = model_path.parent.resolve(), model_path.resolve().parent
    is_relative = not Path(location).is_absolute() and ".." not in Path(location).parts
    require(is_relative and any(map(path.is_relative_to, folders)), f"{location!r} is outside the model's folder")
    require(path.is_file(), f"its data should be in {location!r}, and there is no such file beside the model")
    require(int(entries.get("length", size)) == size, f"its length is {entries.get('length')}, not {size} bytes")
    try:
        with path.open("rb") as file:
            offset = int(entries.get("offset", 0))
            require(0 <= offset <= path.stat().st_size - size, f"{location!r} is cut off, or the offset is wrong")
            file.seek(offset)
            return file.read(size)
    except OSError as error:
        raise RelayError(f"cannot read {location!r}: {error.strerror}") from None
