"""A module as a Graphviz graph."""

import textwrap
from collections import Counter
from collections.abc import Iterator

from relay.ir.module import IRModule
from relay.ir.nodes import (
    Call,
    Constant,
    Constructor,
    Expr,
    Function,
    GlobalVar,
    If,
    Let,
    Match,
    OmittedConstant,
    TupleGetItem,
    Var,
)
from relay.ir.op import Fusion, Op, op_name
from relay.ir.patterns import PatternConstructor
from relay.ir.text.values import ValuePrinter
from relay.ir.traversal import post_order
from relay.ir.types import TensorType, TupleType, Type
from relay.ir.weights import usual_data

_INPUT, _HEAVY, _REDUCING, _LIGHT, _STRUCTURE = "#d9ead3", "#cfe2f3", "#fce5cd", "#f3f3f3", "#e6dcf2"
_EVIDENT = frozenset({"channels", "epsilon", "kernel_layout", "kernel_size", "newshape", "shape", "units"})
_NO_PADDING = [(0,) * count for count in range(7)]
_LONGEST_LINE = 60
_FEW_PARAMETERS = 3
"""A function with no more than this is no model, and all its parameters are drawn."""


def to_dot(module: IRModule, *, fold_weights: bool = True) -> str:
    lines = [
        "digraph relay {",
        '  graph [fontname="Helvetica", ranksep=0.3, nodesep=0.3];',
        '  node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", color="#888888"];',
        '  edge [fontname="Helvetica", fontsize=9, fontcolor="#555555", color="#888888", arrowsize=0.7];',
    ]
    for number, (var, function) in enumerate(module.functions.items()):
        body = [f"  {line}" for line in _Drawing(function, f"f{number}", fold_weights).lines()]
        if len(module.functions) > 1:
            body = [f"  subgraph cluster_{number} {{", f"  label={_label(['@' + var.name_hint])};", *body, "  }"]
        lines += body
    return "\n".join([*lines, "}", ""])


def _label(lines: list[str]) -> str:
    """A quoted DOT string. Graphviz reads backslash escapes and HTML entities in one."""
    cut = (line if len(line) <= _LONGEST_LINE else line[: _LONGEST_LINE - 3] + "..." for line in lines)
    shown = ("".join(char if char.isprintable() else "?" for char in line) for line in cut)
    return (
        '"' + "\\n".join(line.replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;") for line in shown) + '"'
    )


def _type(ty: Type | None) -> str:
    if isinstance(ty, TensorType):
        shape = "\N{MULTIPLICATION SIGN}".join(map(str, ty.shape))
        return shape if shape and ty.dtype == "float32" else f"{shape} {ty.dtype}".strip()
    if isinstance(ty, TupleType):
        return f"({', '.join(map(_type, ty.fields))})"
    return "" if ty is None else str(ty)


class _Drawing:
    def __init__(self, function: Function, prefix: str, fold_weights: bool) -> None:
        self.function, self.order = function, post_order(function)[:-1]
        self.ids = {node: f"{prefix}_{number}" for number, node in enumerate(self.order)}
        self.result = f"{prefix}_result"
        self.stands_for: dict[Expr, Expr] = {}
        """Lets, their variables and projections are drawn as the node that makes the value."""
        self.folded: dict[Expr, str] = {}
        """Leaves and what is computed from weights alone, with the text that stands for each in its users."""
        named = {node.var: node.value for node in self.order if isinstance(node, Let)}
        params = function.params
        weights = set(params[len(usual_data(params)) :] if fold_weights and len(params) > _FEW_PARAMETERS else ())
        for node in self.order:
            same = node.body if isinstance(node, Let) else node.tuple_value if isinstance(node, TupleGetItem) else None
            if isinstance(node, Var) and node in named:
                same = named[node]
            if same is not None:
                self.stands_for[node] = self.source(same)
            elif node in weights or not (node.children or isinstance(node, Var)):
                self.folded[node] = _title(node)
            elif fold_weights and isinstance(node, Call) and op_name(node) and node is not function.body:
                sources = [self.source(arg) for arg in node.args]
                if all(source in self.folded for source in sources):
                    self.folded[node] = (
                        self.folded[sources[0]].removesuffix(" ...") + " ..." if sources else _title(node)
                    )

    def source(self, node: Expr) -> Expr:
        return self.stands_for.get(node, node)

    def lines(self) -> Iterator[str]:
        for node in self.order:
            if node not in self.stands_for and node not in self.folded:
                yield from self.box(self.ids[node], [_title(node), *_attributes(node)], _colour(node), _operands(node))
        yield from self.box(self.result, ["result"], _INPUT, [("", self.function.body)])

    def box(self, name: str, text: list[str], colour: str, operands: list[tuple[str, Expr]]) -> Iterator[str]:
        listed = Counter[str]()
        for role, operand in operands:
            source, ty = self.source(operand), _type(operand.known_type)
            role = role or (f".{operand.index}" if isinstance(operand, TupleGetItem) and operand.index else "")
            if source in self.folded:
                is_literal = isinstance(source, Constant) and not source.known_type.shape
                listed[f"{role} {self.folded[source]} {'' if is_literal or not ty else f'[{ty}]'}".strip()] += 1
            else:
                yield f"{self.ids[source]} -> {name} [label={_label([f' {role} {ty}'.rstrip()])}];"
        text += (line if count == 1 else f"{count} of {line}" for line, count in listed.items())
        yield f'{name} [label={_label(text)}, fillcolor="{colour}"];'


def _title(node: Expr) -> str:
    match node:
        case Call(op=Op() | GlobalVar() | Constructor() as callee):
            return _title(callee)
        case Op():
            return node.name
        case Var() | GlobalVar() | Constructor():
            return {Var: "%", GlobalVar: "@"}.get(type(node), "") + node.name_hint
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


def _operands(node: Expr) -> list[tuple[str, Expr]]:
    match node:
        case Call(op=Op() | GlobalVar() | Constructor()):
            return [("", arg) for arg in node.args]
        case Call():
            return [("callee", node.op), *(("", arg) for arg in node.args)]
        case If():
            return list(zip(("if", "then", "else"), node.children))
        case Function():
            return [("body", node.body)]
        case Match():
            names = (
                each.lhs.constructor.name_hint if isinstance(each.lhs, PatternConstructor) else "_"
                for each in node.clauses
            )
            return [("", node.data), *((f"{name} =>", each.rhs) for name, each in zip(names, node.clauses))]
    return [("", child) for child in node.children]


def _colour(node: Expr) -> str:
    if isinstance(node, Call) and isinstance(node.op, Op) and node.op.declaration:
        return {Fusion.ANCHOR: _HEAVY, Fusion.REDUCTION: _REDUCING}.get(node.op.declaration.fusion, _LIGHT)
    return _INPUT if isinstance(node, Var) else _STRUCTURE
