"""The constant folder that passes, importers, the export and targets share. Its budget keeps a small program small."""

from collections.abc import Sequence

import numpy as np

from relay.interp.operation import OPAQUE, Operation
from relay.interp.values import Value, is_tensor, type_of
from relay.ir.errors import RelayError
from relay.ir.limits import limits
from relay.ir.nodes import Call, Constant, Expr, Tuple, TupleGetItem
from relay.ir.op import declaration_of
from relay.ir.traversal import reachable
from relay.ir.types import Type, tensors_in

_FREE = 1 << 10
"""Bytes in a result that costs no more than its node does. So shape arithmetic folds even when the budget is spent."""
_PER_STORED_BYTE = 32
"""What each byte of the program's own constants adds to the budget: a weight may be cast, scaled and transposed."""
_WIDEST = 8
"""How many times the program's own constants one result may reach by several steps: from int8 to float64."""
_SCRATCH = 16
"""How many times as large as its operands, or as the largest result allowed, a tensor within an operator may be."""
_MACS_PER_BYTE = 64
"""Products take time out of proportion to their size, so they are charged for their work too."""


class ConstantFolder:
    """Computes calls ahead of a run. One folder serves one whole import, export, pass or plan.

    A call is folded if its result has at most `small` bytes or `growth` times those of its operands, and while the
    budget lasts. The budget is `limits.folded_bytes`, and more for the `stored` bytes of the program's own constants.
    """

    def __init__(self, stored: int = 0, *, small: int = 1 << 16) -> None:
        self._small, self._stored, self._left = small, 0, limits.folded_bytes
        self.add_stored(stored)

    def add_stored(self, nbytes: int) -> None:
        """Counts constants of the program that were read after the folder was made."""
        self._stored += nbytes
        self._left += _PER_STORED_BYTE * nbytes

    def fold(self, call: Call, args: Sequence[Value], *, growth: int = 1) -> Value | None:
        """The result of an operator's call on the arrays `args`, or None if it is left to run with the program.

        So is a call with an effect, and one that fails, since it may never be reached.
        """
        declaration = declaration_of(call)
        if declaration is None or declaration.has_effect:
            return None
        types = [type_of(arg, OPAQUE) for arg in args]
        largest = self._largest(types, growth)
        literals = [arg.item() if is_tensor(arg) and not arg.shape else ty for arg, ty in zip(args, types)]
        try:
            ty = declaration.result_type(literals if declaration.reads_literals else types, call.attrs)
            macs = declaration.macs(ty, *types, **call.attrs) if declaration.macs else 0
            if not self.reserve(ty, types, growth=growth, macs=macs if isinstance(macs, int) else 0):
                return None
            with np.errstate(all="ignore"), limits.smaller_tensors(_SCRATCH * max(largest, _size(*types))):
                result = Operation(call).run(*args)
        except RelayError:
            return None
        if ty.is_static:
            return result
        # Only the values could tell the size. The work is done by now, so it is charged even if the result is dropped.
        self._charge(size := _size(type_of(result, OPAQUE)))
        return result if size <= largest else None

    def fold_expr(self, expr: Expr, known: dict[Expr, Value] | None = None, *, growth: int = 1) -> Value | None:
        """`fold` for each call in `expr`. `known` has the values of variables, and is given all that are computed."""
        values = {} if known is None else known
        for node in reachable([expr], lambda node: () if node in values else node.operands):
            if node in values:
                continue
            match node:
                case Constant():
                    values[node] = node.array
                case Tuple(fields):
                    values[node] = tuple(values[field] for field in fields)
                case TupleGetItem(source, index):
                    values[node] = values[source][index]
                case Call(_, args) if (result := self.fold(node, [values[a] for a in args], growth=growth)) is not None:
                    values[node] = result
                case _:
                    return None
        return values[expr]

    def reserve(self, result: Type, operands: Sequence[Type], *, growth: int = 1, macs: int = 0) -> bool:
        """Whether a call of these types is to be folded. If so it is charged, and the caller computes it."""
        size = _size(result)
        cost = size + macs // _MACS_PER_BYTE
        if size > self._largest(operands, growth) or cost > max(_FREE, self._left):
            return False
        self._charge(cost)
        return True

    def _largest(self, operands: Sequence[Type], growth: int) -> int:
        grown = min(growth * _size(*operands), max(growth, _WIDEST) * self._stored)
        return max(_FREE, min(self._left, max(self._small, grown)))

    def _charge(self, cost: int) -> None:
        self._left -= cost if cost > _FREE else 0


def _size(*types: Type) -> int:
    return sum(tensor.nbytes for ty in types for tensor in tensors_in(ty) if tensor.is_static)
