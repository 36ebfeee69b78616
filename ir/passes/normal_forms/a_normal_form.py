"""Gives nodes names, so that a block is a list of `let`s in the order of evaluation."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import count, pairwise

from relay.ir.analysis.effects import Effects
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Constructor, Expr, Function, GlobalVar, Let, Var
from relay.ir.op import Op
from relay.ir.passes.pipeline.manager import map_functions
from relay.ir.passes.table import register_pass
from relay.ir.scopes import Block, Scopes, list_outer_operands
from relay.ir.traversal import post_order, rebuild_node


@register_pass(opt_level=1)
def ToANormalForm(module: IRModule) -> IRModule:
    """Binds every intermediate value with a `let`, in the order of evaluation."""
    effects = Effects(infer_module(module))

    def convert(function: Function) -> Function:
        scopes = effects.scopes[function]
        fused = find_primitive_nodes(scopes.order)
        return name_nodes(scopes, lambda node: node not in fused or node in effects)

    return map_functions(effects.module, convert)


def find_primitive_nodes(order: Iterable[Expr]) -> set[Expr]:
    """The parts of functions marked `Primitive`. Each such function is one kernel, whose form passes keep."""
    primitives = [node for node in order if isinstance(node, Function) and node.attrs.get("Primitive")]
    return set(post_order(*(function.body for function in primitives)))


def name_nodes(scopes: Scopes, is_named: Callable[[Expr], bool]) -> Function:
    """A checked function, with each node that `is_named` bound by a `let` where it runs, and no `let` in an operand."""
    return _Namer(scopes, is_named).run()


class _Namer:
    def __init__(self, scopes: Scopes, is_named: Callable[[Expr], bool]) -> None:
        self.scopes, self.is_named = scopes, is_named
        self.values = scopes.let_values
        self.new: dict[Expr, Expr] = {}
        self.bindings: dict[Block, list[tuple[Var, Expr]]] = defaultdict(list)
        self.recursive: dict[Expr, Var] = {}
        """Functions that call themselves, which a walk meets after their variables."""
        self.numbers = count()

    def run(self) -> Function:
        for node, following in pairwise(self.scopes.order):
            if isinstance(node, Var) and node in self.values:
                self.define(node, self.values[node])
            elif not isinstance(node, Var | GlobalVar | Op | Constructor):
                self.new[node] = self.rebuild(node)
                is_about_to_be_bound = self.values.get(following) is node and self.can_stand_for(following, node)
                if node in self.recursive:
                    self.new[node] = self.bind(self.recursive[node], node)
                elif self.is_named(node) and not is_about_to_be_bound:
                    self.new[node] = self.bind(Var(f"x_{next(self.numbers)}", node.known_type, node.span), node)
        root = self.rebuild(self.scopes.order[-1])
        assert isinstance(root, Function)
        return root

    def block(self, node: Expr) -> Block:
        return self.scopes.home[node].block

    def can_stand_for(self, var: Expr, value: Expr) -> bool:
        return self.block(var) is self.block(value) and var.known_type == value.known_type

    def bind(self, var: Var, node: Expr) -> Var:
        self.bindings[self.block(node)].append((var, self.new[node]))
        return var

    def define(self, var: Var, value: Expr) -> None:
        if isinstance(value, Function) and value not in self.new:
            self.recursive[value] = var
            return
        self.bindings[self.block(var)].append((var, self.new.get(value, value)))
        if self.is_named(value) and self.can_stand_for(var, value):
            self.new[value] = var

    def rebuild(self, node: Expr) -> Expr:
        if isinstance(node, Let):
            return self.new.get(node.body, node.body)
        if node not in self.scopes.inner:
            copy = rebuild_node(node, self.new)
            return node if copy is node else copy.set_type(node.known_type)
        children = [self.new.get(operand, operand) for operand in list_outer_operands(node)]
        for block in self.scopes.inner[node]:
            children += (*block.variables, self.close_block(block))
        return node.with_children(children).set_type(node.known_type)

    def close_block(self, block: Block) -> Expr:
        """The `let`s of a block, around its result."""
        body = self.new.get(block.result, block.result)
        for var, value in reversed(self.bindings.pop(block, [])):
            body = Let(var, value, body, var.span).set_type(block.result.known_type)
        return body
