"""Whole programs as the JSON that `tvm.ir.load_json` reads."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from relay.ir import nodes, types
from relay.ir.attrs import NO_ATTRS, Attrs, MetaObject, MetaRef
from relay.ir.errors import RelayError
from relay.ir.module import IRModule, TypeData
from relay.ir.nodes import Call, Constant, Constructor, Expr, Function, GlobalVar, Var
from relay.ir.op import Op, UnknownOp
from relay.ir.source import Span
from relay.ir.support.memory import pause_collector
from relay.ir.text import reflection
from relay.ir.text.attrs_classes import ATTRS_CLASSES
from relay.ir.text.metadata import ANYWHERE, NodeWriter, box_integers
from relay.ir.text.records import RECORDS
from relay.ir.traversal import post_order
from relay.ir.types import Type

Savable = IRModule | Expr | Type | Span


def save_json(node: Savable) -> str:
    """A module, expression or type as JSON, with every digit of its numbers and its layers' names.

    `tvm.ir.load_json` of TVM 0.19 reads it, and so does `relay.parse`.
    """
    return "".join(stream_json(node))


def stream_json(node: Savable) -> Iterator[str]:
    """What `save_json` joins. Written out one by one, they take little memory however large the weights are."""
    if not isinstance(node, Savable):
        raise RelayError(f"only a module, an expression or a type can be saved, not a {type(node).__name__}")
    return _ProgramWriter(node).document(node)


class _ProgramWriter(NodeWriter):
    @pause_collector()
    def __init__(self, root: Savable) -> None:
        super().__init__()
        self._kept: list[object] = []
        """What is known by its `id`, which must then stay its own."""
        definitions = root.type_definitions.values() if isinstance(root, IRModule) else ()
        self._node(tuple(definitions))  # First, so that each constructor is written as its type defines it.
        roots = root.functions.values() if isinstance(root, IRModule) else [root] if isinstance(root, Expr) else ()
        for node in post_order(*roots):  # From the leaves up, so that nothing recurses along a chain.
            try:
                self._node(node)
            except RelayError as error:
                raise error.at(node.span) from None

    def _node(self, value: object) -> int:
        if isinstance(value, MetaRef):
            raise RelayError(f"JSON cannot hold {value}, whose metadata section is left out")
        return super()._node(value)

    def _identity(self, value: object) -> object:
        if isinstance(value, GlobalVar):
            return GlobalVar, value.name_hint
        if isinstance(value, Constructor):
            return value.belong_to, value.name_hint
        if isinstance(value, Expr | Type | TypeData):
            self._kept.append(value)
            return id(value)
        return (type(value), value) if isinstance(value, int | str) else super()._identity(value)

    def _expression(self, type_key: str, node: Expr, inline: Attrs = NO_ATTRS, /, **fields: object) -> dict[str, Any]:
        common = {"_checked_type_": None, "span": node.span and node.span.label, "virtual_device_": ANYWHERE}
        return self._object(type_key, inline, **common | fields)

    def _encode(self, value: Any) -> dict[str, Any]:
        if type(value) in RECORDS:
            type_key, *names = RECORDS[type(value)]
            fields, inline = ({name: getattr(value, name) for name in each.split()} for each in names)
            if isinstance(value, Expr):
                return self._expression(type_key, value, Attrs(inline), **fields)
            absent = {"type_constraints": ()} if isinstance(value, types.FuncType) else {}
            return self._object(type_key, inline, span=None, **fields, **absent)
        match value:
            case Call():
                return self._call(value)
            case Constant():
                self._tensors.append(value)
                return self._expression("relay.Constant", value, Attrs(data=len(self._tensors) - 1))
            case nodes.OmittedConstant():
                self._node(value.reference)
            case Var():
                fields = {"type_annotation": value.type_annotation, "virtual_device_": value.virtual_device or ANYWHERE}
                return self._expression("relay.Var", value, vid=_Id(value.name_hint), **fields)
            case _Id():
                return self._object("relay.Id", {}, name_hint=value.name_hint)
            case GlobalVar():
                return self._expression("GlobalVar", value, name_hint=value.name_hint, span=None, struct_info_=None)
            case Constructor():
                fields = {"name_hint": value.name_hint, "inputs": value.inputs, "belong_to": value.belong_to}
                return self._expression("relay.Constructor", value, Attrs(tag=len(self._indices)), **fields)
            case Function():
                attrs = dict(value.attrs)
                fields = {name: getattr(value, name) for name in ("params", "body", "ret_type", "type_params")}
                fields["virtual_device_"] = attrs.pop("virtual_device", None) or ANYWHERE
                return self._expression("relay.Function", value, attrs=_dictionary(attrs), **fields)
            case Op():
                self._node(getattr(value, "missing_attrs", None))
                is_namesake = isinstance(value, UnknownOp) and reflection.is_tvms(value.name)
                return {"type_key": "UnknownOp" if is_namesake else "Op", "repr_str": value.name}
            case Span():
                label = value.label or value
                name = label.source_name and MetaObject("SourceName", Attrs(name=label.source_name.name))
                inline = {field: getattr(label, field) for field in reflection.SPAN_FIELDS}
                return self._object("Span", inline, source_name=name)
            case IRModule():
                return self._module(value)
            case dict() if not isinstance(value, Attrs):
                return {"type_key": "Map", "data": [self._node(each) for pair in value.items() for each in pair]}
        return super()._encode(value)

    def _module(self, module: IRModule) -> dict[str, Any]:
        return self._object(
            "IRModule",
            {},
            functions=module.functions,
            type_definitions=module.type_definitions,
            global_var_map_=Attrs({var.name_hint: var for var in module.functions}),
            global_type_var_map_=Attrs({header.name_hint: header for header in module.type_definitions}),
            attrs=_dictionary({}),
            global_infos=NO_ATTRS,
            source_map=MetaObject("SourceMap", Attrs(source_map=NO_ATTRS)),
        )

    def _call(self, call: Call) -> dict[str, Any]:
        op = call.op
        type_args = () if isinstance(op, Op) else call.type_args
        if isinstance(op, Constructor) and call.known_type:
            type_args = call.known_type.parts
        if any(ty.has_holes for ty in type_args):
            type_args = ()
        stated = op.result_type if isinstance(op, UnknownOp) else None
        fields = {"op": op, "args": call.args, "attrs": _attributes(call), "type_args": type_args}
        record = self._expression("relay.Call", call, _checked_type_=stated, **fields)
        if not (type(op) is Op and op.name in ("argmax", "argmin") and call.attrs.dtype != "int32"):
            return record
        # TVM's operator has no `dtype`, so it gets a cast. It ignores the field that gives us the call back.
        self._nodes.append(record)
        index = len(self._nodes) - 1
        self._nodes.append({"type_key": "Array", "data": [index]})
        cast = MetaObject(ATTRS_CLASSES["cast"], Attrs(dtype=call.attrs.dtype))
        inline = Attrs(args=index + 1, stands_for=index)
        return self._expression("relay.Call", call, inline, op=Op.get("cast"), attrs=cast, type_args=())


@dataclass(eq=False)
class _Id:
    """A variable's identity, which is an object apart in TVM."""

    name_hint: str


def _dictionary(attrs: dict[str, Any]) -> MetaObject:
    return MetaObject("DictAttrs", Attrs(__dict__=Attrs(attrs)))


def _attributes(call: Call) -> MetaObject | None:
    op, attrs = call.op, dict(call.attrs)
    if not (isinstance(op, Op) and op.declaration):
        return _dictionary(attrs) if attrs else None
    op.declaration.check_attributes(call.attrs)
    if "__dict__" in attrs:
        return None if attrs["__dict__"] is None else MetaObject("DictAttrs", call.attrs)
    if op.name not in ATTRS_CLASSES:
        return None if call.attrs == op.complete({}) and reflection.is_tvms(op.name) else _dictionary(attrs)
    attrs |= {name: ANYWHERE for name, value in attrs.items() if name.endswith("virtual_device") and value is None}
    if op.name == "arange":
        attrs |= dict(zip(("start", "stop", "step"), call.args))
    elif op.name == "split":
        attrs["indices_or_sections"] = box_integers(attrs["indices_or_sections"])
    return MetaObject(ATTRS_CLASSES[op.name], Attrs(attrs))
