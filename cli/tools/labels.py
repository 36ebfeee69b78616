"""The text in a drawing of a program, and its quoting for DOT."""

import textwrap
from collections import Counter
from collections.abc import Iterable

from relay.ir.errors import format_count
from relay.ir.nodes import Call, Constant, Constructor, Expr, Function, GlobalVar, OmittedConstant, Var, with_sigil
from relay.ir.op import Op, declaration_of
from relay.ir.source import Span, TextSpan
from relay.ir.text.values import ValuePrinter
from relay.ir.types import TensorType, TupleType, Type

_EVIDENT = frozenset({"channels", "epsilon", "kernel_layout", "kernel_size", "newshape", "shape", "units"})
_NO_PADDING = [(0,) * count for count in range(7)]
_LONGEST_LINE, _LONGEST_TOOLTIP = 60, 1000


def format_frame_title(function: Function) -> list[str]:
    keys = ("Compiler", "global_symbol") if "Compiler" in function.attrs else ("Composite",)
    return [str(function.attrs[key]) for key in keys if key in function.attrs]


def quote_label(lines: list[str], longest: int = _LONGEST_LINE) -> str:
    """A quoted DOT string. Graphviz reads backslash escapes and HTML entities in one."""
    cut = (line if len(line) <= longest else line[: longest - 3] + "..." for line in lines)
    shown = ("".join(char if char.isprintable() else "?" for char in line) for line in cut)
    escaped = (line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in shown)
    return '"' + "\\n".join(escaped) + '"'


def format_caption(lines: list[str]) -> str:
    """A label, and a tooltip with the name that it cuts short: the long names of layers often differ near the end."""
    long = [line for line in lines if len(line) > _LONGEST_LINE]
    return f"label={quote_label(lines)}" + (f", tooltip={quote_label(long[:1], _LONGEST_TOOLTIP)}" if long else "")


def format_type(ty: Type | None) -> str:
    if isinstance(ty, TensorType):
        shape = "\N{MULTIPLICATION SIGN}".join(map(str, ty.shape))
        return shape if shape and ty.dtype == "float32" else f"{shape} {ty.dtype}".strip()
    if isinstance(ty, TupleType):
        return f"({', '.join(map(format_type, ty.fields))})"
    return "" if ty is None else str(ty)


def find_layer_path(span: Span | None) -> str:
    """TFLite joins the names of the operators that it has fused, each a path. The first is that of the result."""
    layer = (span and span.layer) or ""
    return layer.partition(";")[0] if "/" in layer else layer


def describe_node(node: Expr) -> list[str]:
    layer = node.span.layer if node.span and node.children else None
    return [format_node_title(node), *([f"layer {layer}"] if layer else []), *_attributes(node)]


def count_operators(nodes: Iterable[Expr]) -> list[str]:
    """A line with the number of calls, and the commonest operators of the heaviest kind."""
    calls = Counter(each for node in nodes if isinstance(node, Call) and (each := declaration_of(node)))
    heavy = Counter({each: count for each, count in calls.items() if each.macs}) or calls
    common = ", ".join(f"{count} {each.name}" for each, count in heavy.most_common(2))
    return [f"{format_count(calls.total(), 'call')}: {common}"] if calls else []


def value_name(node: Expr) -> str:
    """What the file calls a computed value, or the model its tensor."""
    name = node.span.binding_name if node.span and node.children else None
    return "" if name is None else f"%{name}" if isinstance(node.span, TextSpan) else name


def format_node_title(node: Expr) -> str:
    match node:
        case Call(op=Op() | GlobalVar() | Constructor() as callee):
            return format_node_title(callee)
        case Op():
            return node.name
        case Var() | GlobalVar() | Constructor():
            return with_sigil(node)
        case Constant():
            return ValuePrinter().scalar(node) or "constant"
        case OmittedConstant():
            return "constant"
        case Function():
            return "fn"
    return type(node).__name__.lower()


def _attributes(node: Expr) -> list[str]:
    """Lines with the attributes that are not at their default, and that the shapes do not already show."""
    if not isinstance(node, Call | Function):
        return []
    defaults = node.op.complete({}) if isinstance(node, Call) and isinstance(node.op, Op) else {}
    shown = (
        (name, value)
        for name, value in node.attrs.items()
        if value != defaults.get(name) and name not in _EVIDENT and not (name == "padding" and value in _NO_PADDING)
    )
    return textwrap.wrap(" ".join(field.replace(", ", ",") for field in ValuePrinter().fields(shown)), 40)
