"""Writing TVM's JSON list of nodes that refer to one another by index, and the metadata section that is one."""

import json
import re
import struct
from base64 import b64encode
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from relay.ir import dtypes
from relay.ir.attrs import Attrs, MetaObject, MetaRef
from relay.ir.dims import AnyDim, DimExpr, SizeVar
from relay.ir.errors import RelayError
from relay.ir.nodes import Constant
from relay.ir.text.reflection import DTYPE_CODES, TENSOR_HEADER, TENSOR_MAGIC, is_inline
from relay.ir.types import TensorType

_encode = json.JSONEncoder(ensure_ascii=False).encode  # TVM reads no `\u` escape.
_CPU = 1
_PIECE = 3 << 18


def encode_tensor_header(ty: TensorType) -> bytes:
    """What precedes a tensor's data in a metadata section or a `.params` file."""
    is_bool = ty.dtype == "bool"
    code = DTYPE_CODES["uint" if is_bool else ty.dtype.rstrip("0123456789")]
    fixed = TENSOR_HEADER.pack(TENSOR_MAGIC, 0, _CPU, 0, ty.rank, code, 1 if is_bool else dtypes.bits(ty.dtype), 1)
    return fixed + struct.pack(f"<{ty.rank + 1}q", *ty.shape, ty.nbytes)


class NodeWriter:
    """Collects values as the nodes of one JSON document."""

    def __init__(self) -> None:
        self._nodes: list[dict[str, Any]] = [{"type_key": ""}]
        self._indices: dict[object, int] = {}
        self._tensors: list[Constant] = []

    def document(self, root: object) -> Iterator[str]:
        """The JSON in pieces, none of which holds much of a tensor."""
        index = self._node(root)
        nodes = ",\n    ".join(map(_encode, self._nodes))
        nodes = re.sub(r"[^\x00-~]", _escape_unprintable, nodes)
        yield f'{{\n  "root": {index},\n  "nodes": [\n    {nodes}\n  ],\n  "b64ndarrays": ['
        for number, tensor in enumerate(self._tensors):
            yield f'{"," if number else ""}\n    "'
            yield from _base64(encode_tensor_header(tensor.known_type), memoryview(tensor.raw))
            yield '"'
        yield '\n  ],\n  "attrs": {"tvm_version": "0.19.0"}\n}\n'

    def _node(self, value: object) -> int:
        if value is None or isinstance(value, MetaRef):
            return 0
        identity = self._identity(value)
        if identity not in self._indices:
            self._nodes.append(self._encode(value))
            self._indices[identity] = len(self._nodes) - 1
        return self._indices[identity]

    def _identity(self, value: object) -> object:
        """Values with equal identities are one node."""
        return value if isinstance(value, SizeVar | MetaObject) else object()

    def _object(self, type_key: str, inline: Mapping[str, object], **nodes: object) -> dict[str, Any]:
        fields = dict(inline) | {name: self._node(value) for name, value in nodes.items()}
        return {"type_key": type_key, "attrs": {name: _field(value) for name, value in sorted(fields.items())}}

    def _encode(self, value: object) -> dict[str, Any]:
        match value:
            case Constant():
                self._tensors.append(value)
                data = {"data": len(self._tensors) - 1}
                return self._object("relay.Constant", data, _checked_type_=None, span=None, virtual_device_=ANYWHERE)
            case tuple():
                return {"type_key": "Array", "data": [self._node(element) for element in value]}
            case Attrs():
                return {"type_key": "Map", "keys": list(value), "data": list(map(self._node, value.values()))}
            case str():
                return _text_node("runtime.String", value)
            case bool() | int():
                dtype = "bool" if isinstance(value, bool) else "int32" if abs(value) < 2**31 else "int64"
                return self._object("IntImm", {"dtype": dtype, "value": int(value)}, span=None)
            case float():
                return self._object("FloatImm", {"dtype": "float32", "value": value}, span=None)
            case AnyDim():
                return self._object("tir.Any", {"dtype": "int32"}, span=None)
            case SizeVar(name, dtype, type_key):
                annotation = MetaObject("PrimType", Attrs(dtype=dtype))
                return self._object(type_key, {"dtype": dtype}, name=name, span=None, type_annotation=annotation)
            case DimExpr("tir.Call", dtype, (function, *args)):
                callee = MetaObject("Op", Attrs(name=function))
                return self._object("tir.Call", {"dtype": dtype}, op=callee, args=tuple(args), span=None)
            case DimExpr(type_key, dtype, operands):
                names = ("value",) if len(operands) == 1 else ("a", "b")
                typed = (_number(each, dtype) if len(operands) == 2 else each for each in operands)
                return self._object(type_key, {"dtype": dtype}, span=None, **dict(zip(names, typed)))
            case MetaObject(
                "Op" | "TargetKind" | "runtime.BoxBool" | "runtime.BoxInt" | "SourceName" as type_key, fields
            ):
                return _text_node(type_key, fields.name)
            case MetaObject(type_key, fields):
                if type_key == "Target":
                    fields = Attrs(fields | {name: box_integers(fields[name]) for name in ("attrs", "features")})
                inline = {name: entry for name, entry in fields.items() if is_inline(type_key, name, entry)}
                return self._object(type_key, inline, **{name: fields[name] for name in fields if name not in inline})
        raise RelayError(f"{value!r} cannot be written as JSON")


class MetadataWriter(NodeWriter):
    """Numbers what text refers to as `meta[key][index]`."""

    def __init__(self, missing: Iterable[MetaRef] = ()) -> None:
        """References in `missing` keep their indices, and get null entries."""
        super().__init__()
        self._missing = set(missing)
        self._entries: dict[str, list[object]] = defaultdict(list)
        self._references: dict[object, str] = {}

    def __bool__(self) -> bool:
        return bool(self._references)

    def reference(self, key: str, value: object) -> str:
        if value not in self._references:
            entries = self._entries[key]
            while MetaRef(key, len(entries)) in self._missing:
                entries.append(None)
            self._references[value] = f"meta[{key}][{len(entries)}]"
            entries.append(value)
        return self._references[value]

    def section(self) -> Iterator[str]:
        for reference in sorted(self._missing, key=str):
            entries = self._entries[reference.key]
            entries += [None] * (reference.index + 1 - len(entries))
        yield "#[metadata]\n"
        yield from self.document(Attrs({key: tuple(entries) for key, entries in self._entries.items()}))


def _escape_unprintable(found: re.Match[str]) -> str:
    """TVM cannot read escapes of Unicode, so only what could command a terminal gets one."""
    return found[0] if found[0].isprintable() else json.dumps(found[0])[1:-1]


def _base64(header: bytes, data: memoryview) -> Iterator[str]:
    first = -len(header) % 3  # Pieces can be encoded apart if their lengths are multiples of 3.
    yield b64encode(header + data[:first]).decode()
    for start in range(first, len(data), _PIECE):
        yield b64encode(data[start : start + _PIECE]).decode()


def _number(operand: object, dtype: str) -> object:
    """An operand of arithmetic in `dtype`, which a number must have too."""
    if not isinstance(operand, int | float):
        return operand
    return MetaObject(
        "FloatImm" if isinstance(operand, float) else "IntImm", Attrs(dtype=dtype, value=operand, span=None)
    )


def _field(value: object) -> str:
    return str(int(value) if isinstance(value, bool) else value)


def box_integers(value: object) -> object:
    """`value` with boxed integers, which a few of TVM's objects hold where the rest hold expressions."""
    if isinstance(value, Attrs):
        return Attrs({name: box_integers(entry) for name, entry in value.items()})
    if isinstance(value, tuple):
        return tuple(map(box_integers, value))
    if isinstance(value, int):
        return MetaObject(
            "runtime.BoxBool" if isinstance(value, bool) else "runtime.BoxInt", Attrs(name=str(value).lower())
        )
    return value


def _text_node(type_key: str, text: str) -> dict[str, Any]:
    if text.isascii() and text.isprintable():
        return {"type_key": type_key, "repr_str": text}
    data = text.encode(errors="surrogatepass")
    return {"type_key": type_key, "repr_b64": b64encode(len(data).to_bytes(8, "little") + data).decode()}


ANYWHERE = MetaObject("VirtualDevice", Attrs(device_type_int=-1, virtual_device_id=-1, target=None, memory_scope=""))
