"""Files of named tensors: `.npz`, `.safetensors` and TVM's `.params`."""

import json
import mmap
import struct
import zipfile
import zlib
from collections.abc import Callable, Container, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tokenize import TokenError
from types import SimpleNamespace
from typing import IO, Any

import numpy as np

from relay.grammar.json.tensor_bytes import read_tensor
from relay.interp.values import make_immutable
from relay.ir import dtypes
from relay.ir.errors import RelayError, require
from relay.ir.limits import limits
from relay.ir.python_values import import_array
from relay.ir.support.files import PathLike, replace_file, report_file_errors
from relay.ir.tensor import Array, Tensor
from relay.ir.text.metadata import encode_tensor_header
from relay.ir.types import TensorType
from relay.runtime.c_arrays import format_header

_Filter = Callable[[str], object]

TENSOR_SUFFIXES = (".npy", ".npz", ".safetensors", ".params")
SAVED_SUFFIXES = (*TENSOR_SUFFIXES, ".bin", ".h")
"""Raw bytes and C arrays are only written."""
_PARAMS_MAGIC = struct.pack("<Q", 0xF7E58D4F05049CB7)
_COUNT = struct.Struct("<Q")
_SAFETENSORS_DTYPES = {"BOOL": "bool", "BF16": "bfloat16", "F8_E4M3": "e4m3_float8", "F8_E5M2": "e5m2_float8"} | {
    f"{kind[0].upper()}{bits}": f"{kind}{bits}" for kind in ("int", "uint", "float") for bits in (8, 16, 32, 64)
}


def load_tensors(path: PathLike, names: Container[str] | None = None) -> dict[str, Array]:
    """The tensors in a file, or only those called `names`. They no longer depend on the file."""
    tensors = map_tensor_file(path, names)
    return {name: array if array.flags.writeable else make_immutable(array) for name, array in tensors.items()}


def map_tensor_file(path: PathLike, names: Container[str] | None = None) -> dict[str, Array]:
    """As `load_tensors`, but views of the file where the format allows. Using one after the file shrank is fatal."""
    return _read_file(path, lambda name: names is None or name in names)


def list_tensor_names(path: PathLike) -> list[str]:
    """The names in a file of tensors, none of which is read."""
    names: list[str] = []
    _read_file(path, is_wanted=names.append)
    return names


def _read_file(path: PathLike, is_wanted: _Filter) -> dict[str, Array]:
    readers = {".npz": _read_npz, ".safetensors": _read_safetensors, ".params": _read_params}
    suffix = Path(path).suffix.lower()
    require(suffix in readers, f"{path}: a file of named tensors must end in .npz, .safetensors or .params")
    with report_file_errors(path), open(path, "rb") as file, _prefix_errors(path):
        return readers[suffix](file, is_wanted)


def load_array(path: PathLike) -> Array:
    """The tensor in a `.npy` file."""
    with report_file_errors(path), open(path, "rb") as file, _prefix_errors(path):
        return _read_npy(file, Path(path).stat().st_size)


@contextmanager
def _prefix_errors(subject: PathLike) -> Iterator[None]:
    try:
        yield
    except RelayError as error:
        raise RelayError(f"{subject}: {error.message}") from None


def save_tensors(path: PathLike, tensors: Mapping[str, Array], *, comment: bytes = b"") -> None:
    """The suffix decides the format. A stream, which has none, gets `.npz`. Only that format holds `comment`."""
    suffix = Path(path).suffix.lower() or ".npz"
    require(suffix in SAVED_SUFFIXES, f"{path} must end in one of {', '.join(SAVED_SUFFIXES)}")
    require_room(path, len(tensors))
    with replace_file(path) as file:
        match suffix:
            case ".npz":
                _write_npz(file, tensors, comment)
            case ".npy":
                write_npy(file, *tensors.values())
            case ".safetensors":
                _write_safetensors(file, tensors)
            case ".params":
                file.write(save_param_dict(tensors))
            case ".bin":
                file.writelines(np.asarray(tensor).tobytes() for tensor in tensors.values())
            case ".h":
                file.writelines(line.encode() for line in format_header(tensors, Path(path).stem))


def require_room(path: PathLike, count: int) -> None:
    """That the format of `path` can hold so many tensors."""
    if (suffix := Path(path).suffix.lower()) in (".npy", ".bin") and count != 1:
        raise RelayError(f"cannot write {path}: a {suffix} file holds one tensor, and there are {count}; use .npz")


def _hide_seek(file: IO[bytes]) -> Any:
    """Where it can seek, `zipfile` goes back to fill in sizes. That ruins what goes to a stream that appends."""
    return SimpleNamespace(write=file.write, flush=file.flush)


def _write_npz(file: IO[bytes], tensors: Mapping[str, Array], comment: bytes) -> None:
    with zipfile.ZipFile(_hide_seek(file), "w") as archive:
        archive.comment = comment
        for name, tensor in tensors.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as entry:
                write_npy(entry, tensor)


def _write_safetensors(file: IO[bytes], tensors: Mapping[str, Array]) -> None:
    from safetensors.numpy import save

    for name, tensor in tensors.items():
        dtype = dtypes.from_numpy(tensor.dtype)
        require(dtype in _SAFETENSORS_DTYPES.values(), f"{name} is {dtype}, which safetensors lacks; use .npz")
    file.write(save({name: np.asarray(tensor, order="C") for name, tensor in tensors.items()}))  # It ignores strides.


def write_npy(file: IO[bytes], tensor: Array) -> None:
    """NumPy's format has no bfloat16 or float8, so such a tensor is stored as records with one field of that name."""
    array = np.asarray(tensor)
    if array.dtype.type.__module__ != "numpy":
        array = array.view(_make_record_dtype(array.dtype))
    np.lib.format.write_array(_hide_seek(file), array, allow_pickle=False)


def restore_dtype(array: Array, dtype: np.dtype[Any]) -> Array:
    """`np.save` writes bfloat16 and float8 as bare bytes, which the dtype that is expected gives meaning again."""
    is_bare = array.dtype.type is np.void and array.dtype.names is None
    return array.view(dtype) if is_bare and dtype.kind == "V" and dtype.itemsize == array.itemsize else array


def _make_record_dtype(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype([(dtypes.from_numpy(dtype), f"<u{dtype.itemsize}")])


def load_param_dict(param_bytes: bytes | bytearray | memoryview) -> dict[str, Tensor]:
    """The tensors in the contents of a `.params` file."""
    return {name: np.array(array).view(Tensor) for name, array in _parse_params(memoryview(param_bytes)).items()}


def save_param_dict(params: Mapping[str, Any]) -> bytearray:
    """The contents of a `.params` file that holds `params`."""
    data = bytearray(_PARAMS_MAGIC + _COUNT.pack(0) + _COUNT.pack(len(params)))
    for name in params:
        data += _COUNT.pack(len(name.encode())) + name.encode()
    data += _COUNT.pack(len(params))
    for value in params.values():
        array = np.asarray(value) if (array := import_array(value)) is None else array
        dtype = dtypes.from_numpy(array.dtype)
        data += encode_tensor_header(TensorType(array.shape, dtype))
        data += array.astype(dtypes.to_numpy(dtype), copy=False).tobytes()
    return data


def _map_file(file: IO[bytes]) -> memoryview:
    require(file.read(1), "the file is empty")
    return memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))


def _view_tensor(ty: TensorType, raw: memoryview) -> Array:
    # NumPy leaves BLAS out for data that is not aligned.
    return np.require(np.frombuffer(raw, dtypes.to_numpy(ty.dtype)).reshape(ty.concrete_shape), requirements="A")


def _read_params(file: IO[bytes], is_wanted: _Filter) -> dict[str, Array]:
    return {name: array for name, array in _parse_params(_map_file(file)).items() if is_wanted(name)}


def _parse_params(data: memoryview) -> dict[str, Array]:
    def take(size: int) -> memoryview:
        nonlocal data
        require(size <= len(data), "the list of names is cut short")
        taken, data = data[:size], data[size:]
        return taken

    def count() -> int:
        return int(_COUNT.unpack(take(_COUNT.size))[0])

    require(data[:8] == _PARAMS_MAGIC, "this does not start like TVM's .params format")
    take(16)
    names = [bytes(take(count())).decode(errors="replace") for _ in range(count())]
    require(count() == len(names), f"the number of tensors is not that of the names, {len(names)}")
    tensors = {}
    for name in names:
        with _prefix_errors(name):
            ty, raw, data = read_tensor(data)
        tensors[name] = _view_tensor(ty, raw)
    return tensors


def _read_safetensors(file: IO[bytes], is_wanted: _Filter) -> dict[str, Array]:
    # To read, the safetensors package copies each tensor and cannot give float8 to NumPy, and the format is this small.
    data = _map_file(file)
    start = 8 + int.from_bytes(data[:8], "little")
    require(start <= len(data), "the safetensors header is cut short, or this is another kind of file")
    tensors = {}
    try:
        for name, entry in json.loads(bytes(data[8:start])).items():
            if name == "__metadata__":
                continue
            first, last = entry["data_offsets"]
            if not 0 <= first <= last <= len(data) - start:
                raise RelayError(f"the file is cut short: {name} needs {start + last} bytes, and there are {len(data)}")
            if is_wanted(name):
                if entry["dtype"] not in _SAFETENSORS_DTYPES:
                    raise RelayError(f"{name} has the dtype {entry['dtype']}, which Relay lacks")
                ty = TensorType(entry["shape"], _SAFETENSORS_DTYPES[entry["dtype"]])
                if ty.nbytes != last - first:
                    raise RelayError(f"{name} is {ty}, which takes {ty.nbytes} bytes, but has {last - first}")
                tensors[name] = _view_tensor(ty, data[start + first : start + last])
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise RelayError(f"the safetensors header is not valid ({error!r})") from None
    return tensors


def _read_npz(file: IO[bytes], is_wanted: _Filter) -> dict[str, Array]:
    tensors = {}
    try:
        with zipfile.ZipFile(file) as archive:
            for entry in archive.infolist():
                if is_wanted(name := entry.filename.removesuffix(".npy")):
                    with archive.open(entry) as member, _prefix_errors(name):
                        tensors[name] = _read_npy(member, entry.file_size)
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise RelayError(f"the archive is cut short or damaged ({error})") from None
    return tensors


def _read_npy(file: IO[bytes], size: int) -> Array:
    npy = np.lib.format
    try:
        read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
        shape, _, dtype = read_header(file)
        needed = int(np.prod(shape, dtype=object)) * dtype.itemsize
        limits.check("tensor_bytes", needed, f"the size of a tensor of shape {shape}")
        if needed > size - file.tell() and not dtype.hasobject:
            raise RelayError(f"the data is cut short: it takes {needed} bytes, and {size - file.tell()} are there")
        file.seek(0)
        array = npy.read_array(file, allow_pickle=False)
    except (ValueError, TypeError, SyntaxError, TokenError) as error:
        raise RelayError(f"this is not a tensor in NumPy's format ({error})") from None
    if dtype.names is None:
        return array
    # The only records that are tensors are those of `write_npy`.
    meant = dtypes.to_numpy(dtype.names[0]) if dtype.names[:1] and dtype.names[0] in dtypes.RUNNABLE else None
    if meant is None or meant.type.__module__ == "numpy" or dtype != _make_record_dtype(meant):
        raise RelayError(f"it holds records, {dtype}, and not numbers")
    return array.view(meant)
