"""Runs products and convolutions in a narrower float, with the cheap operators around them."""

import warnings
from functools import cache, partial
from math import inf, isfinite

from relay.ir import dtypes
from relay.ir.build import call, project, tuple_of
from relay.ir.composite import composites
from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, Tuple, Var
from relay.ir.op import Op
from relay.ir.passes.rewriter import Rewriter, Subject, rewrite_module, typed_call
from relay.ir.types import TensorType, TupleType, Type, tensors_in


def _names(*groups: str) -> frozenset[str]:
    return frozenset(name for group in groups for name in group.split())


ALWAYS = _names(
    "nn.batch_matmul nn.dense nn.matmul",
    "nn.conv1d nn.conv2d nn.conv3d nn.conv1d_transpose nn.conv2d_transpose nn.conv3d_transpose",
)
"""Operators that gain enough to pay for casts."""

FOLLOW = _names(
    # What moves or chooses elements.
    "adv_index broadcast_to broadcast_to_like concatenate copy dyn.broadcast_to dyn.expand_dims dyn.full dyn.nn.pad "
    "dyn.reshape dyn.squeeze dyn.strided_slice dyn.tile expand_dims full gather gather_nd layout_transform "
    "nn.batch_flatten nn.depth_to_space nn.dropout nn.mirror_pad nn.pad nn.space_to_depth ones repeat reshape "
    "reshape_like reverse scatter_elements scatter_nd slice_like split squeeze stack strided_slice take tile "
    "transpose where zeros",
    # What compares them, or looks only at their shape.
    "argmax argmin argwhere cast clip greater greater_equal less less_equal max maximum min minimum ndarray_size "
    "shape_of",
    # Simple arithmetic, and activations that do not grow.
    "abs add divide fast_erf fast_tanh multiply negative nn.batch_norm nn.bias_add nn.leaky_relu nn.prelu nn.relu "
    "sigmoid sqrt subtract tanh",
    # Small windows.
    "image.resize2d nn.adaptive_max_pool1d nn.adaptive_max_pool2d nn.adaptive_max_pool3d nn.avg_pool1d nn.avg_pool2d "
    "nn.avg_pool3d nn.global_max_pool2d nn.max_pool1d nn.max_pool2d nn.max_pool3d nn.upsampling",
)
"""Operators that use the narrow dtype unless an input was just computed in a wide one. All others keep their dtypes."""

_CREATORS = ("zeros", "ones", "full", "dyn.full")
_RANGES = {
    "float16": (2**-24, 65504),
    "bfloat16": (2**-133, 3.38e38),
    "float32": (2**-149, 3.4e38),
    "float64": (0, inf),
}
"""The least and the greatest positive number of each dtype."""
_REFUSE, _WARN, _IGNORE = range(3)


def to_mixed_precision(
    module: IRModule, dtype: str = "float16", *, missing_op_mode: int = _WARN, keep_result_dtype: bool = False
) -> IRModule:
    dtype = dtypes.canonical(dtype)
    if dtype not in _RANGES:
        raise RelayError(f"the mixed-precision dtype must be one of {', '.join(_RANGES)}, not {dtype}")
    if missing_op_mode not in (_REFUSE, _WARN, _IGNORE):
        raise RelayError(f"missing_op_mode must be 0 (refuse), 1 (warn) or 2 (ignore), not {missing_op_mode}")
    missing: dict[str, Call] = {}
    narrower = partial(_Narrower, dtype=dtype, keep_result_dtype=keep_result_dtype, missing=missing)
    # Casts leave every node with its users, so no effect can move.
    result = rewrite_module(module, narrower, ignores=lambda node: True)
    for name, first_call in missing.items():
        problem = f"it is not known whether {name} is safe in {dtype}"
        if missing_op_mode == _REFUSE:
            raise RelayError(problem, first_call.span)
        if missing_op_mode == _WARN:
            warnings.warn(f"{problem}, so it keeps its dtypes", stacklevel=4)
    return result


class _Narrower(Rewriter):
    changes_results = True

    def __init__(self, subject: Subject, dtype: str, keep_result_dtype: bool, missing: dict[str, Call]) -> None:
        super().__init__(subject)
        self.dtype, self.keep_result_dtype, self.missing = dtype, keep_result_dtype, missing
        self.casts: dict[tuple[Expr, Type], Expr] = {}
        self.magnitude = cache(_magnitude)

    def restore(self, node: Expr, ty: Type) -> Expr:
        """`node` cast to `ty`, once for all who ask."""
        if node.known_type == ty:
            return node
        if (node, ty) not in self.casts:
            if isinstance(ty, TupleType):
                fields = node.fields if isinstance(node, Tuple) else [project(node, n) for n in range(len(ty.fields))]
                self.casts[node, ty] = tuple_of(map(self.restore, fields, ty.fields))
            else:
                assert isinstance(ty, TensorType)
                self.casts[node, ty] = call("cast", node, dtype=ty.dtype)
        return self.casts[node, ty]

    def rule(self, old: Expr, node: Expr) -> Expr:
        if old is self.subject.function and self.keep_result_dtype:
            assert isinstance(old, Function)
            return old.with_children([*old.params, self.restored(old.body)])
        if not (isinstance(old, Call) and isinstance(old.op, Op)):
            return node
        if not (old.op.declaration and old.op.declaration.rule.__module__.startswith("relay.")):
            self.missing.setdefault(old.op.name, old)
        if self.should_narrow(old, old.op.name):
            args = [self.restore(arg, self.narrowed(arg.checked_type)) for arg in map(self.new.__getitem__, old.args)]
            attribute = "dtype" if old.op.name in _CREATORS else "out_dtype"
            attrs = {attribute: self.dtype} if attribute in old.attrs and _has_floats(old) else {}
            return typed_call(old, args, **attrs)
        return old.with_children(list(map(self.restored, old.children))).typed(old.known_type)

    def narrowed(self, ty: Type) -> Type:
        if isinstance(ty, TensorType):
            return ty.with_dtype(self.dtype) if ty.dtype in _RANGES else ty
        return ty.map(self.narrowed) if isinstance(ty, TupleType) else ty

    def should_narrow(self, old: Call, name: str) -> bool:
        floats = [self.new[arg] for arg in old.args if _has_floats(arg)]
        if not (name in ALWAYS or name in FOLLOW) or not (floats or name in _CREATORS):
            return False
        takes_float_sizes = name in composites() and any(_has_floats(old.args[n]) for n in composites()[name].known)
        if takes_float_sizes or not self.has_range_for(old, name):
            return False
        if name in ALWAYS:
            return _has_floats(old)
        wide = [arg for arg in floats if arg.known_type != self.narrowed(arg.checked_type)]
        if (name == "cast" or not _has_floats(old)) and wide == floats:
            return False  # Nothing before it or after it would be narrow, so a cast would only lose precision.
        return all(isinstance(arg, Var | Constant) for arg in wide)

    def has_range_for(self, old: Call, name: str) -> bool:
        """Whether the narrow dtype can hold the call's constants and bounds."""
        values = (self.subject.let_values.get(arg, arg) for arg in old.args if _has_floats(arg) or name in _CREATORS)
        sizes = [self.magnitude(value) for value in values if isinstance(value, Constant)]
        sizes += (abs(value) for value in old.attrs.values() if isinstance(value, float) and isfinite(value))
        least, greatest = _RANGES[self.dtype]
        return all(size == 0 or least <= size <= greatest for size in sizes)


def _magnitude(constant: Constant) -> float:
    import numpy as np

    return float(np.abs(constant.array[np.isfinite(constant.array)]).max(initial=0))


def _has_floats(node: Expr) -> bool:
    return any(tensor.dtype in _RANGES for tensor in tensors_in(node.checked_type))
