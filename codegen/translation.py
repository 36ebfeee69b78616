"""From operators to the graph of tensors, by the rules."""

from __future__ import annotations

from collections.abc import Iterable

import numpy as np

from relay.codegen.evaluation import evaluate_tensor, is_computable
from relay.codegen.indices import Point, make_index, ravel
from relay.codegen.plan import Buffer, unflatten
from relay.codegen.rules import RULES
from relay.codegen.scalars import Scalar, select
from relay.codegen.schedule import get_schedule
from relay.codegen.tensors import Given, Host, LazyTensor, Map, Reader, Use, get_constant
from relay.codegen.views import constant, read_buffer, store_copy
from relay.interp.kernel import kernels, unpack_int4
from relay.interp.sizes import is_fixed
from relay.interp.specialization import Nest, Specializer
from relay.interp.values import flatten
from relay.ir import dtypes
from relay.ir.nodes import Call, Var
from relay.ir.op import Fusion, declaration_of, op_name
from relay.ir.tensor import Array
from relay.ir.traversal import reachable
from relay.ir.types import TensorType, Type, tensors_in


class Translation(Specializer[LazyTensor]):
    def __init__(self) -> None:
        self._schedule = get_schedule()
        # A weight that is folded here could not stay in its own width.
        super().__init__(**({"small": 0} if self._schedule.evaluates_weights else {}))
        self.effects: list[LazyTensor] = []
        """What must be computed even if no output needs it."""

    def make_constant(self, array: Array, dtype: str) -> LazyTensor:
        if array.dtype != object:
            return constant(array)

        def element(read: Reader, point: Point) -> Scalar:
            value, *others = (make_index(size).as_element(dtype) for size in array.flat)
            for position, other in enumerate(others, 1):
                value = select(ravel(point, array.shape) < position, value, other)
            return value

        return Map(shape=array.shape, dtype=dtype, element=element, sizes=array, fixed=False)

    def get_type(self, value: LazyTensor) -> TensorType:
        return TensorType(value.shape, value.dtype)

    def get_contents(self, value: LazyTensor, is_needed: bool) -> Array | None:
        if isinstance(value, Map) and value.sizes is not None:
            return value.sizes
        array = get_constant(value)
        if array is not None and is_fixed(*value.shape):
            return np.broadcast_to(array, value.shape)
        return evaluate_tensor(value) if is_needed and is_computable(value) else None

    def compute(
        self, call: Call, operands: tuple[Nest[LazyTensor], ...], ty: Type, origin: Call
    ) -> Nest[LazyTensor] | None:
        name, declaration, tensors = op_name(call) or "", declaration_of(call), list(flatten(operands))
        has_sizes = not is_fixed(*flatten(tuple(call.attrs.values())))
        if self._schedule.evaluates_weights and tensors and is_constant_call(call, tensors):
            assert declaration
            if name == "cast" and tensors[0].dtype in dtypes.NIBBLES:
                tensors = [constant(unpack_int4(evaluate_tensor(tensors[0])))]
                operands = tuple(tensors)
            elif declaration.fusion > Fusion.INJECTIVE and name in kernels() and not has_sizes:
                return self.defer(call, operands, ty, origin)
        if name not in RULES or not all(self._schedule.holds(each.dtype) for each in (*tensors_in(ty), *tensors)):
            return None
        result = RULES[name](ty, *operands, **call.attrs)
        results = [] if result is None else flatten(result)
        for tensor in reachable(results, lambda each: () if each.call else each.inputs):
            if tensor.call is None and (tensor.uses or not isinstance(tensor, Given)):
                tensor.call = origin
                tensor.fixed &= not has_sizes
                if tensor.can_fault:
                    self.effects.append(tensor)
        return result

    def defer(self, call: Call, operands: tuple[Nest[LazyTensor], ...], ty: Type, origin: Call) -> Nest[LazyTensor]:
        for size in flatten(tuple(call.attrs.values())):
            if not is_fixed(size):
                int(size)  # NumPy needs the number itself.
        results = list(map(Buffer, tensors_in(ty)))
        args = [Var("operand").set_type(self.find_type(operand)) for operand in operands]
        host = Host(
            shape=(),
            dtype="",
            uses=[Use(store_row_major(tensor)) for tensor in flatten(operands)],
            operation=Call(call.op, args, call.attrs, span=origin.span).set_type(ty),
            results=results,
            fixed=is_constant_call(call, ()),
            call=origin,
        )
        self.effects.append(host)
        return unflatten(ty, (read_buffer(buffer, uses=[Use(host)], call=origin) for buffer in results))


def is_constant_call(call: Call, operands: Iterable[LazyTensor]) -> bool:
    declaration = declaration_of(call)
    return declaration is not None and not declaration.has_effect and all(tensor.fixed for tensor in operands)


def store_row_major(tensor: LazyTensor) -> LazyTensor:
    if tensor.is_order_fixed and not tensor.is_row_major:
        return store_copy(tensor, ())
    tensor.stored, tensor.order = True, tuple(range(tensor.rank))
    return tensor
