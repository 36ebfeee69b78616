"""Computes what depends only on constants and on known shapes."""

from collections.abc import Callable, Container, Iterable
from functools import partial
from math import prod
from typing import Any

from relay.ir import hooks
from relay.ir.analysis.calls import rebuild_call
from relay.ir.build import const, tuple_of
from relay.ir.builders import require_declaration
from relay.ir.composite import composites, expand
from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, If, Tuple, TupleGetItem, Var
from relay.ir.op import Op, declaration_of, op_name
from relay.ir.passes.rewriter import FunctionInfo, Rewriter, fits, rewrite_module
from relay.ir.passes.table import register_pass
from relay.ir.traversal import post_order


@register_pass(opt_level=2)
def FoldConstant(module: IRModule, fold_qnn: bool = False) -> IRModule:
    """Computes what depends only on constants and known shapes. `qnn.*` operators stay, unless `fold_qnn`."""
    return rewrite_module(module, partial(Folder, fold=make_folder(module.functions.values()), fold_qnn=fold_qnn))


def make_folder(functions: Iterable[Expr]) -> Callable[[Call], Any]:
    """Gives the value of a call on constants, or None, out of one budget for all of `functions`.

    A pass is asked to fold, so it accepts larger results than an import does.
    """
    stored = sum(len(node.raw) for node in post_order(*functions) if isinstance(node, Constant))
    return partial(hooks.constant_folder(stored, small=1 << 20).fold_expr, growth=8)


class Folder(Rewriter):
    def __init__(self, info: FunctionInfo, fold: Callable[[Call], Any] | None = None, fold_qnn: bool = False) -> None:
        super().__init__(info)
        self.fold, self.fold_qnn = fold or make_folder([info.function]), fold_qnn
        self.values: dict[Expr, Expr] = {}
        """The constant, or tuple of constants, that a new node stands for."""

    def rule(self, old: Expr, node: Expr) -> Expr:
        result = self.fold_node(old, node)
        if result not in self.values:
            self.note_value(result)
        return result

    def note_value(self, node: Expr) -> None:
        if isinstance(node, Constant):
            self.values[node] = node
        elif isinstance(node, Tuple) and all(field in self.values for field in node.fields):
            self.values[node] = tuple_of(self.values[field] for field in node.fields)
        elif op_name(node) == "on_device" and node.children[0] in self.values:
            self.values[node] = self.values[node.children[0]]

    def fold_node(self, old: Expr, node: Expr) -> Expr:
        match node:
            case Call() if op_name(node) and old not in self.info.effects:
                return node if old in self.info.within_primitives else self.operator(node)
            case TupleGetItem(Tuple(fields), index):
                return fields[index]
            case If(cond) if isinstance(truth := self.values.get(cond), Constant):
                return self.new[old.children[1 if truth.item() else 2]]
            case Var() if (value := self.new.get(self.info.let_values.get(old, old), old)) in self.values:
                return value if fits(value.checked_type, old.checked_type) else node
        return node

    def operator(self, call: Call) -> Expr:
        name = op_name(call) or ""
        if name in ("shape_of", "vm.shape_of", "ndarray_size") and call.args[0].checked_type.is_static:
            shape = call.args[0].checked_type.shape
            return self.attempt(_size_constant, call, prod(shape) if name == "ndarray_size" else shape)
        # `zeros` and `ones` are smaller as they are.
        if not call.args or name in ("on_device", "device_copy") or not all(arg in self.values for arg in call.args):
            return call
        if require_declaration(Op.get(name)).is_quantized and not self.fold_qnn:
            return call
        return self.attempt(self.compute_call, call)

    def attempt(self, rewrite: Callable[..., Expr | None], call: Call, *args: object) -> Expr:
        """A call that fails is left to fail when it runs, which it may never do."""
        try:
            return rewrite(call, *args) or call
        except RelayError:
            return call

    def with_values(self, call: Call, positions: Container[int]) -> Call:
        return rebuild_call(call, [self.values.get(a, a) if n in positions else a for n, a in enumerate(call.args)])

    def compute_call(self, call: Call) -> Expr | None:
        value = self.fold(self.with_values(call, range(len(call.args))))
        return None if value is None else self.literal(value, call)

    def literal(self, value: Any, call: Call) -> Expr:
        is_tuple = isinstance(value, tuple)
        node = tuple_of(self.literal(field, call) for field in value) if is_tuple else Constant(value, call.span)
        self.values[node] = node
        return node


def _size_constant(call: Call, sizes: int | tuple[int, ...]) -> Constant:
    import numpy as np

    return const(np.array(sizes), call.checked_type.dtype)


@register_pass(opt_level=2)
def DynamicToStatic(module: IRModule) -> IRModule:
    """Folds constants, and gives each `dyn.*` operator whose sizes are then known its static form."""
    return rewrite_module(module, partial(_Specializer, fold=make_folder(module.functions.values())))


class _Specializer(Folder):
    """It folds as it goes, since each shape found may decide the next."""

    changes_results = True

    def operator(self, call: Call) -> Expr:
        declaration = declaration_of(call)
        has_static_form = declaration and declaration.twin and declaration.name in composites()
        node = self.attempt(self.static_form, call, op_name(call)) if has_static_form else call
        return super().operator(node) if isinstance(node, Call) else node

    def static_form(self, call: Call, name: str) -> Expr | None:
        node = expand(self.with_values(call, composites()[name].known))
        return rebuild_call(node, node.args) if isinstance(node, Call) else node
