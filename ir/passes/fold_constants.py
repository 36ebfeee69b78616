"""Computes what depends only on constants and on known shapes."""

from collections.abc import Callable, Container
from functools import partial
from math import prod
from pkgutil import resolve_name
from typing import Any

from relay.ir.build import const, tuple_of
from relay.ir.composite import composites, expand
from relay.ir.errors import RelayError
from relay.ir.making import declared
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, If, Tuple, TupleGetItem, Var
from relay.ir.op import Op, op_name
from relay.ir.passes.calls import typed_call
from relay.ir.passes.rewriter import Rewriter, Subject, fits, rewrite_module
from relay.ir.passes.table import register_pass
from relay.ir.types import tensors_in

_SMALL, _LARGE, _TOTAL = 1 << 10, 1 << 20, 1 << 27
"""In bytes: a result that is always worth folding, the largest that is, and all large ones together."""
_GROWTH = 8
"""A result may also be this many times the function's own constants, and all together this many times that."""


@register_pass(opt_level=2)
def FoldConstant(module: IRModule, fold_qnn: bool = False) -> IRModule:
    """Computes what depends only on constants and known shapes. `qnn.*` operators stay, unless `fold_qnn`."""
    return rewrite_module(module, partial(Folder, fold_qnn=fold_qnn))


def evaluate(expr: Expr) -> Any:
    """The array, or tuple of arrays, that operators compute from constants. It may raise a RelayError."""
    # The one place where `ir` needs the interpreter, which is built on it. It is loaded only when there is work for it.
    return resolve_name("relay.interp.operation:constant_value")(expr)


class Folder(Rewriter):
    def __init__(self, subject: Subject, fold_qnn: bool = False) -> None:
        super().__init__(subject)
        self.fold_qnn = fold_qnn
        self.values: dict[Expr, Expr] = {}
        """The constant, or tuple of constants, that a new node stands for."""
        given = _GROWTH * sum(len(node.raw) for node in subject.order if isinstance(node, Constant))
        self.largest, self.allowance = max(_LARGE, given), max(_TOTAL, _GROWTH * given)

    def rule(self, old: Expr, node: Expr) -> Expr:
        result = self.folded(old, node)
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

    def folded(self, old: Expr, node: Expr) -> Expr:
        match node:
            case Call() if op_name(node) and old not in self.subject.effects:
                return node if old in self.subject.within_primitives else self.operator(node)
            case TupleGetItem(Tuple(fields), index):
                return fields[index]
            case If(cond) if isinstance(truth := self.values.get(cond), Constant):
                return self.new[old.children[1 if truth.item() else 2]]
            case Var() if (value := self.new.get(self.subject.let_values.get(old, old), old)) in self.values:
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
        if declared(Op.get(name)).is_quantized and not self.fold_qnn:
            return call
        return self.attempt(self.computed, call)

    def attempt(self, rewrite: Callable[..., Expr | None], call: Call, *args: object) -> Expr:
        """A call that fails is left to fail when it runs, which it may never do."""
        try:
            return rewrite(call, *args) or call
        except RelayError:
            return call

    def with_values(self, call: Call, positions: Container[int]) -> Call:
        return typed_call(call, [self.values.get(a, a) if n in positions else a for n, a in enumerate(call.args)])

    def computed(self, call: Call) -> Expr | None:
        call = self.with_values(call, range(len(call.args)))
        is_sized_by_expansion = not call.checked_type.is_static and op_name(call) in composites()
        if not self.can_afford((is_sized_by_expansion and expand(call)) or call):
            return None
        result = self.literal(evaluate(call), call)
        if not self.can_afford(result):
            return None
        self.allowance -= _size(result)
        return result

    def can_afford(self, node: Expr) -> bool:
        return _size(node) <= max(_SMALL, min(self.largest, self.allowance))

    def literal(self, value: Any, call: Call) -> Expr:
        is_tuple = isinstance(value, tuple)
        node = tuple_of(self.literal(field, call) for field in value) if is_tuple else Constant(value, call.span)
        self.values[node] = node
        return node


def _size(node: Expr) -> int:
    return sum(tensor.nbytes for tensor in tensors_in(node.checked_type) if tensor.is_static)


def _size_constant(call: Call, sizes: int | tuple[int, ...]) -> Constant:
    import numpy as np

    return const(np.array(sizes), call.checked_type.dtype)
