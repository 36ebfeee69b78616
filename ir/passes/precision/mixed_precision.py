"""Runs products and convolutions in a narrower float, with the cheap operators around them."""

import warnings
from collections.abc import Mapping, Sequence
from functools import cache, partial
from math import inf, isfinite

from relay.ir import dtypes
from relay.ir.analysis.calls import match_call, permute_operands, rebuild_call
from relay.ir.build import call, project, tuple_of
from relay.ir.composite import composites
from relay.ir.declaration import Precision
from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, Tuple, Var
from relay.ir.op import OPERATORS, Op, declaration_of, op_name
from relay.ir.passes.pipeline.manager import PassContext
from relay.ir.passes.precision.even_rounding import NO_FRACTION
from relay.ir.passes.precision.squares import SATURATING, Squares, is_product
from relay.ir.passes.rewriter import FunctionInfo, Rewriter, rewrite_module
from relay.ir.passes.table import register_pass
from relay.ir.state import find_state
from relay.ir.traversal import reachable
from relay.ir.types import TensorType, TupleType, Type, tensors_in
from relay.ir.variables import resolve_aliases

_CREATORS = ("zeros", "ones", "full", "dyn.full")
_BROADCASTS = ("broadcast_to", "dyn.broadcast_to")
_RANGES = {
    "float16": (2**-24, 65504),
    "bfloat16": (2**-133, 3.38e38),
    "float32": (2**-149, 3.4e38),
    "float64": (0, inf),
}
"""The least and the greatest positive number of each dtype."""
_REFUSE, _WARN, _IGNORE = range(3)


@register_pass(opt_level=0)
def ToMixedPrecision(module: IRModule, mixed_precision_type: str = "float16", missing_op_mode: int = _WARN) -> IRModule:
    """Runs products, convolutions and the cheap operators around them in `mixed_precision_type`.

    An operator that is not built in and declares no `precision` is refused if `missing_op_mode` is 0, and left as it is
    if 1 (with a warning) or 2.
    """
    keep_result_dtype = PassContext.current().config.get("relay.ToMixedPrecision.keep_orig_output_dtype", False)
    dtype = dtypes.canonical(mixed_precision_type)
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

    def __init__(self, info: FunctionInfo, dtype: str, keep_result_dtype: bool, missing: dict[str, Call]) -> None:
        super().__init__(info)
        self.dtype, self.missing = dtype, missing
        # The next values of state are results, and must have the dtypes of its parameters.
        self.keep_result_dtype = keep_result_dtype or bool(find_state(info.function))
        self.casts: dict[tuple[Expr, Type], Expr] = {}
        self.magnitude = cache(_magnitude)
        self.origins = _origins(info)
        self.inputs: set[Expr] = set(info.function.params if info.is_entry else ())
        self.quantizing = _quantization_arithmetic(info.order, self.origins)
        squares = Squares(info.order, self.origins, partial(_float_sources, self.origins))
        self.norms = squares.find_wide(_find_exposed_results(info, self.origins))

    def origin(self, node: Expr) -> Expr:
        return self.origins.get(node, node)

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
        if old is self.info.function and self.keep_result_dtype:
            assert isinstance(old, Function)
            return old.with_children([*old.params, self.restore_type(old.body)])
        if not (isinstance(old, Call) and isinstance(old.op, Op)):
            return node
        precision = old.op.declaration.precision if old.op.declaration else None
        if precision is None and not (old.op.declaration and OPERATORS.is_built_in(old.op.name)):
            self.missing.setdefault(old.op.name, old)
        if self.should_narrow(old, old.op.name, precision):
            args = [
                self.restore(arg, self.narrow_type(arg.checked_type)) for arg in map(self.new.__getitem__, old.args)
            ]
            restates_dtype = old.op.name in _BROADCASTS and old.attrs.dtype
            attribute = "dtype" if old.op.name in _CREATORS or restates_dtype else "out_dtype"
            attrs = {attribute: self.dtype} if attribute in old.attrs and _has_floats(old) else {}
            return rebuild_call(old, args, **attrs)
        return old.with_children(list(map(self.restore_type, old.children))).set_type(old.known_type)

    def narrow_type(self, ty: Type) -> Type:
        if isinstance(ty, TensorType):
            return ty.with_dtype(self.dtype) if ty.dtype in _RANGES else ty
        return ty.map(self.narrow_type) if isinstance(ty, TupleType) else ty

    def should_narrow(self, old: Call, name: str, precision: Precision | None) -> bool:
        floats = [self.new[arg] for arg in old.args if _has_floats(arg)]
        if precision in (None, Precision.NEVER) or not (floats or name in _CREATORS):
            return False
        takes_float_sizes = name in composites() and any(_has_floats(old.args[n]) for n in composites()[name].known)
        if takes_float_sizes or old in self.norms or not self.has_range_for(old, name):
            return False
        if precision is Precision.ALWAYS:
            return _has_floats(old)
        if old in self.quantizing:
            return False
        wide = [arg for arg in floats if arg.known_type != self.narrow_type(arg.checked_type)]
        if (name == "cast" or not _has_floats(old)) and wide == floats:
            return False  # Nothing before it or after it would be narrow, so a cast would only lose precision.
        if name in SATURATING and isinstance(old.args[0], Var):
            return True  # TVM casts any variable. These operators give the same result if that overflows.
        return all(self.may_be_cast(arg) for arg in old.args if self.new[arg] in wide)

    def may_be_cast(self, old: Expr) -> bool:
        """What has been computed in a wide float may need its range. A constant or an input is taken not to."""
        origin = self.origin(old)
        ty = self.new.get(origin, origin).checked_type
        return isinstance(origin, Constant) or origin in self.inputs or ty == self.narrow_type(ty)

    def has_range_for(self, old: Call, name: str) -> bool:
        """Whether the narrow dtype can hold the call's constants and bounds."""
        values = (self.origin(arg) for arg in old.args if _has_floats(arg) or name in _CREATORS)
        sizes = [self.magnitude(value) for value in values if isinstance(value, Constant)]
        sizes += (abs(value) for value in old.attrs.values() if isinstance(value, float) and isfinite(value))
        least, greatest = _RANGES[self.dtype]
        # To add NO_FRACTION rounds to an integer only in float32.
        return NO_FRACTION not in sizes and all(size == 0 or least <= size <= greatest for size in sizes)


def _origins(info: FunctionInfo) -> dict[Expr, Expr]:
    """The node that gives each `let` and its variable a value. A function that is called in place is seen through."""
    named = dict(info.let_values)
    for node in info.order:
        if isinstance(node, Call) and isinstance(node.op, Function) and info.use_counts[node.op] == 1:
            named.update([*zip(node.op.params, node.args), (node, node.op.body)])
    return resolve_aliases(info.order, named)


def _quantization_arithmetic(order: Sequence[Expr], origins: Mapping[Expr, Expr]) -> set[Expr]:
    """The floats from which integers and their scales are computed, back to the last product or convolution."""
    ends: list[Expr] = []
    for node in order:
        declaration = declaration_of(node)
        if (declaration and declaration.is_quantized) or (op_name(node) == "cast" and _has_integers(node)):
            ends += filter(_has_floats, node.operands)
        elif product := match_call(node, "multiply"):
            for steps, scale in permute_operands(product):
                if (cast := match_call(origins.get(steps, steps), "cast")) and _has_integers(cast.args[0]):
                    ends.append(scale)

    return set(reachable(ends, lambda node: () if is_product(node) else _float_sources(origins, node)))


def _float_sources(origins: Mapping[Expr, Expr], node: Expr) -> list[Expr]:
    if node in origins:
        return [origins[node]]
    return [each for each in node.operands if each.known_type and _has_floats(each)]


def _find_exposed_results(info: FunctionInfo, origins: Mapping[Expr, Expr]) -> list[Expr]:
    """The results of the functions whose callers are out of sight."""
    seen = {node.op for node in origins if isinstance(node, Call)} | ({info.function} if info.is_entry else set())
    return [node.body for node in info.order if isinstance(node, Function) and node not in seen]


def _magnitude(constant: Constant) -> float:
    import numpy as np

    return float(np.abs(constant.array[np.isfinite(constant.array)]).max(initial=0))


def _has_integers(node: Expr) -> bool:
    return any(dtypes.is_integer(tensor.dtype) for tensor in tensors_in(node.checked_type))


def _has_floats(node: Expr) -> bool:
    return any(tensor.dtype in _RANGES for tensor in tensors_in(node.checked_type))
