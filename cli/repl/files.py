"""Saves and loads sessions.

Variables are saved as a function that returns their values, with their names in its `Variables` attribute. It is
`@main` if the session has none, so that `relay run` shows them.
"""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from relay.cli.golden.directives import has_directives
from relay.cli.outputs import require_output
from relay.cli.repl.session import EntryResult, Session, TypedValue
from relay.interp.values import DataValue, Reference, Value, is_tensor, type_of
from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Constant, Expr, Function, RefCreate, Tuple
from relay.ir.support.files import current_guard, write_text
from relay.ir.tensor import Array
from relay.ir.text.names import format_local
from relay.ir.traversal import Task, trampoline
from relay.ir.types import UNIT, TupleType
from relay.runtime.formats import ReadOptions, load_model
from relay.runtime.tensor_files import TENSOR_SUFFIXES, load_array, load_tensors

_NAMES = "Variables"
_SUFFIXES = (".relay", ".rly", ".txt", "")
_MARK = "// A session of `relay repl`.\n"


def save(session: Session, path: Path) -> None:
    """Of the files that were loaded, it replaces only a saved session."""
    require_output(path, _SUFFIXES)
    saved: dict[str, Expr] = {}
    made: dict[int, Expr | None] = {}
    for name in session.variables:
        try:
            saved[name] = trampoline(_expression(session.lookup(name).value, made))
        except RelayError as error:
            session.warn(f"{format_local(name)} is not saved, as {error}")
            made = {key: expr for key, expr in made.items() if expr is not None}
    module = session.definitions.own.copy()
    if saved:
        holder = "variables" if "main" in module else "main"
        while holder in module:
            holder += "_"
        types = TupleType(session.lookup(name).type for name in saved)
        module[holder] = Function([], Tuple(saved.values()), types, attrs={_NAMES: tuple(saved)})
    write_text(path, module.astext() + _MARK, in_place=_is_session(path))


def _is_session(path: Path) -> bool:
    """One that has been given directives is a golden test now."""
    text = path.read_text("utf-8-sig", errors="replace") if path.is_file() else ""
    return (_MARK.strip() in text or f"{_NAMES}=[" in text) and not has_directives(text)


def _expression(value: Value, made: dict[int, Expr | None]) -> Task[Expr]:
    """What evaluates to `value`. Parts that are shared stay so, which keeps two names for one reference."""
    if id(value) in made:
        if (known := made[id(value)]) is None:
            raise RelayError("it holds a cycle of references")
        return known
    made[id(value)] = None
    expr: Expr
    if is_tensor(value):
        expr = Constant(np.asarray(value))
    elif isinstance(value, Reference):
        expr = RefCreate((yield _expression(value.value, made)))
    elif isinstance(value, tuple | DataValue):
        fields = []
        for field in value if isinstance(value, tuple) else value.fields:
            fields.append((yield _expression(field, made)))
        expr = Tuple(fields) if isinstance(value, tuple) else Call(value.constructor, fields)
    else:
        raise RelayError("it holds a function; one that is defined with `def` is saved")
    made[id(value)] = expr
    return expr


def load(session: Session, path: Path, reading: ReadOptions | None = None) -> EntryResult:
    """Takes on the definitions and saved variables of a program, or makes variables of a file's tensors."""
    if path.suffix.lower() in TENSOR_SUFFIXES:
        tensors = {path.stem: load_array(path)} if path.suffix.lower() == ".npy" else load_tensors(path)
        return _bind_tensors(session, tensors)
    current_guard().protect(path)
    parsed, weights = load_model(path, (reading or ReadOptions())._replace(outer=session.definitions.own))
    for var, function in session.definitions.news_in(parsed).functions.items():
        if names := _saved_names(function):
            del parsed[var]
            return session.apply(parsed, Call(function, []), names)
    defined = session.apply(parsed, None, []).defined
    return _bind_tensors(session, weights)._replace(defined=defined)


def _bind_tensors(session: Session, tensors: Mapping[str, Array]) -> EntryResult:
    session.bind([(name, TypedValue(np.asarray(tensor), type_of(tensor, UNIT))) for name, tensor in tensors.items()])
    return EntryResult(IRModule(), list(tensors), None)


def _saved_names(function: Function) -> list[str]:
    names, ty = function.attrs.get(_NAMES), function.ret_type
    fits = isinstance(names, tuple) and isinstance(ty, TupleType) and len(names) == len(ty.fields)
    return list(map(str, names or ())) if fits else []
