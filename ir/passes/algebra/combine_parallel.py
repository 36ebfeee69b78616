"""Combines products that share their data into one, with the elementwise operators that follow all of them."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from itertools import accumulate

from relay.ir.analysis.calls import BINARY, is_unary, match_call, rebuild_call
from relay.ir.analysis.effects import Effects
from relay.ir.build import call, project, tuple_of
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr
from relay.ir.op import op_name
from relay.ir.ops.layout import parse_layout
from relay.ir.passes.pipeline.manager import map_functions
from relay.ir.passes.rewriter import FunctionInfo
from relay.ir.passes.table import register_pass
from relay.ir.traversal import hand_down_span, reachable, rebuild_node


@register_pass(opt_level=4)
def CombineParallelConv2D(module: IRModule, min_num_branches: int = 3) -> IRModule:
    """Combines `nn.conv2d`s that differ only in their weights, and slices the channels of the result."""
    return _combine_parallel(module, "nn.conv2d", _SideBySide, min_num_branches)


@register_pass(opt_level=4)
def CombineParallelDense(module: IRModule, min_num_branches: int = 3, to_batch: bool = True) -> IRModule:
    """Combines `nn.dense`s of one input into an `nn.batch_matmul`, or without `to_batch` into a wider `nn.dense`."""
    return _combine_parallel(module, "nn.dense", _Batched if to_batch else _SideBySide, min_num_branches)


@register_pass(opt_level=4)
def CombineParallelBatchMatmul(module: IRModule, min_num_branches: int = 3) -> IRModule:
    """Combines `nn.batch_matmul`s with one first input, and slices the last axis of the result."""
    return _combine_parallel(module, "nn.batch_matmul", _SideBySide, min_num_branches)


def _axes(product: Call) -> tuple[int, int] | None:
    """The axes of the weight and of the result along which products are put side by side. The latter is negative."""
    attrs = product.attrs
    if op_name(product) == "nn.dense":
        return 0, -1
    if op_name(product) == "nn.batch_matmul":
        return (1 if attrs.transpose_b else 2), -1
    weight, result = parse_layout(attrs.kernel_layout), parse_layout(attrs.out_layout or attrs.data_layout)
    is_plain = attrs.groups == 1 and not weight.blocks and not result.blocks
    return (weight.letters.index("O"), result.letters.index("C") - 4) if is_plain else None


def _without(shape: tuple[object, ...], axis: int) -> tuple[object, ...]:
    return shape[:axis] + shape[axis:][1:]


class _SideBySide:
    """The branches of a group, as far as they have been combined into `result`, as one wider product."""

    def __init__(self, products: Sequence[Call]) -> None:
        first, axes = products[0], _axes(products[0])
        assert axes
        self.name, self.axis = op_name(first), axes[1]
        self.sizes = [product.checked_type.shape[self.axis] for product in products]
        weight = call("concatenate", tuple_of(product.args[1] for product in products), axis=axes[0])
        width = {key: sum(self.sizes) for key in ("channels", "units") if key in first.attrs}
        self.result = rebuild_call(first, [first.args[0], weight], **width)

    @staticmethod
    def key(product: Call) -> Hashable:
        """What the products of a group have in common, besides their data. None if this one cannot be combined."""
        axes, weight = _axes(product), product.args[1].checked_type
        attrs = tuple(entry for entry in product.attrs.items() if entry[0] not in ("channels", "units"))
        return axes and (attrs, weight.dtype, _without(weight.shape, axes[0]))

    def operand(self, step: Call, operands: Sequence[Expr]) -> Expr | None:
        """What stands for the second operands of the branches' next steps, of which `step` is the first."""
        if op_name(step) == "nn.bias_add":
            rank = step.checked_type.rank
            return call("concatenate", tuple_of(operands)) if step.attrs.axis % rank == self.axis % rank else None
        if self.name == "nn.dense":
            operands = list(map(self.widen_operand, operands, self.sizes))
        shapes = [operand.checked_type.shape for operand in operands]
        if any(len(shape) < -self.axis or shape[self.axis] != size for shape, size in zip(shapes, self.sizes)):
            return None
        if len({_without(shape, self.axis) for shape in shapes}) > 1:
            return None
        axis = self.axis if self.name == "nn.batch_matmul" else self.axis + len(shapes[0])  # As TVM writes it.
        return call("concatenate", tuple_of(operands), axis=axis)

    @staticmethod
    def widen_operand(operand: Expr, size: int) -> Expr:
        if not operand.checked_type.rank:
            operand = call("expand_dims", operand, axis=-1)
        shape = operand.checked_type.shape
        return call("repeat", operand, repeats=size, axis=len(shape) - 1) if shape[-1] == 1 != size else operand

    def parts(self) -> Sequence[Expr]:
        whole = self.result.checked_type.rank + self.axis
        piece = partial(call, "strided_slice", self.result, strides=[1] * (whole + 1), slice_mode="size")
        starts = accumulate(self.sizes, initial=0)
        return [piece(begin=[0] * whole + [start], end=[-1] * whole + [n]) for start, n in zip(starts, self.sizes)]


class _Batched:
    """The same, as one batch of products."""

    def __init__(self, products: Sequence[Call]) -> None:
        self.count = len(products)
        stacks = (call("stack", tuple_of(product.args[n] for product in products)) for n in (0, 1))
        self.result = call("nn.batch_matmul", *stacks, out_dtype=products[0].attrs.out_dtype, transpose_b=True)

    @staticmethod
    def key(product: Call) -> Hashable:
        data, weight = (arg.checked_type for arg in product.args)
        return (weight, product.attrs.out_dtype) if data.rank == 2 and data.is_static else None

    def operand(self, step: Call, operands: Sequence[Expr]) -> Expr | None:
        missing = 2 - operands[0].checked_type.rank
        if len({operand.known_type for operand in operands}) > 1 or missing < 0 or op_name(step) == "nn.bias_add":
            return None
        matrices = [call("expand_dims", each, axis=0, num_newaxis=missing) if missing else each for each in operands]
        return call("stack", tuple_of(matrices))

    def parts(self) -> Sequence[Expr]:
        pieces = call("split", self.result, indices_or_sections=self.count)
        return [call("squeeze", project(pieces, n), axis=[0]) for n in range(self.count)]


_Combination = _SideBySide | _Batched


def _combine_parallel(module: IRModule, name: str, kind: type[_Combination], least: int) -> IRModule:
    effects = Effects(infer_module(module))
    return map_functions(
        effects.module, lambda function: _Combiner(FunctionInfo(function, effects), name).run(kind, max(least, 2))
    )


class _Combiner:
    def __init__(self, info: FunctionInfo, name: str) -> None:
        self.info, self.name = info, name
        self.position = {node: n for n, node in enumerate(info.order)}
        self.user = {child: node for node in info.order for child in node.children}
        self.ordered: set[Expr] = set()
        """What depends on a product or on an effect, and so cannot be computed sooner than it is."""
        for node in info.order:
            if op_name(node) == name or node in info.effects or not self.ordered.isdisjoint(node.children):
                self.ordered.add(node)

    def is_ready(self, operand: Expr, first: Expr) -> bool:
        """Whether a combination can use `operand` where the `first` product of its group stands."""
        is_early = operand not in self.ordered or self.position[operand] < self.position[first]
        return is_early and operand.checked_type.is_static

    def groups(self, key_of: Callable[[Call], Hashable]) -> list[list[Call]]:
        groups: dict[Hashable, list[Call]] = defaultdict(list)
        for node in self.info.order:
            product = match_call(node, self.name) if self.info.is_plain_call(node) else None
            if product and (key := key_of(product)):
                group = groups[product.args[0], self.info.scopes.home[node], key]
                if self.is_ready(product.args[1], group[0] if group else node):
                    group.append(product)
        return list(groups.values())

    def extend_combination(self, combination: _Combination, ends: Sequence[Call], first: Call) -> list[Call] | None:
        """Adds the branches' next steps to the combination and gives them, if they are all alike."""
        info, home = self.info, self.info.scopes.home
        users = [self.user[end] for end in ends if info.use_counts[end] == 1]
        steps = [user for user in users if isinstance(user, Call) and info.is_plain_call(user)]
        forms = {
            (step.op, step.attrs, step.args.index(end), home[step])
            for step, end in zip(steps, ends)
            if end in step.args
        }
        if len(steps) < len(ends) or len(forms) > 1 or home[steps[0]] is not home[first]:
            return None
        args: list[Expr] = [combination.result]
        if not is_unary(steps[0]):
            side = steps[0].args.index(ends[0])
            adds_bias = side == 0 and match_call(steps[0], "nn.bias_add")
            if not (adds_bias or match_call(steps[0], *BINARY)):
                return None
            operands = [step.args[1 - side] for step in steps]
            if not all(self.is_ready(each, first) for each in operands):
                return None
            if (operand := combination.operand(steps[0], operands)) is None:
                return None
            args.insert(1 - side, operand)
        combination.result = rebuild_call(steps[0], args)
        return steps

    def run(self, kind: type[_Combination], least: int) -> Expr:
        replacements: dict[Expr, Expr] = {}
        existing = set(self.info.order)
        for ends in self.groups(kind.key):
            if len(ends) >= least:
                combination, first = kind(ends), ends[0]
                while steps := self.extend_combination(combination, ends, first):
                    ends = steps
                for end, part in zip(ends, combination.parts()):
                    replacements[end] = hand_down_span(end, part, existing)
        # A replacement is made of old nodes, which may have replacements of their own.
        root: Expr = self.info.function
        new: dict[Expr, Expr] = {}
        for node in reachable([root], lambda node: (replacements[node],) if node in replacements else node.children):
            new[node] = new[replacements[node]] if node in replacements else rebuild_node(node, new)
        return new[root]
