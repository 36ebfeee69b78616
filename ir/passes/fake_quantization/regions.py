"""Finds an integer form for each float that comes from `qnn.dequantize`, and uses it at each `qnn.quantize`."""

from collections.abc import Callable, Container
from functools import partial
from typing import Any

from relay.ir import dtypes
from relay.ir.build import call, project
from relay.ir.errors import RelayError, require, required
from relay.ir.inference.local import InferTypeLocal
from relay.ir.nodes import Call, Constant, Expr, Tuple, TupleGetItem
from relay.ir.op import Op, op_name
from relay.ir.passes.calls import called
from relay.ir.passes.fake_quantization import TensorAffineType
from relay.ir.passes.fake_quantization.grids import Grid, Operand, Quantized, on_grid
from relay.ir.passes.fake_quantization.rules import MONOTONE, RULES, Site
from relay.ir.passes.fold_constants import evaluate
from relay.ir.passes.rewriter import Rewriter, Subject
from relay.ir.traversal import hand_down_span
from relay.ir.types import TensorType, tensors_in

_OPTIONAL = ("nn.softmax",)
_ALONE = {"nn.avg_pool2d", "nn.batch_matmul", "nn.bias_add", "nn.conv2d", "nn.conv2d_transpose", "nn.dense"}
_ALONE |= {"nn.global_avg_pool2d", *filter(None, MONOTONE - {"concatenate", "split"})}
"""What `use_qat` converts with no `qnn.quantize` after it."""


class Integerizer(Rewriter):
    def __init__(self, subject: Subject, hard_fail: bool, use_qat: bool, optional: Container[str]) -> None:
        super().__init__(subject)
        self.hard_fail, self.use_qat, self.optional = hard_fail, use_qat, optional
        self.forms: dict[Expr, Quantized] = {}
        self.problems: dict[Expr, RelayError] = {}
        """Why a float that comes only from quantized tensors and constants has no integer form."""
        self.existing = set(subject.order)
        self.constants: set[Expr] = set()
        for node in subject.order:
            if isinstance(node, Constant) or (subject.is_plain_call(node) and self.constants.issuperset(node.operands)):
                self.constants.add(node)
        self.ends: dict[Expr, Call | None] = {}
        """The `qnn.quantize` that all the uses of a node lead to, through operators that keep its range."""
        for node in reversed(subject.order):
            hands_on = op_name(node) in MONOTONE or isinstance(node, Tuple | TupleGetItem)
            end = self.ends.get(node) if hands_on else called(node, "qnn.quantize")
            for child in node.children:
                self.ends[child] = end if self.ends.get(child, end) is end else None

    def rule(self, old: Expr, node: Expr) -> Expr:
        if isinstance(old, TupleGetItem) and (whole := self.forms.get(old.tuple_value)):
            self.forms[old] = whole._replace(value=project(whole.value, old.index))
        elif isinstance(old, TupleGetItem) and old.tuple_value in self.problems:
            self.problems[old] = self.problems[old.tuple_value]
        if not (isinstance(old, Call) and isinstance(node, Call) and self.subject.is_plain_call(old)):
            return node
        parts = (part for arg in old.args for part in (arg.fields if isinstance(arg, Tuple) else [arg]))
        floats = list(filter(_is_float, parts))
        if op_name(old) == "qnn.quantize":
            return self.requantized(old) or node
        if op_name(old) != "qnn.dequantize":
            inside = [each for each in floats if each in self.forms or each in self.problems]
            if not inside or not self.constants.issuperset(set(floats).difference(inside)):
                return node
            if problem := next((self.problems[each] for each in inside if each in self.problems), None):
                self.problems[old] = problem
                return node
        try:
            form = self.forms[old] = self.form(old, node, floats)
        except RelayError as error:
            self.problems[old] = RelayError(f"{op_name(old)} has no integer form: {error.message}", old.span)
            return node
        hand_down_span(old, form.value, self.existing)
        if self.use_qat and op_name(old) in _ALONE and all(self.is_quantized_input(each) for each in floats):
            dtype, axis = old.checked_type.dtype, form.grid.axis
            return call("qnn.dequantize", form.value, *form.grid.inputs, out_dtype=dtype, axis=axis)
        return node

    def is_quantized_input(self, old: Expr) -> bool:
        return isinstance(old, Constant) or op_name(self.new[old]) == "qnn.dequantize"

    def requantized(self, old: Call) -> Expr | None:
        data = old.args[0]
        try:
            if data in self.problems:
                raise self.problems[data]
            return on_grid(self.forms[data], self.grid(old), old.checked_type.rank) if data in self.forms else None
        except RelayError as error:
            if self.hard_fail:
                raise error.at(old.span) from None
            return None

    def grid(self, node: Call) -> Grid:
        """That of the integers that a `qnn.quantize` gives or a `qnn.dequantize` takes."""
        require(self.constants.issuperset(node.args[1:]), "a scale or a zero point is not constant")
        integers = node if op_name(node) == "qnn.quantize" else node.args[0]
        scale, zero_point = (_constant(arg).array for arg in node.args[1:])
        return Grid.of(scale, zero_point, integers.checked_type.dtype, node.attrs.axis)

    def target(self, old: Expr) -> Grid | None:
        end = self.ends.get(old)
        grid = self.grid(end) if end else None
        return grid if grid and not grid.is_per_channel else None

    def form(self, old: Call, node: Call, floats: list[Expr]) -> Quantized:
        assert isinstance(old.op, Op)
        name = old.op.name
        if name == "qnn.dequantize":
            is_bias = old in self.constants and old.args[0].checked_type.dtype == "int32"
            return Quantized(node.args[0], self.grid(old), _constant(old) if is_bias else None)
        own = old.op.get_attr("FTVMFakeQuantizationToInteger")
        is_wanted = name not in _OPTIONAL or name in self.optional
        built_in = RULES.get(name) if is_wanted else None
        convert = partial(_by_users_rule, own) if own else required(built_in, "there is no rule for it")
        operands: list[Operand] = [self.forms.get(each) or _constant(each) for each in floats]
        return convert(Site(node, operands, self.target(old)))


def _is_float(node: Expr) -> bool:
    return any(dtypes.is_float(tensor.dtype) for tensor in tensors_in(node.checked_type))


def _constant(node: Expr) -> Constant:
    require(isinstance(node.checked_type, TensorType), "an input is not a tensor")
    return node if isinstance(node, Constant) else Constant(evaluate(node))


def _by_users_rule(rule: Callable[..., Any], site: Site) -> Quantized:
    """TVM's protocol: `rule(call on integers, types of its operands and of itself)` gives a node and its type."""
    operands, types = iter(site.operands), {}
    require(not any(isinstance(arg, Tuple) for arg in site.node.args), "a user's rule cannot take a tuple")
    args = [next(operands) if _is_float(arg) else arg for arg in site.node.args]
    node = site.node.with_children([*(a.value if isinstance(a, Quantized) else a for a in args), site.node.op])
    for value, grid in [*(a[:2] for a in args if isinstance(a, Quantized)), (node, site.target)]:
        if grid:
            types[value] = TensorAffineType(*grid.inputs, grid.dtype, grid.axis)
    try:
        value, ty = rule(node, types)
    except Exception as error:  # As in TVM, any exception is how a rule declines.
        raise RelayError(f"its rule raised {error!r}") from error
    for each in (value, ty.scale, ty.zero_point):
        InferTypeLocal(each)
    return Quantized(value, Grid.of(_constant(ty.scale).array, _constant(ty.zero_point).array, ty.dtype, ty.axis))
