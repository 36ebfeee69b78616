"""The Prelude: definitions that every program may use without declaring them. It is read only when one is used."""

import re
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from relay.ir import dtypes, hooks
from relay.ir.analysis.call_graph import list_callees
from relay.ir.module import IRModule
from relay.ir.nodes import Constructor, Expr, Function, GlobalVar, Match, Var
from relay.ir.patterns import Pattern, PatternConstructor, PatternTuple
from relay.ir.traversal import post_order, reachable, rewrite
from relay.ir.types import GlobalTypeVar, Type, TypeCall

_TENSOR_NAME = re.compile(rf"\w*tensor\w*?_({'|'.join(dtypes.RUNNABLE)})(?:_t)?")


@cache
def load_library(dtype: str | None = None) -> IRModule:
    """Lists, options and trees; with a dtype, also the tensor arrays of that dtype."""
    name = "prelude.relay" if dtype is None else "tensor_array.relay"
    text = Path(__file__).with_name(name).read_text(encoding="utf-8-sig")
    if dtype is None:
        return hooks.parse_program(text, name, use_prelude=False)[0]
    return hooks.parse_program(text.replace("DTYPE", dtype), name, load_library(), use_prelude=False)[0]


def load_library_for(name: str) -> IRModule:
    """The part of the Prelude that would define `name`."""
    tensor_name = _TENSOR_NAME.fullmatch(name)
    return load_library(tensor_name[1]) if tensor_name else load_library()


def find_constructor(name: str) -> Constructor | None:
    if "." in name:
        return None
    definitions = load_library_for(name).type_definitions.values()
    return next((each for data in definitions for each in data.constructors if each.name_hint == name), None)


def link(module: IRModule, functions: Iterable[str] = (), types: Iterable[GlobalTypeVar] = ()) -> None:
    """Adds to `module` those of the named definitions that it lacks and the Prelude has, and all that they use."""
    own = {var.name_hint for var in module if not is_from_prelude(module[var])}

    def unshadowed(name: str) -> str:
        # The Prelude's functions keep calling one another where the module has its own function of that name.
        return f"prelude_{name}" if name in own else name

    def relinked(_: Expr, node: Expr) -> Expr:
        return GlobalVar(unshadowed(node.name_hint)) if isinstance(node, GlobalVar) else node

    wanted = [name for name in functions if name not in module and name in load_library_for(name)]
    headers = list(types)
    for name in reachable(wanted, _callees):
        function = load_library_for(name)[name]
        headers += _type_names(function)
        if unshadowed(name) not in module:
            module[unshadowed(name)] = rewrite(function, relinked)

    def field_types(header: GlobalTypeVar) -> list[GlobalTypeVar]:
        if header in module or header not in load_library_for(header.name_hint):
            return []
        data = module[header] = load_library_for(header.name_hint)[header]
        return _headers(field for each in data.constructors for field in each.inputs)

    reachable(sorted(headers, key=str), field_types)


def is_from_prelude(function: Function) -> bool:
    return function.span is not None and function.span.source.name in ("prelude.relay", "tensor_array.relay")


def _callees(name: str) -> list[str]:
    return list_callees(load_library_for(name)[name])


def _type_names(function: Function) -> list[GlobalTypeVar]:
    headers = []
    for node in post_order(function):
        if isinstance(node, Constructor):
            headers.append(node.belong_to)
        elif isinstance(node, Match):
            parts = reachable((clause.lhs for clause in node.clauses), _subpatterns)
            headers += [part.constructor.belong_to for part in parts if isinstance(part, PatternConstructor)]
        elif isinstance(node, Var | Function):
            headers += _headers([node.type_annotation if isinstance(node, Var) else node.ret_type])
    return headers


def _subpatterns(pattern: Pattern) -> tuple[Pattern, ...]:
    return pattern.patterns if isinstance(pattern, PatternConstructor | PatternTuple) else ()


def _headers(types: Iterable[Type | None]) -> list[GlobalTypeVar]:
    return [part.func for ty in types if ty for part in ty.walk() if isinstance(part, TypeCall)]
