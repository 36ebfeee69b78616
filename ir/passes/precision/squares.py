"""Finds the arithmetic of norms, variances and distances, for which a narrow float has too little range.

300 fits float16 and its square does not, while the root of a mean of such squares does again.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence

from relay.ir.analysis.calls import match_call
from relay.ir.declaration import Fusion, Precision
from relay.ir.nodes import Constant, Expr, Function, Let, Tuple, TupleGetItem, Var
from relay.ir.op import declaration_of, op_name
from relay.ir.traversal import reachable

SATURATING = ("sigmoid", "tanh", "fast_tanh")
"""These give the same result if their operand overflows."""
_ROOTS = ("sqrt", "rsqrt", "log", "log2", "log10", "power")
_SUMS = ("sum", "mean")
_SQUARING = ("power", "variance", "nn.l2_normalize", "nn.layer_norm", "nn.instance_norm", "nn.group_norm", "nn.lrn")
"""The operators that have a square within them."""


def is_product(node: Expr) -> bool:
    declaration = declaration_of(node)
    return bool(declaration and declaration.precision is Precision.ALWAYS)


def _is_cheap(node: Expr) -> bool:
    """Whether it would follow its operands into a narrow float, and hand an overflow of theirs on."""
    if declaration := declaration_of(node):
        return declaration.precision is Precision.FOLLOW and op_name(node) not in (*SATURATING, *_ROOTS)
    return isinstance(node, Var | Let | Tuple | TupleGetItem)


class Squares:
    def __init__(
        self, order: Sequence[Expr], origins: Mapping[Expr, Expr], sources: Callable[[Expr], Sequence[Expr]]
    ) -> None:
        """`origins` sees through `let`s and calls in place. `sources` gives the floats that a node is computed from."""
        self.order, self.origins, self.sources = order, origins, sources

    def find_wide(self, results: Iterable[Expr]) -> set[Expr]:
        """What feeds a reduction, a root or a logarithm through a square, back to the last product.

        Other code may do anything with `results`, and so may whatever is no operator.
        """
        ends = [*results, *(end for node in self.order for end in self.find_ends(node))]
        feeding = reachable(ends, lambda node: self.sources(node) if self.hands_on(node) else ())
        squares = [node for node in feeding if self.is_square(node)]
        squares += (node for node in self.order if op_name(node) in _SQUARING)
        starts = [source for square in squares for source in self.sources(square)]
        before = reachable(starts, lambda node: self.sources(node) if self.hands_on(node) else ())
        products = {node for node in self.order if is_product(node) and any(map(self.is_power, self.sources(node)))}
        return {*squares, *(node for node in before if not is_product(node)), *products, *self.find_under_roots()}

    def hands_on(self, node: Expr) -> bool:
        return node in self.origins or _is_cheap(node)

    def find_ends(self, node: Expr) -> Sequence[Expr]:
        """The operands for which a node needs the whole range."""
        declaration, name = declaration_of(node), op_name(node) or ""
        if name in SATURATING or isinstance(node, Function):
            return ()
        if is_product(node):
            return list(filter(self.is_power, self.sources(node)))
        if name == "divide":
            return node.operands[1:]
        reduces = declaration and (declaration.fusion is Fusion.REDUCTION or "pool" in name)
        return self.sources(node) if reduces or not self.hands_on(node) else ()

    def is_square(self, node: Expr) -> bool:
        """Whether both factors may grow with one tensor, as in `(x - m) * (x - m)` or `x * abs(x)`.

        A constant does not, nor does a gate, and one that is broadcast is taken for a weight.
        """
        if not (product := match_call(node, "multiply")):
            return False
        if len({arg.known_type for arg in product.args}) > 1:
            return self.has_one_factor(product)
        factors = (self.origins.get(arg, arg) for arg in product.args)
        return not any(isinstance(each, Constant) or op_name(each) in SATURATING for each in factors)

    def is_power(self, node: Expr) -> bool:
        node = self.origins.get(node, node)
        return self.raises(node) or (self.is_square(node) and self.has_one_factor(node))

    def has_one_factor(self, node: Expr) -> bool:
        return len(set(map(self.strip_views, node.operands))) == 1

    def strip_views(self, node: Expr) -> Expr:
        while view := match_call(
            node := self.origins.get(node, node), "reshape", "expand_dims", "squeeze", "transpose"
        ):
            node = view.args[0]
        return node

    def find_under_roots(self) -> list[Expr]:
        """The way from squares to their root or logarithm. Products on it do the summing, so they are wide too."""

        def is_linear(node: Expr) -> bool:
            return not self.is_square(node) and (self.hands_on(node) or op_name(node) in _SUMS)

        squared: set[Expr] = set()
        sums_squares: set[Expr] = set()
        for node in self.order:
            if self.is_square(node) or self.raises(node) or (is_product(node) and self.has_one_factor(node)):
                squared.add(node)
            elif (is_linear(node) or is_product(node)) and not squared.isdisjoint(self.sources(node)):
                squared.add(node)
                sums_squares.add(node)
        operands = (node.operands[0] for node in self.order if op_name(node) in _ROOTS and not self.raises(node))
        return reachable(
            filter(squared.__contains__, operands),
            lambda node: self.sources(node) if node in sums_squares or is_linear(node) else (),
        )

    def raises(self, node: Expr) -> bool:
        """Whether it is a `power` that is no root."""
        if op_name(node) != "power":
            return False
        exponent = self.strip_views(node.operands[1])
        return not (isinstance(exponent, Constant) and (abs(exponent.array) < 1).all())
