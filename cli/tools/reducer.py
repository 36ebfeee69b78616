"""Shrinks a program while it still shows a fault. Every candidate is well typed, and smaller than the one before."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import suppress
from functools import partial
from itertools import count
from typing import TypeAlias

from relay.cli.tools.cut import make_parameter, resolve_field, with_main
from relay.ir.build import pack_values
from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, If, Let, Match, RefRead, Tuple, Var
from relay.ir.passes.normal_forms.graph_normal_form import ToGraphNormalForm
from relay.ir.rewrites.straight_calls import inline_straight_calls
from relay.ir.scopes import Scopes
from relay.ir.traversal import post_order, rewrite
from relay.ir.types import holds_tensors
from relay.ir.variables import free_vars

Edit: TypeAlias = Callable[[IRModule], IRModule]
_LARGE_CONSTANT = 64
"""In bytes. A larger one is worth replacing by a parameter."""


def steps_of(function: Function) -> list[Expr]:
    """What there is to remove from a function."""
    kinds = Call | If | Match | Let | RefRead
    return [node for node in post_order(function.body) if isinstance(node, kinds) or _is_large(node)]


def _is_large(node: Expr) -> bool:
    return isinstance(node, Constant) and len(node.raw) > _LARGE_CONSTANT


def _size(module: IRModule) -> tuple[int, ...]:
    functions = module.functions.values()
    steps = sum(len(steps_of(function)) for function in functions)
    outputs = len(_outputs(module["main"].body)) if "main" in module else 0
    return steps, len(functions), len(module.type_definitions), outputs, sum(len(each.params) for each in functions)


class Reducer:
    """Tries large edits first, and halves them until no edit of a single step is left to make."""

    def __init__(self, module: IRModule, shows_fault: Callable[[IRModule], bool]) -> None:
        self.best, self.shows_fault = infer_module(module), shows_fault

    def run(self) -> IRModule:
        before = None
        while before is not self.best:
            before = self.best
            while any(map(self.attempt, _whole_edits(self.best))):
                pass
            for var in list(self.best):
                self.shrink(var.name_hint)
        return self.best

    def attempt(self, edit: Edit) -> bool:
        try:
            candidate = infer_module(edit(self.best))
        except RelayError:
            return False
        is_better = _size(candidate) < _size(self.best) and self.shows_fault(candidate)
        self.best = candidate if is_better else self.best
        return is_better

    def steps(self, name: str) -> list[Expr]:
        return steps_of(self.best[name]) if name in self.best else []

    def shrink(self, name: str) -> None:
        width = len(self.steps(name))
        while width:
            width = 0 if width == 1 else (min(width, len(self.steps(name))) + 1) // 2
            start = 0
            while chunk := self.steps(name)[start : start + max(width, 1)]:
                edits = [partial(_bypassed, name, set(chunk), choice) for choice in range(1 if width else 3)]
                # A width of 0 is a last round, for the other ways past each step.
                if not any(map(self.attempt, [partial(_removed, set(chunk)), edits[0]] if width else edits[1:])):
                    start += max(width, 1)


def _whole_edits(module: IRModule) -> Iterator[Edit]:
    """Edits that are not of some steps, the most promising first."""
    yield ToGraphNormalForm()
    if "main" in module:
        main = module["main"]
        yield lambda _: with_main(module, main)
        yield partial(_removed, set(filter(_is_large, steps_of(main))))
        outputs = _outputs(main.body)
        for index in range(len(outputs)) if len(outputs) <= 8 else ():
            yield partial(_returning, outputs[:index] + outputs[index + 1 :])
    for var, function in module.functions.items():
        if var.name_hint != "main":
            if not function.type_params:
                yield partial(with_main, main=Function(function.params, function.body))
            yield partial(_without, var.name_hint)
    yield lambda _: ToGraphNormalForm()(infer_module(inline_straight_calls(module)))
    for header in module.type_definitions:
        yield partial(_without, header)


def _without(name: object, module: IRModule) -> IRModule:
    functions = {var: function for var, function in module.functions.items() if var.name_hint != name}
    return IRModule(functions, {header: data for header, data in module.type_definitions.items() if header is not name})


def _removed(chunk: Collection[Expr], module: IRModule) -> IRModule:
    """Without the steps `chunk` of @main. Their users get parameters, and what only they used becomes a result."""
    main = module["main"]
    taken, numbers = {param.name_hint for param in main.params}, count()
    new: dict[Expr, Expr] = {}

    def replace(old: Expr, node: Expr) -> Expr:
        if old in chunk and holds_tensors(old.checked_type):
            node = make_parameter(old.checked_type, (old.span and old.span.binding_name) or f"p{next(numbers)}", taken)
        return new.setdefault(old, resolve_field(node))

    outputs = [each for each in _outputs(rewrite(main.body, replace)) if each.children]
    scopes, live = Scopes(main), set(post_order(*outputs))
    for old in reversed(scopes.inner[main][0].nodes):
        if isinstance(old, Call | If | Match) and isinstance(new[old], type(old)) and new[old] not in live:
            outputs.insert(0, new[old])
            pending = [new[old]]
            while pending:
                live.add(node := pending.pop())
                pending += (child for child in node.children if child not in live)
    return _returning(outputs, module)


def _outputs(body: Expr) -> list[Expr]:
    return list(body.fields) if isinstance(body, Tuple) else [body]


def _returning(outputs: Sequence[Expr], module: IRModule) -> IRModule:
    """With a @main that gives `outputs`, and has only the parameters that they need."""
    body = pack_values(outputs)
    position: dict[Var, int] = {param: number for number, param in enumerate(module["main"].params)}
    params = sorted(free_vars(body), key=lambda param: position.get(param, -1))
    result = module.copy()
    result["main"] = Function(params, body, attrs=module["main"].attrs)
    return result


def _bypassed(name: str, chunk: Collection[Expr], choice: int, module: IRModule) -> IRModule:
    """With each step of `chunk` replaced by the `choice`th of its operands, branches or arms that has its type."""

    def replace(old: Expr, node: Expr) -> Expr:
        if old in chunk:
            pairs = [(old.body, node.children[-1])] if isinstance(old, Let) else zip(old.children, node.children)
            with suppress(IndexError):
                return [new for part, new in pairs if part.known_type == old.known_type][choice]
        return node

    function = module[name]
    body = rewrite(function.body, replace)
    if name == "main":
        return _returning(_outputs(body), module)
    result = module.copy()
    result[name] = function.with_children([*function.params, body])
    return result
