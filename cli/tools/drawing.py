"""A module as a Graphviz graph."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from relay.cli.tools.labels import (
    count_operators,
    describe_node,
    format_caption,
    format_frame_title,
    format_node_title,
    format_type,
    quote_label,
    value_name,
)
from relay.cli.tools.overview import Feeds, find_neighbourhood, group_by_name, group_inputs, group_to_fit
from relay.interp.regions import SHAPE_READERS
from relay.ir.analysis.weights import guess_data_params
from relay.ir.errors import RelayError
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
    Tuple,
    TupleGetItem,
    Var,
)
from relay.ir.op import Fusion, Op, op_name
from relay.ir.passes.partitioning.regions import HOST, AnnotatedRegionSet
from relay.ir.patterns import PatternConstructor
from relay.ir.state import find_state
from relay.ir.traversal import post_order, reachable
from relay.ir.variables import let_values

_INPUT, _HEAVY, _REDUCING, _LIGHT, _STRUCTURE = _COLOURS = "#d9ead3", "#cfe2f3", "#fce5cd", "#f3f3f3", "#e6dcf2"
_REGION, _CENTRE = "#fff8dc", "#ffe599"
_SIZES = "from shapes"
_FEW_PARAMETERS = 3
"""A function with no more than this is no model, and all its parameters are drawn."""
_MOST_NODES, _MOST_NEAR = 40, 100
"""More are drawn as an overview: in a whole function, and in a neighbourhood."""
_NEAR = 3
"""The edges from a small centre to the rim of its neighbourhood."""


class View(NamedTuple):
    """What a drawing shows."""

    weights: bool = False
    shapes: bool = False
    """Whether what is computed from shapes alone has boxes."""
    depth: int | None = None
    centre: Sequence[Expr] = ()
    """If there are any, only the nodes near these are drawn. The last is drawn even if it is folded otherwise."""
    is_whole: bool = False
    """If not, and with no `depth`, a function of many nodes is drawn as an overview."""
    has_only_inputs: bool = False
    """Whether it is known that no parameter is a weight."""


def to_dot(module: IRModule, view: View) -> tuple[str, bool]:
    """The graph, and whether it is an overview."""
    lines = [
        "digraph relay {",
        '  graph [fontname="Helvetica", ranksep=0.3, nodesep=0.3];',
        '  node [fontname="Helvetica", fontsize=11, shape=box, style="rounded,filled", color="#888888"];',
        '  edge [fontname="Helvetica", fontsize=9, fontcolor="#555555", color="#888888", arrowsize=0.7];',
    ]
    boxed = _boxed_calls(module)
    opened = set(boxed.values())
    drawn = {var: function for var, function in module.functions.items() if function not in opened}
    drawings = {var: _Drawing(each, f"f{n}", boxed, view) for n, (var, each) in enumerate(drawn.items())}
    for number, (var, drawing) in enumerate(drawings.items()):
        body = [f"  {line}" for line in drawing.lines()]
        if body and len(drawn) > 1:
            body = [f"  subgraph cluster_{number} {{", f"  label={quote_label(['@' + var.name_hint])};", *body, "  }"]
        lines += body
    return "\n".join([*lines, "}", ""]), any(drawing.is_overview for drawing in drawings.values())


def _boxed_calls(module: IRModule) -> dict[Call, Function]:
    """The calls that are drawn as a frame around the callee's body: the only call of a region or a composite."""

    def resolve_global(node: Expr) -> Expr:
        return module[node] if isinstance(node, GlobalVar) and node in module else node

    uses = Counter(resolve_global(child) for node in post_order(*module.functions.values()) for child in node.children)
    boxed = {}
    for caller in module.functions.values():
        for call in (node for node in post_order(caller) if isinstance(node, Call)):
            callee = resolve_global(call.op)
            if not isinstance(callee, Function) or len(callee.params) != len(call.args) or uses[callee] != 1:
                continue
            # Globals that only call each other would otherwise be drawn nowhere.
            if format_frame_title(callee) and (callee is call.op or not format_frame_title(caller)):
                boxed[call] = callee
    return boxed


class _Frame(NamedTuple):
    title: list[str]
    is_region: bool
    nodes: list[Expr]
    owner: Expr
    """The node whose place it takes within a frame around it."""


class _Edge(NamedTuple):
    tail: str
    head: str
    name: str
    type: str
    value: Expr


class _Drawing:
    def __init__(self, function: Function, prefix: str, boxed: dict[Call, Function], view: View) -> None:
        self.function, self.prefix, self.boxed, self.view, self.is_overview = function, prefix, boxed, view, False
        self.order = reachable(function.children, self.parts)
        self.ids = {node: f"{prefix}_{number}" for number, node in enumerate(self.order)}
        self.stands_for: dict[Expr, Expr] = {}
        """Lets, their variables, projections and the edges of frames are drawn as the node that makes the value."""
        self.folded: dict[Expr, str] = {}
        """Leaves and what is computed from weights or shapes alone, with the text that stands for each in its users."""
        self.names: dict[Expr, str] = {}
        """A value keeps its name as it enters or leaves a frame."""
        self.frames: list[_Frame] = []
        """Each comes before the one that it lies within."""
        named = let_values(self.order)
        for call in (node for node in self.order if isinstance(node, Call) and node in boxed):
            callee = boxed[call]
            named[call] = callee.body
            named.update(zip(callee.params, call.args))
            own = reachable([callee.body], lambda node: node.args if node in boxed else node.children)
            self.frames.append(_Frame(format_frame_title(callee), "Compiler" in callee.attrs, own, call))
        with suppress(RelayError):  # Marks that make no regions are drawn like any other call.
            for region in AnnotatedRegionSet(function):
                named |= {mark: mark.args[0] for mark in (*region.args, *region.rets)}
                if region.target != HOST:
                    self.frames.append(_Frame([region.target], True, region.nodes, region.args[0]))
        self.results = {boxed[node].body for node in self.order if isinstance(node, Call) and node in boxed}
        params, folds = function.params, not (view.weights or view.has_only_inputs)
        weights = set(params[len(guess_data_params(params)) :] if folds and len(params) > _FEW_PARAMETERS else ())
        weights -= find_state(function).keys() if function.known_type else set()
        for node in self.order:
            same = named.get(node, node.body if isinstance(node, Let) else None)
            if isinstance(node, TupleGetItem):
                same = self.field(node) or node.tuple_value
            self.names[node] = value_name(node) or ("" if same is None else self.names.get(same, ""))
            if same is not None:
                self.stands_for[node] = self.source(same)
            elif node in weights or not (node.children or isinstance(node, Var)):
                self.folded[node] = format_node_title(node)
            elif node is not function.body and node not in view.centre[-1:] and (text := self.find_folded_text(node)):
                self.folded[node] = text

    def find_folded_text(self, node: Expr) -> str | None:
        if op_name(node) in SHAPE_READERS and not self.view.shapes:
            return _SIZES
        texts = [self.folded.get(self.source(each)) for _, each in _operands(node)]
        if not (op_name(node) or isinstance(node, Tuple)) or None in texts:
            return None
        if _SIZES in texts:
            return _SIZES
        if self.view.weights or node in self.results:
            return None
        return f"{str(texts[0]).removesuffix(' ...')} ..." if texts else format_node_title(node)

    def parts(self, node: Expr) -> Sequence[Expr]:
        return (*node.args, self.boxed[node].body) if isinstance(node, Call) and node in self.boxed else node.children

    def source(self, node: Expr) -> Expr:
        return self.stands_for.get(node, node)

    def field(self, node: TupleGetItem) -> Expr | None:
        """What makes the field, if that is one of the results of a frame."""
        whole = self.source(node.tuple_value)
        is_known = whole in self.results and isinstance(whole, Tuple) and 0 <= node.index < len(whole)
        return whole.children[node.index] if is_known else None

    def lines(self) -> list[str]:
        shown = [node for node in self.order if node not in self.stands_for and node not in self.folded]
        used = {self.source(each) for node in (*shown, self.function) for _, each in _operands(node)}
        sources = {node: [self.source(each) for _, each in _operands(node)] for node in shown}
        feeds: Feeds = {node: sources[node] for node in shown if node in used or node not in self.results}
        if centre := set(map(self.source, self.view.centre)):
            feeds = find_neighbourhood(feeds, centre & feeds.keys(), 1 if len(centre) > _NEAR else _NEAR)
        most, depth = _MOST_NEAR if centre else _MOST_NODES, self.view.depth
        self.is_overview, groups = len(feeds) > most and not (depth or self.view.is_whole), []
        if depth or self.is_overview:
            params = set(self.function.params)  # A loop's variables lie within its box.
            feeds = {node: each for node, each in feeds.items() if node in params or not isinstance(node, Var)}
            groups = group_by_name(feeds, depth) if depth else group_to_fit(feeds)
            groups += group_inputs(feeds, groups)
        compilers = {node: frame.title[0] for frame in self.frames if frame.is_region for node in frame.nodes}
        self.ids = {node: self.ids[node] for node in feeds}
        self.ids |= {node: self.ids[group.nodes[0]] for group in groups for node in group.nodes}
        edges: list[_Edge] = []
        boxes = {
            node: [self.box(self.ids[node], describe_node(node), _colour(node, centre), _operands(node), edges)]
            for node in feeds
        }
        for title, nodes in groups:
            for node in nodes:
                del boxes[node]
            colour = min((_colour(node, ()) for node in nodes), key=_COLOURS.index)
            shares = Counter(compilers[node] for node in nodes if node in compilers and op_name(node))
            text = [*title, *count_operators(nodes), *(f"{count} on {name}" for name, count in shares.items())]
            boxes[Var("group")] = [_format_box(self.ids[nodes[0]], text, colour)]
        for number, (title, is_region, nodes, owner) in enumerate(self.frames):
            within = [node for node in nodes if node in boxes and node.children]
            if within:
                style = f'style="rounded,filled", fillcolor="{_REGION}"' if is_region else 'style="rounded,dashed"'
                look = f'graph [label={quote_label(title)}, labeljust=l, fontsize=10, color="#888888", {style}];'
                content = [f"  {line}" for node in within for line in boxes.pop(node)]
                boxes[owner] = [f"subgraph cluster_{self.prefix}_{number} {{", f"  {look}", *content, "}"]
        if self.source(self.function.body) in feeds or not centre:
            result = self.box(f"{self.prefix}_result", ["result"], _INPUT, [("", self.function.body)], edges)
            boxes[self.function] = [result]
        return [*(line for lines in boxes.values() for line in lines), *_format_edges(edges, merges=bool(groups))]

    def box(self, name: str, text: list[str], colour: str, operands: list[tuple[str, Expr]], edges: list[_Edge]) -> str:
        """Edges are kept apart, since one within a frame would draw both its ends into it."""
        listed = Counter[str]()
        for role, operand in operands:
            source, ty = self.source(operand), format_type(operand.known_type)
            if not role and isinstance(operand, TupleGetItem) and operand.index and not self.field(operand):
                role = f".{operand.index}"
            if source in self.folded:
                is_literal = isinstance(source, Constant) and not source.known_type.shape
                listed[f"{role} {self.folded[source]} {'' if is_literal or not ty else f'[{ty}]'}".strip()] += 1
            elif source in self.ids:
                edges.append(_Edge(self.ids[source], name, self.names.get(operand, ""), f"{role} {ty}".strip(), source))
        text += (line if count == 1 else f"{count} of {line}" for line, count in listed.items())
        return _format_box(name, text, colour)


def _format_box(name: str, text: list[str], colour: str) -> str:
    return f'{name} [{format_caption(text)}, fillcolor="{colour}"];'


def _format_edges(edges: Sequence[_Edge], *, merges: bool) -> Iterator[str]:
    """Between groups, one edge stands for all the values."""
    alike = defaultdict[object, dict[Expr, _Edge]](dict)
    for number, edge in enumerate(edges):
        alike[edge[:2] if merges else number][edge.value] = edge
    for (tail, head, name, ty, _), *others in map(dict.values, alike.values()):
        lines = [f"{ty} and {len(others)} more" if others else ty] if merges else [name, ty]
        if tail != head:
            yield f"{tail} -> {head} [{format_caption([f'  {each}' for each in lines if each])}];"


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


def _colour(node: Expr, centre: Collection[Expr]) -> str:
    if node in centre:
        return _CENTRE
    if isinstance(node, Call) and isinstance(node.op, Op) and node.op.declaration:
        return {Fusion.ANCHOR: _HEAVY, Fusion.REDUCTION: _REDUCING}.get(node.op.declaration.fusion, _LIGHT)
    return _INPUT if isinstance(node, Var) else _STRUCTURE
