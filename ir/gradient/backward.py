"""The backward sweep over dataflow: typed operator calls, tuples and projections."""

from __future__ import annotations

from collections.abc import Container, Iterable, Mapping, Sequence
from typing import Any, TypeAlias

from relay.ir import dtypes
from relay.ir.attrs import Ints
from relay.ir.build import call, project, tensor_type, tuple_of
from relay.ir.builders import require_declaration
from relay.ir.composite import composites
from relay.ir.composites.shapes import cast_to, fields_of
from relay.ir.errors import RelayError, format_count, require
from relay.ir.gradient.like import map_tensors, refine_type, zeros_like
from relay.ir.gradient.rule import GradientRule, find_expansion, find_rules
from relay.ir.nodes import Call, Constant, Expr, Tuple, TupleGetItem
from relay.ir.op import Op
from relay.ir.traversal import reachable
from relay.ir.types import TensorType, TupleType, Type, types_may_equal

Gradient: TypeAlias = "Expr | dict[int, Gradient]"
"""That of a tuple has only the fields that are not zero."""


class NoRule(RelayError):
    """An operator has no gradient, whatever its sizes are."""


def setting_positions(name: str) -> Sequence[int]:
    """Those of an operator's inputs that stand for attributes, whose values its definition needs."""
    return composites()[name].known if name in composites() else ()


def holds_floats(ty: Type) -> bool:
    if isinstance(ty, TensorType):
        return dtypes.is_float(ty.dtype)
    return any(map(holds_floats, ty.parts))


class BackwardSweep:
    """Carries gradients from `results` back to `sources`. It never looks past a source, or a node of `boundary`.

    If it `may_wait`, an operator whose definition needs sizes that are not known is left to `vjp`.
    """

    def __init__(
        self,
        results: Iterable[Expr],
        sources: Container[Expr],
        boundary: Container[Expr] = (),
        *,
        may_wait: bool = True,
    ) -> None:
        self.sources, self.may_wait = sources, may_wait
        self.gradients: dict[Expr, Gradient] = {}
        self.active: dict[Expr, None] = {}
        """The nodes that vary with the sources, in the order of evaluation."""
        inputs: dict[Expr, Sequence[Expr]] = {}

        def find_inputs(node: Expr) -> Sequence[Expr]:
            return inputs.setdefault(node, () if node in sources or node in boundary else _differentiable_inputs(node))

        for node in reachable(results, find_inputs):
            if node in sources or any(part in self.active for part in inputs[node]):
                self.active[node] = None

    def add(self, node: Expr, gradient: Gradient) -> None:
        """Adds to the gradient of `node`."""
        if node in self.active:
            self.gradients[node] = _add_gradients(self.gradients.get(node), gradient, node.checked_type)

    def run(self) -> dict[Expr, Gradient]:
        """The gradients of the sources that get one."""
        for node in reversed(self.active):
            if node not in self.sources and node in self.gradients:
                self.carry_back(node, self.gradients.pop(node))
        return self.gradients

    def carry_back(self, node: Expr, gradient: Gradient) -> None:
        if isinstance(node, Call):
            self._through_call(node, gradient)
        elif isinstance(node, TupleGetItem):
            self.add(node.tuple_value, {node.index: gradient})
        else:
            assert isinstance(gradient, dict)
            for index, part in gradient.items():
                self.add(node.children[index], part)

    def _through_call(self, node: Call, gradient: Gradient) -> None:
        assert isinstance(node.op, Op)
        name = node.op.name
        try:
            if (rules := find_rules(node)) is not None:
                self._apply(rules, node, densify_gradient(gradient, node))
            else:
                self._through_definition(name, node, gradient)
        except RelayError as error:
            reason = error.message.removeprefix(f"{name}: ")
            kind = NoRule if isinstance(error, NoRule) else RelayError
            raise kind(f"cannot differentiate {name}: {reason}", node.span) from error

    def _through_definition(self, name: str, node: Call, gradient: Gradient) -> None:
        settings = setting_positions(name)
        try:
            if (expansion := find_expansion(node)) is None:
                raise RelayError("its settings must be constants") if settings else NoRule("it has no gradient rule")
            self._through_expansion(expansion, node, gradient)
        except RelayError as error:
            inputs = tuple_of(node.args)
            is_known = inputs.checked_type.is_static and all(isinstance(node.args[at], Constant) for at in settings)
            if is_known or isinstance(error, NoRule) or not self.may_wait:
                raise
            wrt = [at for at, arg in enumerate(node.args) if arg in self.active and at not in settings]
            operands = densify_gradient(gradient, node), inputs, tuple_of(node.args[at] for at in settings)
            parts = call("vjp", *operands, of=name, attributes=list(node.attrs.items()), wrt=wrt)
            for at, part in zip(wrt, fields_of(parts)):
                self.add(node.args[at], part)

    def _apply(self, rules: Mapping[int, GradientRule], node: Call, grad: Expr) -> None:
        for position, rule in rules.items():
            if node.args[position] in self.active:
                self.add(node.args[position], rule(grad, node, *node.args, **node.attrs))

    def _through_expansion(self, expansion: Expr, node: Call, gradient: Gradient) -> None:
        """The value still comes from the call. Of the expansion, only what the rules read is ever computed."""
        inputs = set(reachable(node.args, lambda arg: arg.children if isinstance(arg, Tuple) else ()))
        inner = BackwardSweep([expansion], {each for each in inputs if each in self.active}, inputs, may_wait=False)
        inner.add(expansion, gradient)
        for source, part in inner.run().items():
            self.add(source, part)


def _differentiable_inputs(node: Expr) -> Sequence[Expr]:
    if not isinstance(node, Call):
        return node.children if not isinstance(node, TupleGetItem) or holds_floats(node.checked_type) else ()
    if not holds_floats(node.checked_type):
        return ()
    rules = find_rules(node)
    return node.args if rules is None else [node.args[position] for position in rules]


def _add_gradients(total: Gradient | None, gradient: Gradient, ty: Type) -> Gradient:
    if isinstance(ty, TupleType):
        assert not isinstance(total, Expr)
        total = total or {}
        for index, part in gradient.items() if isinstance(gradient, dict) else enumerate(fields_of(gradient)):
            if holds_floats(ty.fields[index]):
                total[index] = _add_gradients(total.get(index), part, ty.fields[index])
        return total
    assert isinstance(gradient, Expr) and isinstance(ty, TensorType) and not isinstance(total, dict)
    assert tensor_type(gradient).rank == ty.rank
    gradient = refine_type(cast_to(gradient, ty.dtype), ty)
    return gradient if total is None else total + gradient


def densify_gradient(gradient: Gradient | None, value: Expr) -> Expr:
    """The gradient of `value` as an expression of its type."""
    if isinstance(gradient, dict):
        fields = range(len(value.checked_type.fields))
        return tuple_of([densify_gradient(gradient.get(index), project(value, index)) for index in fields])
    return zeros_like(value) if gradient is None else gradient


def _as_constant(value: Any) -> Expr:
    return tuple_of(map(_as_constant, value)) if isinstance(value, tuple) else Constant(value)


def expand_vjp(grad: Expr, inputs: Expr, settings: tuple[Any, ...], of: str, attributes: Any, wrt: Ints) -> Expr:
    """A gradient that waited for sizes, now that they are known."""
    require(inputs.checked_type.is_static, f"the sizes of {inputs.checked_type} must be known")
    # The copies tell apart two inputs that are one node.
    args = [map_tensors(arg, lambda tensor: call("copy", tensor)) for arg in fields_of(inputs)]
    declaration, positions = require_declaration(Op.get(of)), setting_positions(of)
    require(len(args) == len(declaration.inputs), f"{of} {declaration.miscount(len(args))}")
    require(len(settings) == len(positions), f"{of} has {format_count(len(positions), 'setting')}, not {len(settings)}")
    for position, value in zip(positions, settings):
        args[position] = _as_constant(value)
    sources, boundary = {leaf for position in wrt for leaf in _leaves(args[position])}, set(_leaves(tuple_of(args)))
    result = call(of, *args, **dict(attributes))
    fits = types_may_equal(grad.checked_type, result.checked_type, but_for_dtypes=True)
    require(fits, f"grad must be {result.checked_type}")
    sweep = BackwardSweep([result], sources, boundary, may_wait=False)
    sweep.add(result, grad)
    found = sweep.run()
    return tuple_of(
        map_tensors(args[position], lambda leaf: densify_gradient(found.get(leaf), leaf)) for position in wrt
    )


def _leaves(value: Expr) -> list[Expr]:
    return [leaf for field in value.children for leaf in _leaves(field)] if isinstance(value, Tuple) else [value]
