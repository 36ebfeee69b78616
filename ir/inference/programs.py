"""Checking a whole module or expression: callees first, with one solver for all."""

from types import NoneType
from typing import Any

from relay.ir.errors import RelayError, limit_suggestions
from relay.ir.inference.annotation import annotate_types
from relay.ir.inference.checker import Checker
from relay.ir.inference.faults import Faults
from relay.ir.inference.signatures import constructor_type
from relay.ir.inference.solver import Solver
from relay.ir.module import IRModule
from relay.ir.nodes import Expr
from relay.ir.op import OPERATORS
from relay.ir.support.memory import pause_collector
from relay.ir.traversal import reachable
from relay.ir.types import Type


class _Contents(list[object]):
    """All that the types in a module depend on. Definitions are immutable, and compare by identity."""

    def __init__(self, module: IRModule) -> None:
        super().__init__([len(OPERATORS), OPERATORS.replacements])
        self += module.functions.items()
        self += ((header, data.type_vars, data.constructors) for header, data in module.type_definitions.items())

    def __reduce__(self) -> tuple[Any, ...]:
        return NoneType, ()  # Another process may have other operators.


@pause_collector()
def infer_module(module: IRModule) -> IRModule:
    """A copy of `module` in which every node has its type, and omitted annotations are written in.

    A module that it returned, or a copy of one, is not checked again unless it or the table of operators has changed.
    """
    functions = module.functions
    if module.checked != _Contents(module):
        checkers = _check(module, None, Solver())
        functions = {var: annotate_types(checkers[var.name_hint]) for var in module}  # type: ignore[misc]
    typed = IRModule({var.set_type(each.known_type): each for var, each in functions.items()}, module.type_definitions)
    typed.checked = _Contents(typed)
    return typed


@pause_collector()
def infer_expr(expr: Expr, module: IRModule | None = None) -> Expr:
    """`expr` with types, as `infer_module` gives them. It may have free variables, and use the globals of `module`."""
    return annotate_types(_check(module or IRModule(), expr, Solver())[None])


@pause_collector()
@limit_suggestions()
def find_types(program: IRModule | Expr, faults: Faults | None = None) -> dict[Expr, Type]:
    """The types of the nodes of `program`, which is left as it is.

    Given `faults`, it adds to them every error which is not the consequence of another, and raises none.
    """
    solver = Solver(faults.errors if faults else None)
    module, expr = (program, None) if isinstance(program, IRModule) else (IRModule(), program)
    types = {node: ty for each in _check(module, expr, solver, faults).values() for node, ty in each.types.items()}
    for node, ty in types.items():
        if ty.has_holes:
            with solver.report_at(node.span):
                types[node] = solver.resolve(ty)
    return types


def _check(
    module: IRModule, expr: Expr | None, solver: Solver, faults: Faults | None = None
) -> dict[str | None, Checker]:
    """The checkers of all globals, or else of `expr` (under None) and the globals that it uses, once done."""
    checkers: dict[str | None, Checker] = {}
    faults = faults or Faults()
    globals_: dict[str, Checker | None] = dict.fromkeys(faults.broken)

    def callees(name: str | None) -> list[str | None]:
        root = expr if name is None else module[name]
        assert root is not None
        checker = checkers[name] = Checker(root, module, solver, globals_, faults.named.get(name or "", ()))
        if name is not None:
            globals_.setdefault(name, checker)
        return [callee for callee in checker.globals if callee in module]

    for data in module.type_definitions.values():
        for constructor in data.constructors:
            with solver.report_at(constructor.span):
                constructor_type(constructor, module)
    roots: list[str | None] = [var.name_hint for var in module] if expr is None else [None]
    # Callees come first, so that most calls meet a type that is already known.
    for name in reachable(roots, callees):
        checkers[name].check(is_global=name is not None)
    stuck = solver.finish()
    # A fault may have withheld a type from any function that is linked to others, and from all that follows it.
    is_sound = not solver.errors
    used = {name for checker in checkers.values() for name in checker.globals}
    for name, checker in checkers.items():
        stands_alone = not faults.has_gaps and not checker.is_faulty and not checker.globals and name not in used
        if (is_sound or stands_alone) and (var := checker.unknown_input()):
            solver.report(RelayError(f"cannot infer the type of %{var.name_hint}; add an annotation", var.span))
    if stuck and is_sound and not solver.errors:
        solver.report(RelayError(f"cannot infer the type of {stuck.subject}; add an annotation", stuck.span))
    return checkers
