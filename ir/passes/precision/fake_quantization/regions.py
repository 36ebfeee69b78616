"""Finds an integer form for each float that comes from `qnn.dequantize`, and uses it at each `qnn.quantize`."""

from collections.abc import Callable, Container
from functools import partial
from typing import Any

import numpy as np

from relay.ir import dtypes, hooks
from relay.ir.analysis.calls import match_call
from relay.ir.build import call, const, project
from relay.ir.composites.quantization import subtract_zero_point
from relay.ir.composites.shapes import cast_to
from relay.ir.errors import RelayError, require, require_value
from relay.ir.inference.local import InferTypeLocal
from relay.ir.nodes import Call, Constant, Expr, Tuple, TupleGetItem
from relay.ir.op import Op, op_name
from relay.ir.passes.precision.fake_quantization.affine_type import TensorAffineType
from relay.ir.passes.precision.fake_quantization.grids import (
    GREATEST_FLOAT,
    ROUNDOFF,
    Grid,
    GridOperand,
    QuantizedTensor,
    bound_choice,
)
from relay.ir.passes.precision.fake_quantization.rescaling import INT32_ROOM, measure_reach, to_grid
from relay.ir.passes.precision.fake_quantization.rules.arithmetic import NEGLIGIBLE
from relay.ir.passes.precision.fake_quantization.site import (
    MONOTONE,
    MOST_STEPS_OFF,
    MOST_STEPS_OFF_IF_NARROW,
    RULES,
    Site,
)
from relay.ir.passes.rewriter import FunctionInfo, Rewriter
from relay.ir.traversal import hand_down_span
from relay.ir.types import TensorType, tensors_in

_OPTIONAL = ("nn.softmax",)
_ALONE = {"nn.avg_pool2d", "nn.batch_matmul", "nn.bias_add", "nn.conv2d", "nn.conv2d_transpose", "nn.dense"}
_ALONE |= {"nn.global_avg_pool2d", *filter(None, MONOTONE - {"concatenate", "split"})}
"""What `use_qat` converts with no `qnn.quantize` after it."""


class Integerizer(Rewriter):
    def __init__(
        self,
        info: FunctionInfo,
        optional: Container[str],
        is_precise: bool = False,
        hard_fail: bool = False,
        use_qat: bool = False,
    ) -> None:
        super().__init__(info)
        self.optional, self.is_precise, self.hard_fail, self.use_qat = optional, is_precise, hard_fail, use_qat
        self.dequantized: set[Expr] = set()
        """The floats that are now made straight from integers."""
        self.forms: dict[Expr, QuantizedTensor] = {}
        self.problems: dict[Expr, RelayError] = {}
        """Why a float that comes only from quantized tensors and constants has no integer form."""
        self.existing = set(info.order)
        self.constants: set[Expr] = set()
        for node in info.order:
            if isinstance(node, Constant) or (info.is_plain_call(node) and self.constants.issuperset(node.operands)):
                self.constants.add(node)
        self.ends: dict[Expr, Call | None] = {}
        """The `qnn.quantize` that all the uses of a node lead to, through operators that keep its range."""
        for node in reversed(info.order):
            hands_on = op_name(node) in MONOTONE or isinstance(node, Tuple | TupleGetItem)
            end = self.ends.get(node) if hands_on else match_call(node, "qnn.quantize")
            for child in node.children:
                self.ends[child] = end if self.ends.get(child, end) is end else None

    def rule(self, old: Expr, node: Expr) -> Expr:
        if isinstance(old, TupleGetItem) and (whole := self.forms.get(old.tuple_value)):
            self.forms[old] = whole._replace(value=project(whole.value, old.index))
        elif isinstance(old, TupleGetItem) and old.tuple_value in self.problems:
            self.problems[old] = self.problems[old.tuple_value]
        if not (isinstance(old, Call) and isinstance(node, Call) and self.info.is_plain_call(old)):
            return node
        parts = (part for arg in old.args for part in (arg.fields if isinstance(arg, Tuple) else [arg]))
        floats = list(filter(_is_float, parts))
        if op_name(old) == "qnn.quantize":
            return self.requantize(old) or node
        if op_name(old) != "qnn.dequantize":
            inside = [each for each in floats if each in self.forms or each in self.problems]
            if not inside or not self.constants.issuperset(set(floats).difference(inside)):
                return node
            if problem := next((self.problems[each] for each in inside if each in self.problems), None):
                self.problems[old] = problem
                return node
        try:
            form = self.form(old, node, floats)
            require(form.size <= GREATEST_FLOAT, "it might overflow as a float")
        except RelayError as error:
            self.problems[old] = RelayError(f"{op_name(old)} has no integer form: {error.message}", old.span)
            return node
        self.forms[old] = form
        hand_down_span(old, form.value, self.existing)
        if op_name(old) == "qnn.dequantize":
            # An error that is small beside the range of an int32 may dwarf its values. A bias is only ever added.
            if form.reach.max() <= 2**24 or old.checked_type.rank <= 1:
                self.dequantized.add(old)
        elif self.use_qat and self.can_stand_alone(old, floats):
            self.dequantized.add(old)
            return _dequantize(form, old.checked_type.dtype)
        return node

    def can_stand_alone(self, old: Call, floats: list[Expr]) -> bool:
        """Any float operator may follow and magnify its error, so that must be as small as a float's."""
        form = self.forms[old]
        has_integers = all(isinstance(each, Constant) or each in self.dequantized for each in floats)
        return op_name(old) in _ALONE and has_integers and form.error <= 2 * NEGLIGIBLE * form.peak

    def requantize(self, old: Call) -> Expr | None:
        data = old.args[0]
        try:
            if data in self.problems:
                raise self.problems[data]
            if data not in self.forms:
                return None
            result = to_grid(self.forms[data], self.grid(old))
            is_close = result.steps_off <= (MOST_STEPS_OFF if self.is_precise else MOST_STEPS_OFF_IF_NARROW)
            require(is_close, f"in integers, this result could be {result.steps_off + 0.5:.3g} steps from the floats'")
            return result.value
        except RelayError as error:
            if self.hard_fail:
                raise error.at(old.span) from None
            return None

    def grid(self, node: Call) -> Grid:
        """That of the integers that a `qnn.quantize` gives or a `qnn.dequantize` takes."""
        require(self.constants.issuperset(node.args[1:]), "a scale or a zero point is not constant")
        integers = node if op_name(node) == "qnn.quantize" else node.args[0]
        scale, zero_point = (_constant(arg).array for arg in node.args[1:])
        return Grid.of(scale, zero_point, integers.checked_type.dtype, node.attrs.axis, integers.checked_type.rank)

    def target(self, old: Expr) -> Grid | None:
        end = self.ends.get(old)
        grid = self.grid(end) if end else None
        return grid if grid and not grid.is_per_channel else None

    def form(self, old: Call, node: Call, floats: list[Expr]) -> QuantizedTensor:
        assert isinstance(old.op, Op)
        name = old.op.name
        if name == "qnn.dequantize":
            return _read_integers(node.args[0], self.grid(old), is_constant=old in self.constants)
        own = old.op.get_attr("FTVMFakeQuantizationToInteger")
        is_wanted = name not in _OPTIONAL or name in self.optional
        built_in = RULES.get(name) if is_wanted else None
        convert = partial(_by_users_rule, own) if own else require_value(built_in, "there is no rule for it")
        operands: list[GridOperand] = [self.forms.get(each) or _constant(each) for each in floats]
        return convert(Site(node, operands, self.target(old), self.is_precise))


def _read_integers(value: Expr, grid: Grid, *, is_constant: bool) -> QuantizedTensor:
    """The input of a `qnn.dequantize`."""
    if grid.zero_point.any() and grid.saturate().max() > INT32_ROOM:  # That subtracts in int32, even if it wraps.
        value = subtract_zero_point(value, Constant(grid.zero_point), "int32", grid.axis)
        grid = Grid.of(grid.scale, 0, "int32", grid.axis)
    reach = grid.saturate()
    if is_constant and dtypes.bits(grid.dtype) > 8:
        reach = measure_reach(_constant(value).array.astype(np.float64) - grid.along(grid.zero_point), grid)
    return QuantizedTensor(value, grid, reach, drift=ROUNDOFF * (1 + (reach.max() > 2**24)))


def _dequantize(form: QuantizedTensor, dtype: str) -> Expr:
    value, grid = form.value, form.grid
    if grid.dtype == "int64":
        return cast_to(value.astype("float32") * const(grid.along(grid.scale), "float32"), dtype)
    return call("qnn.dequantize", value, *grid.inputs, out_dtype=dtype, axis=grid.axis_in(value))


def _is_float(node: Expr) -> bool:
    return any(dtypes.is_float(tensor.dtype) for tensor in tensors_in(node.checked_type))


def _constant(node: Expr) -> Constant:
    require(isinstance(node.checked_type, TensorType), "an input is not a tensor")
    return node if isinstance(node, Constant) else Constant(hooks.evaluate_constant(node))


def _by_users_rule(rule: Callable[..., Any], site: Site) -> QuantizedTensor:
    """TVM's protocol: `rule(call on integers, types of its operands and of itself)` gives a node and its type."""
    operands, types = iter(site.operands), {}
    require(not any(isinstance(arg, Tuple) for arg in site.node.args), "a user's rule cannot take a tuple")
    args = [next(operands) if _is_float(arg) else arg for arg in site.node.args]
    node = site.node.with_children([*(a.value if isinstance(a, QuantizedTensor) else a for a in args), site.node.op])
    for value, grid in [*(a[:2] for a in args if isinstance(a, QuantizedTensor)), (node, site.target)]:
        if grid:
            types[value] = TensorAffineType(*grid.inputs, grid.dtype, grid.axis_in(value))
    try:
        value, ty = rule(node, types)
    except Exception as error:  # As in TVM, any exception is how a rule declines.
        raise RelayError(f"its rule raised {error!r}") from error
    for each in (value, ty.scale, ty.zero_point):
        InferTypeLocal(each)
    rank = max(tensor.rank for tensor in tensors_in(value.checked_type))
    grid = Grid.of(_constant(ty.scale).array, _constant(ty.zero_point).array, ty.dtype, ty.axis, rank)
    # What the rule itself rounds or magnifies is its author's to answer for.
    inherited = bound_choice([each for each in args if isinstance(each, QuantizedTensor)])
    return QuantizedTensor(value, grid, grid.saturate(), inherited.error, inherited.drift)
