"""Groups operators that one kernel could compute, each group into a function marked `Primitive`.

A node joins the group of its nearest post-dominator, with all that lies between them, if their fusion classes allow.
So a group has one result, that of its last node.
"""

from collections import defaultdict
from functools import lru_cache, partial, reduce

from relay.ir.declaration import Declaration, Fusion
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, Tuple, TupleGetItem
from relay.ir.op import Op, op_name
from relay.ir.passes.pipeline.manager import PassContext
from relay.ir.passes.rewriter import FunctionInfo, Rewriter, rewrite_module
from relay.ir.passes.table import register_pass
from relay.ir.rewrites.copies import copy_with_fresh_vars, has_exact_types
from relay.ir.rewrites.outlining import outline_nodes
from relay.ir.scopes import EVERYWHERE, Scope
from relay.ir.traversal import find_root, post_order
from relay.ir.types import TensorType, TupleType, Type

LARGEST_GROUP = 256

_TUPLE = 7
"""The class of a tuple, which is fused only on its way into an operator."""
_WIDEST_TUPLE_PARAMETER = 8
"""A group takes single fields of a wider tuple, or each of the N users of a split would state all N types."""
_INLINE_DTYPES = ("bool", "int32", "int64", "float32", "float64")
_RESHAPES = {"reshape", "dyn.reshape", "contrib_reverse_reshape", "expand_dims", "squeeze", "nn.batch_flatten"}


@register_pass(opt_level=0)
def FuseOps(module: IRModule, fuse_opt_level: int = -1) -> IRModule:
    """Groups operators into functions marked `Primitive`. At level 0 each is alone, and -1 is the context's level."""
    context = PassContext.current()
    level = context.opt_level if fuse_opt_level == -1 else fuse_opt_level
    largest_group = context.config.get("relay.FuseOps.max_depth", LARGEST_GROUP) if level else 1
    return rewrite_module(module, partial(_Fuser, largest_group=largest_group))


class _Partition:
    """The groups of one function, as a union-find forest whose roots are their last nodes."""

    def __init__(self, info: FunctionInfo, largest_group: int) -> None:
        self.info, self.largest_group = info, largest_group
        self.kind = {node: kind for node in info.order if (kind := self.classify(node)) is not None}
        """The fusion class of each node that can be in a group. A root takes that of an anchor that joins it."""
        self.parent: dict[Expr, Expr] = {}
        self.size = dict.fromkeys(self.kind, 1)
        self.users: dict[Expr, dict[Expr, int]] = defaultdict(dict)
        """The users of each node, with the fusion class of each use."""
        for user in info.order:
            for child in user.children:
                if child in self.kind:
                    self.users[child][user] = self.use_kind(child, user)
        regions = [(node, sink, self.between(node, sink)) for node, sink in self.post_dominators().items()]
        for may_join in (self.joins_first, self.joins_second, self.joins_through_tuple):
            for node, sink, inner in regions:
                if inner is not None and may_join(node, sink, inner):
                    self.join([node, *inner], sink)

    def classify(self, node: Expr) -> int | None:
        if node in self.info.effects or node in self.info.within_primitives:
            return None
        match node:
            case Call(Op(declaration=Declaration(cannot_run="") as declaration), args):
                if declaration.name in ("on_device", "annotation.stop_fusion"):
                    return None
                is_sized_by_values = not node.checked_type.is_static and (
                    declaration.twin or all(arg.checked_type.is_static for arg in args)
                )
                return Fusion.OPAQUE if is_sized_by_values else declaration.fusion
            case Constant(known_type=TensorType((), dtype)) if dtype in _INLINE_DTYPES:
                return Fusion.ELEMENTWISE
            case Tuple() if _holds_only_tensors(node.known_type):
                return _TUPLE
            case TupleGetItem(value) if _holds_only_tensors(value.known_type):
                return Fusion.INJECTIVE
        return None

    def use_kind(self, node: Expr, user: Expr) -> int:
        home = self.info.scopes.home
        if user not in self.kind or home[user].block is not home[node].block:
            return Fusion.OPAQUE
        kind, types = self.kind[user], (node.known_type, user.known_type)
        if kind == Fusion.BROADCAST and len({getattr(ty, "shape", ty) for ty in types}) == 1:
            return Fusion.ELEMENTWISE
        return Fusion.INJECTIVE if kind == _TUPLE else kind

    def post_dominators(self) -> dict[Expr, Expr]:
        """For each node that may be fused, in order, the first node that all its uses lead to."""
        # Scopes make the tree, for they find common ancestors quickly.
        places: dict[Expr, Scope] = {}
        for node in reversed(self.kind):
            uses = self.users[node].items()
            above = (EVERYWHERE if kind == Fusion.OPAQUE else places[user] for user, kind in uses)
            places[node] = Scope(reduce(Scope.common, above))
        nodes = {place: node for node, place in places.items()}
        return {node: nodes[places[node].parent] for node in self.kind if places[node].parent is not EVERYWHERE}

    def between(self, node: Expr, sink: Expr) -> list[Expr] | None:
        """The nodes on the paths from `node` to `sink`, unless they are too many for one group."""
        found, seen = [node], {sink}
        for current in found:
            for user in self.users[current]:
                if user not in seen:
                    seen.add(user)
                    found.append(user)
                    if len(found) >= self.largest_group:
                        return None
        return found[1:]

    def root(self, node: Expr) -> Expr:
        return find_root(self.parent, node)

    def hardest_group(self, nodes: list[Expr]) -> int:
        return max((self.kind[self.root(node)] for node in nodes), default=Fusion.ELEMENTWISE)

    def hardest_use(self, nodes: list[Expr]) -> int:
        return max(kind for node in nodes for kind in self.users[node].values())

    def joins_first(self, node: Expr, sink: Expr, inner: list[Expr]) -> bool:
        """An anchor takes the elementwise operators after it, before anything else can."""
        if self.kind[node] != Fusion.ANCHOR:
            return self.joins_as_elementwise(node, sink, inner)
        is_elementwise = self.hardest_use([node, *inner]) == Fusion.ELEMENTWISE
        return is_elementwise and self.hardest_group([*inner, sink]) <= Fusion.BROADCAST

    def joins_second(self, node: Expr, sink: Expr, inner: list[Expr]) -> bool:
        if self.kind[node] not in (Fusion.INJECTIVE, _TUPLE):
            return self.joins_as_elementwise(node, sink, inner)
        return self.kind[sink] != _TUPLE and self.hardest_group([*inner, sink]) <= Fusion.INJECTIVE

    def joins_as_elementwise(self, node: Expr, sink: Expr, inner: list[Expr]) -> bool:
        return (
            self.kind[node] <= Fusion.BROADCAST
            and self.kind[sink] != _TUPLE
            and self.hardest_use([node, *inner]) <= Fusion.REDUCTION
            and self.hardest_group(inner) <= Fusion.INJECTIVE
            and self.hardest_group([sink]) <= Fusion.ANCHOR
        )

    def joins_through_tuple(self, node: Expr, sink: Expr, inner: list[Expr]) -> bool:
        """The fields of a tuple follow it, once it has been fused."""
        return (
            self.kind[sink] == _TUPLE and max(self.kind[node], self.hardest_group([*inner, sink])) <= Fusion.INJECTIVE
        )

    def join(self, nodes: list[Expr], sink: Expr) -> None:
        target = self.root(sink)
        joining = set(map(self.root, nodes)) - {target}
        size = self.size[target] + sum(self.size[root] for root in joining)
        if size <= self.largest_group:
            self.size[target] = size
            for root in joining:
                self.parent[root] = target
                if self.kind[root] == Fusion.ANCHOR:
                    self.kind[target] = Fusion.ANCHOR

    def reads_wide_tuple(self, node: Expr) -> bool:
        """Whether `node` is a field of a wide tuple from outside its group."""
        match node:
            case TupleGetItem(Expr(known_type=TupleType(fields)) as value) if len(fields) > _WIDEST_TUPLE_PARAMETER:
                return value not in self.kind or self.root(value) is not self.root(node)
        return False


@lru_cache(maxsize=64)
def _holds_only_tensors(ty: Type | None) -> bool:
    return isinstance(ty, TupleType) and all(isinstance(field, TensorType) for field in ty.fields)


class _Fuser(Rewriter):
    def __init__(self, info: FunctionInfo, largest_group: int) -> None:
        super().__init__(info)
        partition = _Partition(info, largest_group)
        self.groups: dict[Expr, list[Expr]] = defaultdict(list)
        for node in partition.kind:
            if not partition.reads_wide_tuple(node):
                self.groups[partition.root(node)].append(node)

    def rule(self, old: Expr, node: Expr) -> Expr:
        if op_name(old) == "annotation.stop_fusion":
            return node.children[0]
        members = self.groups.get(old, [])
        if not any(map(op_name, members)):
            return node
        only_reshapes = all(op_name(member) in _RESHAPES for member in members)
        attrs = {"Primitive": 1, "relay.reshape_only": 1} if only_reshapes else {"Primitive": 1}
        return outline_nodes(members, self.new.__getitem__, attrs)


@register_pass(opt_level=3)
def DefuseOps(module: IRModule) -> IRModule:
    """Replaces each call of a function that is written in place, and has no effects, by the function's body."""
    return rewrite_module(module, _Defuser)


class _Defuser(Rewriter):
    def rule(self, old: Expr, node: Expr) -> Expr:
        match node:
            case Call(Function(params, body) as function, args) if has_exact_types(function, node):
                if not any(part in self.info.effects for part in post_order(old.children[-1])):
                    return copy_with_fresh_vars(body, dict(zip(params, args)))
        return node
