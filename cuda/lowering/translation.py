"""From a straight-line function to the graph of tensors: constants are folded and composites expanded."""

from __future__ import annotations

from contextlib import suppress
from typing import Any, TypeAlias

import numpy as np

from relay.cuda.lowering.rules import rules
from relay.cuda.lowering.scalars import C_TYPES
from relay.cuda.lowering.tensors import Given, Host, Tensor, Use, constant_of
from relay.cuda.lowering.views import constant, given
from relay.cuda.plan import Buffer, nested
from relay.interp.kernel import kernels
from relay.interp.operation import Operation
from relay.interp.values import flatten
from relay.ir import build
from relay.ir.composite import composites, expand
from relay.ir.errors import RelayError
from relay.ir.nodes import Call, Constant, Expr, Function, Tuple, TupleGetItem
from relay.ir.op import Op, op_name
from relay.ir.traversal import reachable
from relay.ir.types import TensorType, tensors_in

Nest: TypeAlias = "Tensor | tuple[Nest, ...]"

MAX_FOLDED_BYTES = 1 << 16
"""A larger function of constants is left to its rule, whose result may need no memory at all."""


def _contents(nest: Nest) -> Any:
    """The array, or the tuple of them, that the program fixes `nest` to. None if it does not."""
    if isinstance(nest, tuple):
        fields = tuple(map(_contents, nest))
        return None if any(field is None for field in fields) else fields
    array = constant_of(nest)
    return None if array is None else np.broadcast_to(array, nest.shape)


def _expression(contents: Any) -> Expr:
    return build.tuple_of(map(_expression, contents)) if isinstance(contents, tuple) else Constant(contents)


class Translation:
    """The tensors of `function`. Those in `effects` must be computed even if no output needs them."""

    def __init__(self, function: Function, weights: frozenset[int]) -> None:
        self.inputs = [Buffer(ty) for param in function.params for ty in tensors_in(param.checked_type)]
        tensors = (given(buffer, fixed=position in weights) for position, buffer in enumerate(self.inputs))
        self._values: dict[Expr, Nest] = {param: nested(param.checked_type, tensors) for param in function.params}
        self.effects: list[Tensor] = []
        self.outputs: list[Tensor] = list(flatten(self._translate(function.body, None)))

    def _translate(self, root: Expr, origin: Call | None) -> Nest:
        """`origin` is the call in the program that `root` is the expansion of."""
        values = self._values
        for node in reachable([root], lambda node: () if node in values else node.children):
            if node in values or isinstance(node, Op):
                continue
            if isinstance(node, Constant):
                values[node] = constant(node.array)
            elif isinstance(node, Tuple):
                values[node] = tuple(values[field] for field in node.fields)
            elif isinstance(node, TupleGetItem):
                fields = values[node.tuple_value]
                assert isinstance(fields, tuple)
                values[node] = fields[node.index]
            else:
                assert isinstance(node, Call)
                values[node] = self._call(node, origin or node)
                self._adopt(values[node], origin or node)
        return values[root]

    def _adopt(self, result: Nest, origin: Call) -> None:
        for tensor in reachable(list(flatten(result)), lambda tensor: () if tensor.call else tensor.inputs):
            if tensor.call is None and (tensor.uses or not isinstance(tensor, Given)):
                tensor.call = origin
                if tensor.can_fault:
                    self.effects.append(tensor)

    def _call(self, call: Call, origin: Call) -> Nest:
        name, args = op_name(call) or "", tuple(self._values[arg] for arg in call.args)
        result = self._folded(call, name, args)
        involved: list[TensorType | Tensor] = [*tensors_in(call.checked_type), *flatten(args)]
        if result is None and any(tensor.dtype not in C_TYPES for tensor in involved):
            return self._on_host(call, origin, args)
        if result is None and name in rules():
            result = rules()[name](call.checked_type, *args, **call.attrs)
        if result is None and name in composites():
            known = {position: _contents(args[position]) for position in composites()[name].known}
            inputs = [arg if known.get(at) is None else _expression(known[at]) for at, arg in enumerate(call.args)]
            expansion = expand(Call(call.op, inputs, call.attrs, span=origin.span).typed(call.checked_type))
            result = None if expansion is None else self._translate(expansion, origin)
        return self._on_host(call, origin, args) if result is None else result

    def _folded(self, call: Call, name: str, args: tuple[Nest, ...]) -> Nest | None:
        ty, arrays = call.checked_type, _contents(args)
        if arrays is None or name not in kernels() or not isinstance(ty, TensorType) or _has_effect(call):
            return None
        if name in rules() and (not args or ty.nbytes > MAX_FOLDED_BYTES):
            return None
        with np.errstate(all="ignore"), suppress(RelayError):  # The run reports a fault, with its place.
            return constant(Operation(call).run(*arrays))
        return None

    def _on_host(self, call: Call, origin: Call, args: tuple[Nest, ...]) -> Nest:
        results = [Buffer(ty) for ty in tensors_in(call.checked_type)]
        located = call if call is origin else Call(call.op, call.args, call.attrs, span=origin.span)
        host = Host(
            shape=(),
            dtype="",
            uses=[Use(in_memory(tensor)) for tensor in flatten(args)],
            operation=located.typed(call.checked_type),
            results=results,
            fixed=not _has_effect(call),
        )
        self.effects.append(host)
        return nested(call.checked_type, (given(buffer, uses=[Use(host)]) for buffer in results))


def _has_effect(call: Call) -> bool:
    return not isinstance(call.op, Op) or call.op.declaration is None or call.op.declaration.has_effect


def in_memory(tensor: Tensor) -> Tensor:
    """Has `tensor` stored in row-major order."""
    tensor.stored, tensor.order = True, tuple(range(tensor.rank))
    return tensor
