"""Which nodes have effects, and in what order they happen."""

from collections import defaultdict
from collections.abc import Callable, Iterator

from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constructor, Expr, Function, GlobalVar, RefCreate, RefRead, RefWrite
from relay.ir.op import Op
from relay.ir.scopes import Scopes
from relay.ir.traversal import reachable


class Effects:
    """`node in effects` says whether running the node has an effect, once its operands have their values.

    These have one: making, reading and writing a reference; calling an operator that `has_effect` or is not known;
    calling a function that has one or cannot be identified; and an `if` or `match` with one in an arm. Failing and
    running for ever are not effects. Nor is anything that `ignores` accepts.
    """

    def __init__(self, module: IRModule, ignores: Callable[[Expr], bool] = lambda node: False) -> None:
        self.module, self.ignores = module, ignores
        self.scopes: dict[Function, Scopes] = {}
        self._found: set[Expr] = set()
        """The nodes that have effects, and the functions whose calls do."""
        self.include(*module.functions.values())

    def __contains__(self, node: Expr) -> bool:
        return node in self._found and not isinstance(node, Function)

    def include(self, *functions: Function) -> None:
        """Analyses more functions, which may call those of the module."""
        sources: list[Expr] = []
        spreads_to: dict[Expr, list[Expr]] = defaultdict(list)
        for function in functions:
            scopes = self.scopes[function] = Scopes(function)
            for node in scopes.order:
                if node.children and not isinstance(node, Function):
                    spreads_to[node].append(scopes.home[node].block.owner)
                if isinstance(node, Call) and (callee := self._find_function(scopes.resolve(node.op))):
                    spreads_to[callee].append(node)
                elif _is_source(node) and not self.ignores(node):
                    sources.append(node)
        sources += (node for node in spreads_to if node in self._found)
        self._found.update(reachable(sources, lambda node: spreads_to.get(node, ())))

    def _find_function(self, node: Expr) -> Function | None:
        if isinstance(node, GlobalVar) and node in self.module:
            return self.module[node]
        return node if isinstance(node, Function) else None

    def survive(self, before: Function, after: Function, counterparts: dict[Expr, Expr]) -> bool:
        """Whether each block that is left in `after` runs the counterparts of the effects that it had, in order."""
        old = self.scopes[before]
        moved = {counterparts[node] for node in old.order if node in self}
        if not moved:
            return True
        actual = dict(_sequences(Scopes(after), moved.__contains__))
        expected = {
            counterparts[owner]: [[counterparts[node] for node in block] for block in blocks]
            for owner, blocks in _sequences(old, self.__contains__)
        }
        return all(blocks == expected.get(owner, [[]] * len(blocks)) for owner, blocks in actual.items())


def _is_source(node: Expr) -> bool:
    if isinstance(node, Call) and isinstance(node.op, Op):
        return node.op.declaration is None or node.op.declaration.has_effect
    if isinstance(node, Call):
        return not isinstance(node.op, Constructor)
    return isinstance(node, RefCreate | RefRead | RefWrite)


def _sequences(scopes: Scopes, counts: Callable[[Expr], bool]) -> Iterator[tuple[Expr, list[list[Expr]]]]:
    """Each function, `if` and `match`, with the nodes that count in each of its blocks."""
    for owner, blocks in scopes.inner.items():
        yield owner, [list(filter(counts, block.nodes)) for block in blocks]
