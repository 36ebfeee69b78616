"""Which parts of the language a program uses."""

from collections import Counter
from enum import IntEnum

from relay.ir.module import IRModule
from relay.ir.nodes import Expr, Function, Let, Var
from relay.ir.traversal import reachable

_SYNONYMS = {"OmittedConstant": "Constant", "UnknownOp": "Op"}


class Feature(IntEnum):
    """One for each class of node, and two for how nodes are put together."""

    fVar = 0
    fGlobalVar = 1
    fConstant = 2
    fTuple = 3
    fTupleGetItem = 4
    fFunction = 5
    fOp = 6
    fCall = 7
    fLet = 8
    fIf = 9
    fRefCreate = 10
    fRefRead = 11
    fRefWrite = 12
    fConstructor = 13
    fMatch = 14
    fGraph = 15
    """A node that has parts is used twice."""
    fLetRec = 16
    """A `let` binds a function that refers to itself."""


def detect_feature(a: Expr | IRModule, b: Expr | IRModule | None = None) -> set[Feature]:
    """The features of an expression, of a module, or of both. A `Primitive` function is not looked into."""
    roots = [root for each in (a, b) if each is not None for root in _roots(each)]
    return {feature for root in roots for feature in _features(root)}


def _roots(program: Expr | IRModule) -> list[Expr]:
    return list(program.functions.values()) if isinstance(program, IRModule) else [program]


def _parts(node: Expr) -> tuple[Expr, ...]:
    return () if isinstance(node, Function) and node.attrs.get("Primitive") else node.children


def _features(root: Expr) -> set[Feature]:
    order = reachable([root], _parts)
    found = {Feature[f"f{_SYNONYMS.get(name, name)}"] for name in {type(node).__name__ for node in order}}
    uses = Counter(part for node in order for part in _parts(node) if part.children)
    if any(count > 1 for count in uses.values()):
        found.add(Feature.fGraph)
    # A let's value is met before its variable, unless the value holds the variable.
    position: dict[Expr, int] = {node: index for index, node in enumerate(order) if isinstance(node, Var | Function)}
    if any(isinstance(node, Let) and position[node.var] < position.get(node.value, -1) for node in order):
        found.add(Feature.fLetRec)
    return found
