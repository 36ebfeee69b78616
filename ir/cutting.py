"""A part of a program, as a program of its own."""

from collections.abc import Iterable, Mapping, Sequence

from relay.ir.build import tuple_of
from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Expr, Function, GlobalVar, Let, Tuple, TupleGetItem, Var
from relay.ir.passes.effects import let_values
from relay.ir.traversal import post_order, reachable, rebuilt
from relay.ir.types import RefType, TupleType, Type
from relay.ir.variables import bound_by, free_vars


def cut(module: IRModule, sources: Mapping[Expr, str], sinks: Sequence[Expr]) -> IRModule:
    """A checked module whose @main computes `sinks`, with a parameter of the given name for each of `sources`.

    Those come first, a tuple's as one for each tensor. What else the part needs of the parameters follows.
    """
    order = post_order(*module.functions.values())
    values = let_values(order)

    def needs(node: Expr) -> Sequence[Expr]:
        return () if node in sources else [values[node]] if node in values else node.children

    part = reachable(sinks, needs)
    inside = set(part)
    for node, name in sources.items():
        if node not in inside:
            raise RelayError(f"the part's result does not depend on {name}", node.span)
    bound = {var for node in part if node not in sources for var in bound_by(node)}
    outer_lets = [node for node in part if isinstance(node, Var) and node in values and node not in bound]
    for var in outer_lets:
        if isinstance(var.known_type, RefType):
            raise RelayError(f"the part uses the reference %{var.name_hint}, which the rest may write to", var.span)

    taken = {node.name_hint for node in part if isinstance(node, Var) and node not in values}
    new: dict[Expr, Expr] = {node: parameter_for(node.checked_type, name, taken) for node, name in sources.items()}
    entering = [param for node in sources for param in free_vars(new[node])]
    for node in part:
        if node not in sources:
            again = rebuilt(node, new)
            new[node] = unpacked(again) if isinstance(node, TupleGetItem) and node.tuple_value in sources else again
    body = new[sinks[0]] if len(sinks) == 1 else tuple_of(new[sink] for sink in sinks)
    for var in reversed(outer_lets):
        body = Let(var, new[values[var]], body)
    position = {node: number for number, node in enumerate(order)}
    others = sorted(set(free_vars(body)) - set(entering), key=position.__getitem__)
    return with_main(module, Function([*entering, *others], body))


def parameter_for(ty: Type, name: str, taken: set[str]) -> Expr:
    """A new variable, or a tuple of them, so that a file of tensors can give it. Its name joins those `taken`."""
    if isinstance(ty, TupleType):
        return tuple_of(parameter_for(field, f"{name}.{index}", taken) for index, field in enumerate(ty.fields))
    name = f"v{name}" if name[:1].isdigit() else name
    while name in taken:
        name += "_"
    taken.add(name)
    return Var(name, ty)


def unpacked(node: Expr) -> Expr:
    """`node`, or for a field of a tuple that is written out, that field."""
    if isinstance(node, TupleGetItem) and isinstance(node.tuple_value, Tuple):
        return node.tuple_value[node.index]
    return node


def with_main(module: IRModule, main: Function, kept: Iterable[str] = ()) -> IRModule:
    """A checked module of `main`, and of what it and the functions `kept` use of `module`."""

    def used(function: Function) -> list[str]:
        return [node.name_hint for node in post_order(function) if isinstance(node, GlobalVar) and node in module]

    names = set(reachable([*kept, *used(main)], lambda name: used(main if name == "main" else module[name])))
    functions = {var.name_hint: module[var] for var in module if var.name_hint in names}
    return infer_module(IRModule(functions | {"main": main}, module.type_definitions))
