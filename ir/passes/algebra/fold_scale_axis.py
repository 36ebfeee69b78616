"""Moves a multiplication by one factor for each channel into the weights of a convolution or `nn.dense`.

The channels of a tensor lie along one axis, or along two in a layout with blocks. A factor passes through a sum if the
other term is scaled to match, and through `nn.relu` if it is positive.
"""

from functools import cached_property
from math import inf
from typing import Any, NamedTuple

from relay.ir import dims, dtypes
from relay.ir.analysis.calls import match_call, permute_operands, rebuild_call
from relay.ir.attrs import Ints
from relay.ir.build import along_axis, call
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr
from relay.ir.op import Fusion, declaration_of, op_name
from relay.ir.ops.layout import parse_layout
from relay.ir.passes.cleanup.fold_constants import Folder
from relay.ir.passes.rewriter import FunctionInfo, Rewriter, rewrite_module
from relay.ir.passes.table import register_pass
from relay.ir.tensor import Array

_PRODUCTS = ("nn.conv1d", "nn.conv2d", "nn.conv3d", "nn.dense")
_RECTIFIERS = ("nn.relu", "nn.leaky_relu")
_SUMS = ("add", "subtract")
_ANY, _INVERTIBLE, _POSITIVE = range(3)
"""What a path asks of a factor."""
_MOST_GAIN = 1e15
"""The most by which the tensors on a path are scaled, up or down."""


@register_pass(opt_level=3)
def BackwardFoldScaleAxis(module: IRModule) -> IRModule:
    """Moves a factor for each channel into the weights of the convolutions and `nn.dense`s before it."""
    return rewrite_module(module, _Backward)


@register_pass(opt_level=3)
def ForwardFoldScaleAxis(module: IRModule) -> IRModule:
    """Moves a factor for each channel into the weights of the convolutions and `nn.dense`s after it."""
    return rewrite_module(module, _Forward)


@register_pass(opt_level=3)
def FoldScaleAxis(module: IRModule) -> IRModule:
    """`BackwardFoldScaleAxis`, `ForwardFoldScaleAxis` and `FoldConstant`."""
    for step in (_Backward, _Forward, Folder):
        module = rewrite_module(module, step)
    return module


class _Path(NamedTuple):
    """A way from a tensor to weights that can take a factor along its `axes`."""

    axes: Ints
    needs: int = _ANY
    least: float = 0
    greatest: float = inf
    """The sizes of a factor with which all that is scaled on the way stays within the range of its dtype."""

    def tighten(self, needs: int = _ANY, least: float = 0, greatest: float = inf) -> "_Path":
        return _Path(self.axes, max(self.needs, needs), max(self.least, least), min(self.greatest, greatest))


def _both(first: _Path | None, second: _Path | None) -> _Path | None:
    return first.tighten(*second[1:]) if first and second and first.axes == second.axes else None


def _is_cramped(node: Expr) -> bool:
    """Whether ordinary numbers come near the ends of its dtype's range, so that unknown ones cannot be scaled."""
    return node.checked_type.dtype == "float16"


def _constant_values(node: Expr) -> Array | None:
    """The elements of a constant, or of a view of one."""
    while view := match_call(node, "reshape", "expand_dims", "squeeze", "transpose"):
        node = view.args[0]
    return node.array.astype("float64") if isinstance(node, Constant) else None


def _path_to_weight(product: Call, axes: tuple[Ints, Ints]) -> _Path | None:
    """No weight may overflow, and the largest of each channel must keep its precision."""
    weight = product.args[1]
    if not isinstance(weight, Constant):
        return None if _is_cramped(weight) else _Path(axes[0])
    others = tuple(axis for axis in range(weight.array.ndim) if axis not in axes[1])
    sizes, limits = abs(weight.array).max(others, initial=0).astype("float64"), _limits(weight)
    if not sizes.any():
        return _Path(axes[0])
    least = float(limits.smallest_normal) / float(sizes[sizes != 0].min())
    return _Path(axes[0], _ANY, min(least, 1), float(limits.max) / float(sizes.max()))


def _term_gains(term: Expr) -> tuple[float, float]:
    """The least and the greatest number by which a term may be multiplied, when the other term of its sum is."""
    if (values := _constant_values(term)) is None:
        return (1, 1) if _is_cramped(term) else (0, inf)
    sizes, limits = abs(values[values != 0]), _limits(term)
    if not sizes.size:
        return 0, inf
    headroom = float(limits.max) * float(limits.eps) / 4  # Less than this can be added to any finite number.
    return min(float(limits.smallest_normal) / float(sizes.min()), 1), max(headroom / float(sizes.max()), 1)


def _limits(node: Expr) -> Any:
    from ml_dtypes import finfo

    return finfo(dtypes.to_numpy(node.checked_type.dtype))


def _axes_called(layout: str, letter: str) -> Ints:
    letters = parse_layout(layout).letters
    return tuple(letters.index(each) for each in (letter, letter.lower()) if each in letters)


def _count(tensor: Expr, axes: Ints) -> dims.Dim:
    return dims.product(tensor.checked_type.shape[axis] for axis in axes)


def _channel_axes(node: Expr, *, of_result: bool) -> tuple[Ints, Ints] | None:
    """The axes of a product's result or data, and those of its weight that match them one to one."""
    if not (product := match_call(node, *_PRODUCTS)):
        return None
    (data, weight), attrs = product.args, product.attrs
    tensor, dtype = node if of_result else data, node.checked_type.dtype
    if not dtypes.is_float(dtype) or dtype not in dtypes.RUNNABLE:
        return None
    if {data.checked_type.dtype, weight.checked_type.dtype} != {dtype}:
        return None
    axes: tuple[Ints, Ints] = (tensor.checked_type.rank - 1,), (0 if of_result else 1,)
    if op_name(node) != "nn.dense":
        is_depthwise = attrs.groups > 1 and _count(weight, _axes_called(attrs.kernel_layout, "I")) == 1
        layout = (of_result and attrs.out_layout) or attrs.data_layout
        axes = _axes_called(layout, "C"), _axes_called(attrs.kernel_layout, "O" if of_result or is_depthwise else "I")
    count, is_in_order = _count(tensor, axes[0]), all(each == tuple(sorted(each)) for each in axes)
    return axes if is_in_order and isinstance(count, int) and count == _count(weight, axes[1]) else None


def _is_per_channel(operand: Expr, tensor: Expr, axes: Ints) -> bool:
    """Whether `operand` is a scalar, or has one element for each channel of `tensor` and broadcasts so."""
    shape, full = operand.checked_type.shape, tensor.checked_type.shape
    wanted = tuple(size if axis in axes else 1 for axis, size in enumerate(full))
    return not shape or (len(full) - len(shape) <= axes[0] and (1,) * (len(full) - len(shape)) + shape == wanted)


def _carrying_term(node: Call, axes: Ints) -> int | None:
    """The position of the first term of a sum that has its type, and to which one number for each channel is added."""
    for position, (term, other) in enumerate(permute_operands(node)):
        if term is not other and term.known_type == node.known_type and _is_per_channel(other, term, axes):
            return position
    return None


def _spread(factor: Expr, tensor: Expr, axes: Ints) -> Expr:
    """A factor that has only the axes of the channels, shaped to broadcast against `tensor`."""
    shape = tensor.checked_type.shape
    if len(axes) == factor.checked_type.rank == 1:
        return along_axis(factor, axes[0], len(shape))
    return call("reshape", factor, newshape=[size if axis in axes else 1 for axis, size in enumerate(shape)])


def _can_take(path: _Path, factor: Expr) -> bool:
    if (values := _constant_values(factor)) is None:
        return path.needs == _ANY and not _is_cramped(factor)
    sizes = abs(values)
    if path.needs >= _INVERTIBLE:
        path = path.tighten(least=1 / _MOST_GAIN, greatest=_MOST_GAIN)
    is_in_range = ((path.least <= sizes) & (sizes <= path.greatest) & (sizes < inf)) | ((sizes == 0) & (not path.needs))
    return bool(is_in_range.all() and (path.needs < _POSITIVE or (values > 0).all()))


class _Folder(Rewriter):
    @cached_property
    def fixed(self) -> set[Expr]:
        """What cheap operators compute from constants and parameters alone. It can be used anywhere in the function."""
        found: set[Expr] = set(self.info.function.params)
        for node in self.info.order:
            declaration = declaration_of(node) if self.info.is_plain_call(node) else None
            is_cheap = declaration and declaration.fusion <= Fusion.INJECTIVE and found.issuperset(node.operands)
            if is_cheap or isinstance(node, Constant):
                found.add(node)
        return found

    def factor(self, operand: Expr, tensor: Expr, path: _Path | None) -> Expr | None:
        """`operand` with only the axes of the channels, if `path` can take it as a factor of `tensor`."""
        if not (path and operand in self.fixed and _is_per_channel(operand, tensor, path.axes)):
            return None
        if not _can_take(path, operand):
            return None
        shape, rank = tensor.checked_type.shape, operand.checked_type.rank
        if not rank:
            return call("broadcast_to", operand, shape=[shape[axis] for axis in path.axes])
        others = [axis for axis in range(rank) if axis + len(shape) - rank not in path.axes]
        return call("squeeze", operand, axis=others) if others else operand

    def with_scaled_weight(self, node: Call, factor: Expr, *, of_result: bool) -> Expr:
        (data, weight), axes = node.args, _channel_axes(node, of_result=of_result)
        assert axes
        return rebuild_call(node, [data, call("multiply", weight, _spread(factor, weight, axes[1]))])


class _Backward(_Folder):
    def __init__(self, info: FunctionInfo) -> None:
        super().__init__(info)
        calls = [node for node in info.order if isinstance(node, Call) and info.is_plain_call(node)]
        self.paths: dict[Expr, _Path] = {}
        for node in calls:
            if info.use_counts[node] == 1 and (path := self.path_from(node)):
                self.paths[node] = path
        self.factors: dict[Expr, Expr] = {}
        """What the result of each node on a path is to be multiplied by."""
        self.folded: dict[Expr, Expr] = {}
        for node in reversed(calls):
            if node in self.factors and op_name(node) not in _PRODUCTS:
                self.factors |= dict.fromkeys(self.carriers(node), self.factors[node])
            for tensor, operand in permute_operands(node) if op_name(node) == "multiply" else ():
                if factor := self.factor(operand, tensor, self.paths.get(tensor)):
                    self.factors[tensor], self.folded[node] = factor, tensor

    def carriers(self, node: Call) -> list[Expr]:
        operands = node.args if op_name(node) in _SUMS else node.args[:1]
        return [arg for arg in operands if arg in self.paths and arg.known_type == node.known_type]

    def path_from(self, node: Call) -> _Path | None:
        if axes := _channel_axes(node, of_result=True):
            return _path_to_weight(node, axes)
        if not match_call(node, *_RECTIFIERS, *_SUMS, "nn.bias_add") or not (carriers := self.carriers(node)):
            return None
        path = self.paths[carriers[0]]
        if _is_cramped(node) and (len(carriers) == 2 or op_name(node) == "nn.leaky_relu"):
            path = path.tighten(greatest=1)  # Its operands may be far larger than its result.
        if op_name(node) in _RECTIFIERS:
            return path.tighten(_POSITIVE)
        if len(carriers) == 2:
            return _both(path, self.paths[carriers[1]])
        other = node.args[1] if node.args[0] is carriers[0] else node.args[0]
        path = path.tighten(greatest=_term_gains(other)[1])
        if op_name(node) == "nn.bias_add":
            return path if path.axes == (node.attrs.axis % node.checked_type.rank,) else None
        return path if _is_per_channel(other, node, path.axes) else None

    def rule(self, old: Expr, node: Expr) -> Expr:
        if old in self.folded:
            return self.new[self.folded[old]]
        if old not in self.factors:
            return node
        assert isinstance(old, Call) and isinstance(node, Call)
        factor, carriers = self.factors[old], self.carriers(old)
        if op_name(old) in _PRODUCTS:
            return self.with_scaled_weight(node, factor, of_result=True)
        if op_name(old) != "nn.bias_add":
            factor = _spread(factor, old, self.paths[old].axes)
        return rebuild_call(
            node, [self.new[a] if a in carriers else call("multiply", self.new[a], factor) for a in old.args]
        )


class _Forward(_Folder):
    def __init__(self, info: FunctionInfo) -> None:
        super().__init__(info)
        self.paths: dict[Expr, _Path | None] = {}
        """The path that all the uses of a node have in common."""
        for node in reversed(info.order):
            for position, child in enumerate(node.children):
                path = self.path_into(node, position)
                self.paths[child] = _both(path, self.paths.get(child, path))
        self.factors: dict[Expr, Expr] = {}
        """What the replacement of each node on a path has yet to be multiplied by."""

    def path_into(self, node: Expr, position: int) -> _Path | None:
        if not (isinstance(node, Call) and self.info.is_plain_call(node)):
            return None
        if position == 0 and (axes := _channel_axes(node, of_result=False)):
            return _path_to_weight(node, axes)
        if not (path := self.paths.get(node)) or position >= len(node.args):
            return None
        if op_name(node) in _RECTIFIERS:
            return path.tighten(_POSITIVE)
        if op_name(node) in _SUMS and _carrying_term(node, path.axes) == position:
            least, greatest = _term_gains(node.args[1 - position])  # That term is divided by the factor.
            return path.tighten(_INVERTIBLE, 1 / greatest, 1 / least if least else inf)
        return None

    def rule(self, old: Expr, node: Expr) -> Expr:
        if not (isinstance(old, Call) and isinstance(node, Call) and self.info.is_plain_call(old)):
            return node
        path = self.paths[old]
        for tensor, operand in permute_operands(old) if op_name(old) == "multiply" else ():
            if tensor.known_type == old.known_type and (factor := self.factor(operand, tensor, path)):
                self.factors[old] = factor
                return self.new[tensor]
        if not (factor := next((self.factors[arg] for arg in old.args if arg in self.factors), None)):
            return node
        if op_name(old) in _PRODUCTS:
            return self.with_scaled_weight(node, factor, of_result=False)
        assert path
        self.factors[old], factor = factor, _spread(factor, old, path.axes)
        return rebuild_call(
            node, [self.new[a] if a in self.factors else call("divide", self.new[a], factor) for a in old.args]
        )
