"""Operators of other domains. Each is Relay's operator `domain.Name`: a user's if there is one, or an unknown one."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from onnx import NodeProto, TypeProto

from relay.frontend.onnx_import.reader import read_type
from relay.frontend.onnx_import.values import Item, ShapedExpr, as_expr
from relay.ir.build import call, pack_types
from relay.ir.composites.shapes import fields_of
from relay.ir.errors import require
from relay.ir.nodes import Call
from relay.ir.op import OPERATORS, UnknownOp
from relay.ir.types import TupleType


def operator_name(node: NodeProto) -> str:
    words = [
        re.sub(r"\W|^(?![a-zA-Z_])", "_", word, flags=re.ASCII) for word in f"{node.domain}.{node.op_type}".split(".")
    ]
    name = ".".join(words)
    return f"onnx.{name}" if OPERATORS.is_built_in(name) else name


def is_declared(node: NodeProto) -> bool:
    return operator_name(node) in OPERATORS


def convert_foreign(
    node: NodeProto, inputs: Sequence[Item], attributes: Mapping[str, Any], stated: Mapping[str, TypeProto]
) -> list[Item]:
    attrs = {key: each.array if isinstance(each, ShapedExpr) else each for key, each in attributes.items()}
    for key, each in attrs.items():
        require(not callable(each), f"its attribute {key} is a graph, which a Relay operator cannot hold")
    name, args, outputs = operator_name(node), list(map(as_expr, inputs)), list(filter(None, node.output))
    if is_declared(node):
        result = call(name, *args, **attrs)
    else:
        types = [ty for output in outputs if output in stated and (ty := read_type(stated[output]))]
        require(len(types) == len(outputs), "the model does not state the types of its results")
        whole = pack_types(types)
        result = Call(UnknownOp(name, whole), args, attrs).set_type(whole)
    parts = fields_of(result) if isinstance(result.checked_type, TupleType) else [result]
    require(len(parts) >= len(outputs), f"it has {len(outputs)} results, but {name} gives {result.checked_type}")
    fields = map(ShapedExpr, parts)
    return [next(fields) if output else None for output in node.output]
