"""Reading TVM's JSON: a list of nodes that refer to one another by index.

A metadata section holds constants, attributes and dimensions in this form, and `tvm.ir.save_json` whole modules.
"""

from __future__ import annotations

import binascii
import re
import reprlib
from collections.abc import Callable
from functools import partial
from types import NoneType
from typing import Any, get_args, get_origin

from relay.grammar import devices
from relay.grammar.json.node_kinds import AttrsNode, is_attribute_value, read_record, require_kind
from relay.grammar.json.tensor_bytes import read_tensor
from relay.grammar.upgrades import build_operator_call, is_operator
from relay.ir import dtypes, nodes, types
from relay.ir.attrs import Attrs, MetaObject, MetaRef, measure_nesting
from relay.ir.dims import ANY, DimExpr, SizeVar
from relay.ir.errors import SLIPS, RelayError, RelayInternalError, require
from relay.ir.limits import limits
from relay.ir.module import IRModule
from relay.ir.op import Op, UnknownOp, operators
from relay.ir.source import Label, SourceName
from relay.ir.text import reflection
from relay.ir.text.records import RECORDS
from relay.ir.traversal import Task, trampoline

_NUMBER = re.compile(r"-?(?:\d+(?:\.\d*)?(?:e[-+]?\d+)?|inf|nan)")
_ARITHMETIC = frozenset({"Add", "Sub", "Mul", "Div", "Mod", "FloorDiv", "FloorMod", "Min", "Max"})
_PREFIXES = re.compile(r"^(?:relay|tir|runtime|ir)\.")


def _variable(identity: str, annotation: types.Type | None, device: object) -> nodes.Var:
    return nodes.Var(identity, types.as_annotation(annotation), None, device)


def _function(params: Any, body: Any, ret_type: Any, type_params: Any, attrs: Any, device: object) -> nodes.Function:
    attrs = dict(attrs or {}) | ({"virtual_device": device} if device else {})
    return nodes.Function(params, body, types.as_annotation(ret_type), type_params, attrs)


# The classes whose fields are all nodes: how to build each, and from which fields.
_RECORDS: dict[str, tuple[Callable[..., Any], str]] = {
    **{_PREFIXES.sub("", key): (cls, fields) for cls, (key, fields, inline) in RECORDS.items() if not inline},
    "Any": (lambda: ANY, ""),
    "DictAttrs": (lambda table: table, "__dict__"),
    "Function": (_function, "params body ret_type type_params attrs virtual_device_"),
    "IRModule": (IRModule, "functions type_definitions"),
    "IncompleteType": (types.IncompleteType, ""),
    "Module": (IRModule, "functions type_definitions"),
}
_NAMED: dict[str, Callable[[str], Any]] = {
    "GlobalTypeVar": types.GlobalTypeVar,
    "GlobalVar": nodes.GlobalVar,
    "Id": str,
}


class NodeGraph:
    """Builds the nodes of a JSON document on demand, each once."""

    def __init__(self, document: Any, what: str, file: str) -> None:
        self._what, self._file = what, file
        if not (isinstance(document, dict) and isinstance(document.get("nodes"), list) and "root" in document):
            raise RelayError(f'{what} must be a JSON object with "root" and "nodes"')
        self._document, self._nodes = document, document["nodes"]
        self._built: dict[int, Any] = {0: None}
        self._sizes: dict[int, int] = {}
        self._tensors: dict[int, tuple[types.TensorType, memoryview]] = {}
        self._path: dict[int, int] = {}
        """The nodes being built, with the number of lists and tables seen so far within each."""

    def root(self) -> Any:
        return self._run(self._node(self._document["root"]))

    def entry(self, reference: MetaRef) -> Any:
        """What `meta[key][index]` stands for. A null entry marks one that was left out, and gives `reference` back."""
        return self._run(self._entry(reference))

    def attributes(self, attrs: AttrsNode, operator: str) -> dict[str, Any]:
        return dict(self._run(self._attributes(attrs, operator)))

    def _run(self, task: Task[Any]) -> Any:
        try:
            return trampoline(task)
        except RelayError as error:
            place = f" at node {next(reversed(self._path))}" if self._path else ""
            raise RelayError(f"{self._what} is inconsistent{place}: {error}") from error
        except SLIPS as error:
            raise RelayInternalError.of(error, "the reader of JSON") from error
        finally:
            self._path.clear()

    def _record(self, reference: int | str) -> dict[str, Any]:
        if not 0 <= (index := _integer(reference)) < len(self._nodes):
            raise RelayError(f"it refers to node {index}, but there are {len(self._nodes)}")
        record = self._nodes[index] = read_record(self._nodes[index])
        return record

    def _entry(self, reference: MetaRef) -> Task[Any]:
        root = self._record(self._document["root"])
        arrays = dict(zip(root.get("keys", ()), root.get("data", ())))
        entries = self._record(arrays[reference.key]).get("data", ()) if reference.key in arrays else ()
        if reference.index >= len(entries):
            raise RelayError(f"it has no entry for {reference}")
        return (yield self._node(entries[reference.index])) if entries[reference.index] else reference

    def _node(self, reference: int | str) -> Task[Any]:
        index = _integer(reference)
        if index not in self._built:
            if index in self._path:
                raise RelayError(f"node {index} contains itself")
            record = self._record(index)
            self._path[index] = 0
            value = self._built[index] = yield self._build(record)
            if isinstance(value, nodes.Expr) and not isinstance(value, Op):
                value.set_span(*(yield self._fields("", record["attrs"], "span")))
            if isinstance(value, tuple | Attrs | MetaObject | DimExpr):
                # Such values are walked by recursion, and in full, so both depth and sharing must be small.
                self._sizes[index] = self._path[index] + 1
                limits.check("type_size", self._sizes[index], "the size of a value")
                limits.check("type_depth", measure_nesting(value), "the nesting of values")
            del self._path[index]
        if self._path:
            self._path[next(reversed(self._path))] += self._sizes.get(index, 0)
        return self._built[index]

    def _all(self, references: Any) -> Task[tuple[Any, ...]]:
        values = []
        for reference in references:
            values.append((yield self._node(reference)))
        return tuple(values)

    def _fields(self, owner: str, fields: dict[str, str], *names: str) -> Task[list[Any]]:
        """The nodes that some fields of the class `owner` point at. One that is absent is null."""
        values = []
        for name in names:
            values.append((yield self._node(fields.get(name, 0))))
            require_kind(owner, name, values[-1])
        return values

    def _type_key(self, field: str) -> str | None:
        """That of the node whose index a field may be."""
        return self._record(field)["type_key"] if field.isdecimal() and _integer(field) < len(self._nodes) else None

    def _text(self, field: str) -> str:
        """A string field, which is a node in later versions and inline in earlier ones."""
        return _repr(self._record(field)) if self._type_key(field) == "runtime.String" else field

    def _build(self, record: dict[str, Any]) -> Task[Any]:
        type_key, fields = record["type_key"], record["attrs"]
        kind = _PREFIXES.sub("", type_key)
        read = partial(self._fields, type_key if type_key == "tir.Call" else kind, fields)
        if kind in _RECORDS:
            build, names = _RECORDS[kind]
            return build(*(yield read(*names.split())))
        if kind in _NAMED:
            return _NAMED[kind](self._text(fields["name_hint"]))
        if kind in _ARITHMETIC or kind == "Cast":
            operands = yield read("value") if kind == "Cast" else read("a", "b")
            return DimExpr(f"tir.{kind}", fields["dtype"], tuple(operands))
        if kind.endswith("Attrs"):
            return AttrsNode(type_key, fields)
        match type_key, kind:
            case _, "Array":
                return (yield self._all(record.get("data", ())))
            case _, "Map" | "StrMap":
                values = yield self._all(record.get("data", ()))
                return Attrs(zip(record["keys"], values)) if "keys" in record else Attrs(zip(values[::2], values[1::2]))
            case _, "String":
                return _repr(record)
            case _, "SourceName":
                return SourceName(_repr(record))
            case _, "Span":
                (name,) = yield read("source_name" if "source_name" in fields else "source")
                line, end_line, column, end_column = (_integer(fields.get(each, 0)) for each in reflection.SPAN_FIELDS)
                return Label(name, line, end_line, column, end_column, self._file)
            case _, "SequentialSpan":
                return next(reversed(*(yield read("spans"))), None)
            case _, "BoxInt" | "BoxFloat" | "BoxBool":
                return _repr(record) == "true" if kind == "BoxBool" else _number(_repr(record))
            case _, "IntImm" | "UIntImm":
                value = _integer(fields["value"])
                return bool(value) if fields["dtype"] in ("bool", "uint1") else value
            case _, "FloatImm":
                return _float(fields["value"])
            case _, "TypeVar":
                return types.TypeVar(self._text(fields["name_hint"]), _type_kind(fields.get("kind", 0)))
            case _, "Constant":
                return self._constant(_integer(fields["data"]))
            case (("tir.Var" | "tir.SizeVar" | "Variable" | "SizeVar"), _):
                name = self._text(fields["name"] if "name" in fields else fields["name_hint"])
                return SizeVar(name, fields["dtype"], "tir.SizeVar" if kind == "SizeVar" else "tir.Var")
            case "tir.Call", _:
                function, args = yield read("op", "args")
                return DimExpr(type_key, fields["dtype"], (function.name, *args))
            case _, "UnknownOp":
                return UnknownOp(_repr(record))
            case _, "Op":
                return operators().get(_repr(record)) or UnknownOp(_repr(record))
            case _, "Var":
                return _variable(*(yield read("vid", "type_annotation", "virtual_device_")))
            case _, "Call":
                return (yield self._call(fields))
            case _, "TupleGetItem":
                require(fields["index"].isdecimal(), "its index must be a natural number")
                (whole,) = yield read("tuple_value")
                return nodes.TupleGetItem(whole, _integer(fields["index"]))
            case _, "Match":
                data, clauses = yield read("data", "clauses")
                return nodes.Match(data, clauses, fields.get("complete", "1") == "1")
            case _, "Constructor":
                inputs, header = yield read("inputs", "belong_to")
                return nodes.Constructor(self._text(fields["name_hint"]), inputs, header)
            case _, "TensorType":
                (shape,) = yield read("shape")
                return types.TensorType(shape, dtypes.canonical(fields["dtype"]))
            case _, "IndexMap":
                return MetaObject(type_key, Attrs(zip(fields, (yield read(*fields)))))
            case _, "TargetKind":
                return MetaObject(type_key, Attrs(name=_repr(record)))
            case _, "VirtualDevice" | "SEScope" | "Target":
                numbers = {
                    name: _integer(fields[name]) for name in ("device_type_int", "virtual_device_id") if name in fields
                }
                others = [name for name in fields if name not in numbers]
                values = numbers | dict(zip(others, (yield read(*others))))
                return devices.make_target(values) if kind == "Target" else devices.make_virtual_device(values)
        raise RelayError(f"a node of type {type_key} has no meaning in Relay")

    def _constant(self, index: int) -> nodes.Constant:
        if index not in self._tensors:
            encoded = self._document.get("b64ndarrays", [])
            require(isinstance(encoded, list), "b64ndarrays must be a list")
            if not 0 <= index < len(encoded):
                raise RelayError(f"it refers to tensor {index}, but there are {len(encoded)}")
            self._tensors[index] = read_tensor(memoryview(_decode_base64(encoded[index])))[:2]
            encoded[index] = None  # At once, so that large weights are not held twice.
        return nodes.Constant.from_bytes(*self._tensors[index])

    def _call(self, fields: dict[str, str]) -> Task[nodes.Call]:
        if "stands_for" in fields:
            return (yield self._fields("Call", fields, "stands_for"))[0]
        op, args, attrs = yield self._fields("Call", fields, "op", "args", "attrs")
        if isinstance(attrs, AttrsNode):
            attrs = yield self._attributes(attrs, op.name if isinstance(op, Op) else "")
        elif attrs is not None and isinstance(op, Op) and op.declaration and "__dict__" in op.declaration.attributes:
            attrs = {"__dict__": attrs}
        if isinstance(op, UnknownOp) and (not is_operator(op.name) or self._record(fields["op"])["type_key"] != "Op"):
            op = UnknownOp(op.name, *(yield self._fields("Call", fields, "_checked_type_")))
        elif isinstance(op, Op):
            implied = {"dtype": self._index_dtype(fields)} if op.name in ("argmax", "argmin") else {}
            return build_operator_call(op.name, list(args), implied | dict(attrs or {}), None)
        return nodes.Call(op, args, attrs)

    def _index_dtype(self, call: dict[str, str]) -> str:
        """TVM's `argmax` gives the dtype of its input's first dimension. Without types, we trace that back."""
        stated = self._field(call, "_checked_type_")["attrs"]
        if "dtype" in stated:
            return "int64" if stated["dtype"] == "int64" else "int32"
        fields = call
        for _ in self._nodes:  # A damaged file may lead in a circle.
            if not (operands := self._field(fields, "args").get("data")):
                break
            fields = self._record(operands[0])["attrs"]
            holder = self._field(fields, "type_annotation" if "vid" in fields else "attrs")["attrs"]
            if sizes := self._field(holder, "shape").get("data") or self._field(holder, "newshape").get("data"):
                return "int64" if self._record(sizes[0])["attrs"].get("dtype") == "int64" else "int32"
            if "select_last_index" in holder:
                break
        return "int32"

    def _field(self, fields: dict[str, str], name: str) -> dict[str, Any]:
        return self._record(fields.get(name, 0))

    def _attributes(self, attrs: AttrsNode, operator: str) -> Task[dict[str, Any]]:
        declaration = operators()[operator].declaration if operator in operators() else None
        declared = declaration.attributes if declaration else {}
        values: dict[str, Any] = {} if declaration else {"attrs_type_key": attrs.type_key}
        for name, field in attrs.fields.items():
            if operator == "arange" and name != "dtype":
                continue
            is_node = _is_object(declared[name].annotation) if name in declared else self._type_key(field) == "Array"
            if is_node or (reflection.is_boxed(attrs.type_key, name) and field.isdecimal()):
                value = yield self._node(field)
                require(is_attribute_value(value), f"the attribute {name} points at a node that is no value")
                if value is not None or name not in declared or _takes_none(declared[name].annotation):
                    values[name] = value
            elif (name in declared and declared[name].annotation in (int, float, bool)) or self._text(field) is field:
                values[name] = _number(field) if _NUMBER.fullmatch(field) else field
            else:
                values[name] = self._text(field)
        return values


def _is_object(annotation: object) -> bool:
    """Whether TVM holds an attribute of this annotation as a node: a list or a device."""
    options = get_args(annotation)
    if annotation in (object, NoneType) or get_origin(annotation) is tuple:
        return True
    return any(get_origin(option) is tuple for option in options)


def _takes_none(annotation: object) -> bool:
    return annotation in (object, NoneType) or NoneType in get_args(annotation)


def _repr(record: dict[str, Any]) -> str:
    if "repr_b64" in record:
        data = _decode_base64(record["repr_b64"])
        has_length = data[:8] == max(len(data) - 8, 0).to_bytes(8, "little")  # Our first release wrote none.
        return _convert(lambda raw: raw.decode(errors="surrogatepass"), "UTF-8", data[8 * has_length :])
    return str(record.get("repr_str", record.get("global_key", "")))


def _convert(convert: Callable[[Any], Any], expected: str, field: Any) -> Any:
    try:
        return convert(field)
    except (OverflowError, TypeError, ValueError):
        raise RelayError(f"{reprlib.repr(field)} is not {expected}") from None


def _integer(field: Any) -> int:
    return field if type(field) is int else _convert(int, "an integer", field)


_float = partial(_convert, float, "a number")
_decode_base64 = partial(_convert, binascii.a2b_base64, "base64")
_type_kind = partial(_convert, lambda field: types.TypeKind(int(field)), "a kind of type")


def _number(text: str) -> float:
    return _integer(text) if text.lstrip("-").isdecimal() else _float(text)
