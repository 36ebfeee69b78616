"""What the passes share: a rewrite from the leaves up that keeps a program well typed and its effects in order."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from operator import is_

from relay.ir import dims
from relay.ir.analysis.calls import reads_literals, rebuild_call
from relay.ir.analysis.effects import Effects
from relay.ir.build import project, tuple_of
from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, GlobalVar, If, Let, Tuple, TupleGetItem, Var
from relay.ir.op import Op, op_name
from relay.ir.passes.normal_forms.a_normal_form import find_primitive_nodes, name_nodes
from relay.ir.passes.pipeline.manager import map_functions
from relay.ir.traversal import hand_down_span
from relay.ir.types import FuncType, TensorType, TupleType, Type


class FunctionInfo:
    """One checked function, and what is known of it."""

    def __init__(
        self, function: Function, effects: Effects, *, is_entry: bool = False, is_pinned: bool = False
    ) -> None:
        self.function, self.effects = function, effects
        self.is_entry = is_entry
        """Whether nothing in the module refers to the function."""
        self.is_pinned = is_pinned
        """Whether each effect is the value of a `let`, and must stay so."""
        self.scopes = effects.scopes[function]
        self.order, self.let_values = self.scopes.order, self.scopes.let_values

    @cached_property
    def within_primitives(self) -> set[Expr]:
        return find_primitive_nodes(self.order)

    @cached_property
    def use_counts(self) -> Counter[Expr]:
        return Counter(child for node in self.order for child in node.children)

    def is_plain_call(self, node: Expr) -> bool:
        """Whether `node` calls a declared operator, has no effect, and is not part of a fused kernel."""
        return op_name(node) is not None and node not in self.effects and node not in self.within_primitives


class Rewriter:
    """A subclass gives a `rule`, which may replace a node by one of another type.

    The new type flows on through operators, tuples, `let`s and `if`s as far as they accept it. Where it cannot go on,
    `restore` brings the old type back. A rule that replaces the variable of a `let` removes the `let`. The nodes
    that a rule builds need no spans: they get that of the node that they replace.
    """

    changes_results = False
    """Whether a new type may become the result of an entry, or of a function that is only called where it stands."""

    def __init__(self, info: FunctionInfo) -> None:
        self.info = info
        self.new: dict[Expr, Expr] = {}
        self.rebuilt: dict[Expr, Expr] = {}
        """Each node as it was given to the rule."""

    def rule(self, old: Expr, node: Expr) -> Expr:
        """What takes the place of `old`, given `node`, its typed copy whose children are already replaced."""
        raise NotImplementedError

    def restore(self, node: Expr, ty: Type) -> Expr:
        """`node` as a value of `ty`, from which its type differs in what it says of sizes."""
        var = Var("resized", ty, node.span)
        return Let(var, node, var, node.span).set_type(ty)

    def run(self) -> Function:
        existing = set(self.info.order)
        for old in self.info.order:
            node = self.rebuilt[old] = self._rebuild(old)
            is_removed = isinstance(old, Let) and self._is_replaced(old.var)
            self.new[old] = hand_down_span(old, node if is_removed else self.rule(old, node), existing)
        result = self.new[self.info.function]
        assert isinstance(result, Function)
        return result

    def restore_type(self, old: Expr, declared: Type | None = None) -> Expr:
        """What replaces `old`, with its old type unless it goes to a place `declared` with one that it fits."""
        node = self.new[old]
        if node.known_type == old.known_type or (declared and fits(node.checked_type, declared)):
            return node
        return self.restore(node, old.checked_type)

    def _is_replaced(self, var: Var) -> bool:
        return self.new[var] is not self.rebuilt[var]

    def _rebuild(self, old: Expr) -> Expr:
        if isinstance(old, Var):
            value = self.info.let_values.get(old)
            if value in self.new and old.known_type == value.known_type != self.new[value].known_type:
                return old.with_annotation(self.new[value].known_type)
            return old
        children = [self.new[child] for child in old.children]
        if all(map(is_, children, old.children)):
            return old
        if isinstance(old, Let) and self._is_replaced(old.var):
            return self.new[old.body]
        if isinstance(old, Call) and isinstance(old.op, Op) and old.op.declaration:
            return self._operator_call(old, children[:-1])
        if all(new.known_type == child.known_type for new, child in zip(children, old.children)):
            return old.with_children(children).set_type(old.known_type)
        return self._retype(old, children)

    def _operator_call(self, old: Call, args: Sequence[Expr]) -> Expr:
        try:
            return rebuild_call(old, args)
        except RelayError:
            # It would fail if it were run. Sizes that the checker cannot see leave that for the run to find.
            hides = reads_literals(old)
            args = [
                self.restore(self.new[arg], arg.checked_type) if hides else self.restore_type(arg) for arg in old.args
            ]
            return old.with_children([*args, old.op]).set_type(old.known_type)

    def _retype(self, old: Expr, children: list[Expr]) -> Expr:
        """`old` with children of which some have new types."""
        match old:
            case Tuple():
                return tuple_of(children)
            case TupleGetItem(_, index):
                return project(children[0], index)
            case Let(var, value, body):
                children[0] = self.restore_type(value, self.new[var].known_type)
                return old.with_children(children).set_type(self.new[body].known_type)
            case If() if children[1].known_type == children[2].known_type:
                return old.with_children(children).set_type(children[1].known_type)
            case Function(params, body) if old in self._free_functions and old.ret_type == body.known_type:
                result = self.new[body].checked_type
                ty = FuncType(old.checked_type.arg_types, result, old.type_params)
                return Function(params, self.new[body], result, old.type_params, old.attrs, old.span).set_type(ty)
            case Function(params, body):
                children = [*params, self.restore_type(body, old.ret_type)]
            case Call(Expr(known_type=FuncType() as signature) as callee, args) if not signature.has_variables:
                children[:-1] = map(self.restore_type, args, signature.arg_types)
                return old.with_children(children).set_type(self.new[callee].checked_type.ret_type)
            case _:
                children = list(map(self.restore_type, old.children))
        return old.with_children(children).set_type(old.known_type)

    @cached_property
    def _free_functions(self) -> set[Expr]:
        """The functions whose result types may change."""
        if not self.changes_results:
            return set()
        order, root = self.info.order, self.info.function
        operands = {child for node in order for child in node.operands}
        inner = (node for node in order[:-1] if isinstance(node, Function) and node not in operands)
        free: set[Expr] = {function for function in inner if not function.checked_type.has_variables}
        return free | {root} if self.info.is_entry else free


def fits(ty: Type, declared: Type) -> bool:
    """Whether a value of `ty` is accepted where `declared`, which has the same form, is asked for."""
    if isinstance(ty, TensorType) and isinstance(declared, TensorType) and not declared.has_variables:
        return ty.dtype == declared.dtype and dims.shapes_may_equal(ty.shape, declared.shape)
    if isinstance(ty, TupleType) and isinstance(declared, TupleType):
        return all(map(fits, ty.fields, declared.fields))
    return ty == declared


def rewrite_module(
    module: IRModule,
    rewriter_for: Callable[[FunctionInfo], Rewriter],
    ignores: Callable[[Expr], bool] = lambda node: False,
) -> IRModule:
    """Rewrites each function. `ignores` accepts the effects that the pass is meant to remove.

    A node runs where its uses put it, so to drop or move any use may drop or move an effect. Rules need not think of
    that. If it has happened, the function is rewritten afresh, with each effect pinned in its place by a `let`.
    """
    effects = Effects(infer_module(module), ignores)
    nodes = (node for scopes in effects.scopes.values() for node in scopes.order)
    referenced = {effects.module[node] for node in nodes if isinstance(node, GlobalVar) and node in effects.module}

    def rewrite(function: Function) -> Function:
        is_entry = function not in referenced
        rewriter = rewriter_for(FunctionInfo(function, effects, is_entry=is_entry, is_pinned=False))
        result = rewriter.run()
        if effects.survive(function, result, rewriter.rebuilt):
            return result
        pinned = name_nodes(effects.scopes[function], effects.__contains__)
        effects.include(pinned)
        return rewriter_for(FunctionInfo(pinned, effects, is_entry=is_entry, is_pinned=True)).run()

    return map_functions(effects.module, rewrite)


class _CallRewriter(Rewriter):
    def __init__(self, info: FunctionInfo, replace: Callable[[Call], Expr | None]) -> None:
        super().__init__(info)
        self.replace = replace

    def rule(self, old: Expr, node: Expr) -> Expr:
        return (isinstance(node, Call) and self.info.is_plain_call(old) and self.replace(node)) or node


def rewrite_calls(module: IRModule, replace: Callable[[Call], Expr | None]) -> IRModule:
    """Replaces each plain call of an operator, from the leaves up, by the typed node that `replace` gives, if any."""
    return rewrite_module(module, partial(_CallRewriter, replace=replace))
