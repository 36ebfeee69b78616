"""A model's tensors and types, as they are stored."""

from math import prod
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np
from onnx import SparseTensorProto, TensorProto, TypeProto, numpy_helper

from relay.frontend.onnx_import.files import read_external_bytes
from relay.frontend.onnx_import.tensors import full, reshape
from relay.frontend.onnx_import.values import ShapedExpr, constant, from_array, op
from relay.frontend.onnx_types import to_dtype
from relay.interp.folding import ConstantFolder
from relay.ir import dtypes
from relay.ir.dims import ANY
from relay.ir.errors import RelayError, require
from relay.ir.limits import limits
from relay.ir.nodes import Constant
from relay.ir.types import TensorType

StoredTensor: TypeAlias = TensorProto | SparseTensorProto


def read_type(ty: TypeProto) -> TensorType | None:
    """The type of a tensor, if the model states its dtype and its rank."""
    if not (ty.tensor_type.elem_type and ty.tensor_type.HasField("shape")):
        return None
    return TensorType(read_shape(ty), to_dtype(ty.tensor_type.elem_type))


def read_shape(ty: TypeProto) -> list:
    sizes = ty.tensor_type.shape.dim
    return [size.dim_value if size.HasField("dim_value") and size.dim_value >= 0 else ANY for size in sizes]


def read_dim_names(ty: TypeProto) -> list[str]:
    return [decode_text(size.dim_param) for size in ty.tensor_type.shape.dim]


def decode_text(value: Any) -> Any:
    """Protobuf gives bytes for an attribute's string, and for any other that is not UTF-8."""
    return value.decode(errors="replace") if isinstance(value, bytes) else value


def read_tensor(tensor: StoredTensor, model_path: Path | None, folder: ConstantFolder) -> ShapedExpr:
    """A constant, but for a sparse tensor that is too large to fold, which is scattered when the model runs."""
    dense = tensor.values if isinstance(tensor, SparseTensorProto) else tensor
    try:
        require(min(tensor.dims, default=0) >= 0, f"its shape {list(tensor.dims)} is negative")
        ty = TensorType(tensor.dims, to_dtype(dense.data_type))
        limits.check("tensor_bytes", ty.nbytes, f"its size, as {ty},")
        if isinstance(tensor, SparseTensorProto):
            return _scatter(tensor, ty, model_path, folder)
        stored = ShapedExpr(_dense(tensor, ty, model_path))
    except (RelayError, ValueError, IndexError, TypeError, OverflowError) as error:
        raise RelayError(f"cannot read the tensor {dense.name!r}: {error}") from None
    folder.add_stored(ty.nbytes)
    return stored


def _dense(tensor: TensorProto, ty: TensorType, model_path: Path | None) -> Constant:
    is_external = tensor.data_location == TensorProto.EXTERNAL
    if not (is_external or tensor.HasField("raw_data")):
        return Constant(numpy_helper.to_array(tensor))
    is_packed = ty.dtype in dtypes.NIBBLES
    size = (ty.nbytes + 1) // 2 if is_packed else ty.nbytes
    raw = read_external_bytes(tensor, size, model_path) if is_external else tensor.raw_data
    require(len(raw) == size, f"it has {len(raw):,} bytes, but {ty} needs {size:,}")
    if is_packed:
        return Constant(numpy_helper.to_array(TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=raw)))
    return Constant.from_bytes(ty, raw)


def _scatter(tensor: SparseTensorProto, ty: TensorType, model_path: Path | None, folder: ConstantFolder) -> ShapedExpr:
    values, indices = (read_tensor(part, model_path, folder) for part in (tensor.values, tensor.indices))
    size, places = prod(tensor.dims), np.asarray(indices.array)
    coordinates, shape = ((places,), (size,)) if places.ndim == 1 else (tuple(places.T), ty.concrete_shape)
    places = np.ravel_multi_index(coordinates, shape)
    require(values.shape == places.shape, f"it has values of {values.type}, but {len(places)} indices")
    if not folder.reserve(ty, [values.type], growth=size):
        zeros = full([size], 0, ty.dtype)
        return reshape(op("scatter_elements", zeros, constant(places, "int64"), values, axis=0), ty.concrete_shape)
    result = np.zeros(size, dtypes.to_numpy(ty.dtype))
    result[places] = values.array
    return from_array(result.reshape(ty.concrete_shape))
