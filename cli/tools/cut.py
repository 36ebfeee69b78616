"""A part of a program, as a program of its own."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import TypeGuard

from relay.ir.analysis.call_graph import list_callees
from relay.ir.analysis.effects import Effects
from relay.ir.build import pack_values, tuple_of, with_lets
from relay.ir.errors import RelayError
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Expr, Function, GlobalVar, RefRead, RefWrite, Tuple, TupleGetItem, Var
from relay.ir.op import Fusion, Op, op_name
from relay.ir.traversal import post_order, reachable, rebuild_node
from relay.ir.types import TupleType, Type
from relay.ir.variables import bound_by, free_vars, let_values

_IN_A_FUNCTION = "is inside a function that may run more than once"


def cut(module: IRModule, sources: Mapping[Expr, str], sinks: Sequence[Expr], *, from_main: bool = False) -> IRModule:
    """A checked module whose @main computes `sinks`, with a parameter of the given name for each of `sources`.

    Those come first, a tuple's as one for each tensor. What else the part needs of the parameters follows. Unless
    `from_main`, they may be those of a loop or a function in which the whole part lies.
    """
    order = post_order(*module.functions.values())
    values, users = let_values(order), _users(module, order)
    has_writes = any(isinstance(node, RefWrite) for node in order)
    same = {} if has_writes else _opened(module, users, [*sources, *sinks])
    readers = _find_shape_readers(sources, sinks, values)
    same |= {reader.args[0]: twin for reader, twin in readers.items() if twin is not None}

    def needs(node: Expr) -> Sequence[Expr]:
        return [same[node]] if node in same else [values[node]] if node in values else node.children

    part = reachable(sinks, lambda node: () if node in sources else needs(node))
    inside = set(part)
    closures = [node for node in part if isinstance(node, Function)]
    for node, name in sources.items():
        later = reachable(users[node], lambda user: () if user in sources else users[user])
        if node not in inside and inside.isdisjoint(user for user in later if user not in sources):
            raise RelayError(f"the part's result does not depend on {name}", node.span)
        before = set(reachable([node], needs))
        if node not in inside or any(before.intersection(each.params) for each in closures if each not in before):
            raise RelayError(f"{name} {_IN_A_FUNCTION}, so the part must end there too", node.span)
    bound = {var for node in part if node not in sources for var in bound_by(node)}
    outer_lets = [node for node in part if isinstance(node, Var) and node in values and node not in bound]

    taken = {node.name_hint for node in part if isinstance(node, Var) and node not in values and node not in same}
    new: dict[Expr, Expr] = {
        node: make_parameter(node.checked_type, name.removeprefix("%").strip('"'), taken)
        for node, name in sources.items()
    }
    entering = [param for node in sources for param in free_vars(new[node])]
    for node in (node for node in part if node not in sources):
        again = new[same[node]] if node in same else rebuild_node(node, new)
        new[node] = resolve_field(again) if isinstance(node, TupleGetItem) and node.tuple_value in sources else again
    body = with_lets([(var, new[values[var]]) for var in outer_lets], pack_values([new[sink] for sink in sinks]))
    position = {node: number for number, node in enumerate(order)}
    others = sorted(set(free_vars(body)) - set(entering), key=position.__getitem__)
    if from_main and (strays := [var for var in others if var not in module["main"].params]):
        raise RelayError(f"%{strays[0].name_hint} {_IN_A_FUNCTION}, so it has no single value", strays[0].span)
    result = with_main(module, Function([*entering, *others], body))
    if has_writes and any(isinstance(node, RefRead) for node in post_order(*result.functions.values())):
        effects, earlier = Effects(module), set(order[: max(map(position.__getitem__, sinks), default=0)])
        for node in post_order(module["main"]):
            if node in effects and node in earlier and node not in inside:
                raise RelayError("the part reads a reference, and leaves out this, which may write to it", node.span)
    return result


def find_entering_shapes(module: IRModule, sources: Collection[Expr], sinks: Sequence[Expr]) -> list[Expr]:
    """The shapes that should be sources too, so that the part does not compute an earlier tensor to measure it."""
    readers = _find_shape_readers(sources, sinks, let_values(post_order(*module.functions.values())))
    return [reader for reader, twin in readers.items() if twin is None and reader.args[0] not in module["main"].params]


def _find_shape_readers(
    sources: Collection[Expr], sinks: Sequence[Expr], values: Mapping[Expr, Expr]
) -> dict[Call, Expr | None]:
    """The part's calls that need only the shape of a tensor before it, each with a source of that shape if one is."""

    def needs(node: Expr) -> Sequence[Expr]:
        return [values[node]] if node in values else node.children

    def measures_before(node: Expr) -> TypeGuard[Call]:
        return op_name(node) in ("shape_of", "ndarray_size") and node.children[0] in before and node not in sources

    before = set(reachable(sources, needs)).difference(sources)
    part = reachable(sinks, lambda node: () if node in sources or measures_before(node) else needs(node))
    twins, inside = {_find_shape_origin(node): node for node in sources}, set(part)
    readers = (node for node in part if measures_before(node) and node.args[0] not in inside)
    return {reader: twins.get(_find_shape_origin(reader.args[0])) for reader in readers}


def _find_shape_origin(node: Expr) -> Expr:
    """The first of the chain of elementwise calls that ends in `node`, all of which have one shape."""
    while isinstance(node, Call) and isinstance(node.op, Op) and node.op.declaration and node.args:
        shapes = [getattr(each.known_type, "shape", None) for each in (node, node.args[0])]
        if node.op.declaration.fusion is not Fusion.ELEMENTWISE or shapes[0] is None or shapes[0] != shapes[1]:
            break
        node = node.args[0]
    return node


def _users(module: IRModule, order: Sequence[Expr]) -> dict[Expr, list[Expr]]:
    """The nodes that have each node as a child. A global function's name counts as the function."""
    users: dict[Expr, list[Expr]] = defaultdict(list)
    for node in order:
        for child in node.children:
            users[module[child] if isinstance(child, GlobalVar) and child in module else child].append(node)
    return users


def _opened(module: IRModule, users: Mapping[Expr, list[Expr]], ends: Sequence[Expr]) -> dict[Expr, Expr]:
    """What calls and parameters stand for, if the functions that hold `ends` and are called once are inlined."""
    same: dict[Expr, Expr] = {}
    for function in reachable(ends, users.__getitem__):
        if isinstance(function, Function) and not function.type_params and function is not module["main"]:
            match users[function]:
                case [Call(op=op) as call] if op is function or (isinstance(op, GlobalVar) and module[op] is function):
                    same[call] = function.body
                    same.update(zip(function.params, call.args))
    return same


def make_parameter(ty: Type, name: str, taken: set[str]) -> Expr:
    """A new variable, or a tuple of them, so that a file of tensors can give it. Its name joins those `taken`."""
    if isinstance(ty, TupleType):
        return tuple_of(make_parameter(field, f"{name}.{index}", taken) for index, field in enumerate(ty.fields))
    name = f"v{name}" if name[:1].isdigit() else name
    while name in taken:
        name += "_"
    taken.add(name)
    return Var(name, ty)


def resolve_field(node: Expr) -> Expr:
    """`node`, or for a field of a tuple that is written out, that field."""
    if isinstance(node, TupleGetItem) and isinstance(node.tuple_value, Tuple):
        return node.tuple_value[node.index]
    return node


def with_main(module: IRModule, main: Function) -> IRModule:
    """A checked module of `main`, and of what it uses of `module`."""

    def used(function: Function) -> list[str]:
        return [name for name in list_callees(function) if name in module]

    names = set(reachable(used(main), lambda name: used(main if name == "main" else module[name])))
    functions = {var.name_hint: module[var] for var in module if var.name_hint in names}
    return infer_module(IRModule(functions | {"main": main}, module.type_definitions))
