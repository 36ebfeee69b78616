"""Writes and loads shared libraries. A library is code, so nothing loads one that the user has not named."""

from __future__ import annotations

import ctypes
import json
import mmap
import platform
import shutil
import struct
import sys
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO, cast

import numpy as np

from relay.c.native.compiler import count_threads, probe_compiler, read_features
from relay.c.native.library import FORMAT, MARK, build_library
from relay.c.printer import FAULTS
from relay.c.program import Interface, Program
from relay.c.source import print_header
from relay.c.tools import Tool
from relay.c.tracing import lower_main
from relay.codegen.evaluation import allocate_aligned
from relay.codegen.plan import unflatten
from relay.interp.backend import Backend
from relay.interp.values import Value
from relay.ir import dtypes
from relay.ir.build import call, tuple_of
from relay.ir.errors import RelayError, RelayRuntimeError, require
from relay.ir.module import IRModule
from relay.ir.nodes import Constant, Expr, Function, Var
from relay.ir.state import mark_state
from relay.ir.support.files import PathLike, replace_file, report_file_errors
from relay.ir.tensor import Array
from relay.ir.types import TensorType, TupleType, Type
from relay.runtime.inputs import check_weights

_MACHINES = {62: "x86_64", 183: "aarch64", 40: "arm", 3: "i686", 243: "riscv", 21: "ppc64"}
"""By ELF's numbers."""
_ELF_HEADERS = {1: "<18xH12xI10xHH", 2: "<18xH20xQ10xHH"}
"""For 32 and 64 bits: the machine, and the place and size of the table of sections, which ends the file."""


def write_library(
    path: PathLike, module: IRModule, weights: Mapping[str, Any], tool: Tool, name: str, header: PathLike | None = None
) -> Program:
    """`module` is checked, and `tool` is the compiler. `name` is an identifier."""
    compiler = probe_compiler(tool)
    require("__linux__" in compiler.macros, "libraries are for Linux, and this compiler is for another system")
    program = lower_main(module, check_weights(weights, module), compiler.processor, Interface(name))
    with ExitStack() as files:
        if header:
            files.enter_context(replace_file(header)).write(print_header(program, name).encode())
        build_library(program, name, compiler, files.enter_context(replace_file(path)))
    return program


class Library(Backend):
    """It runs `module`, which has the library's signature and nothing more."""

    def __init__(self, path: PathLike) -> None:
        count_threads()  # The library would pass over a value that is not valid.
        with report_file_errors(path), open(path, "rb") as file:
            try:
                self._facts = _read_description(file)
                self._code = self._open_copy(file)
                self._run, self._reset = (self._code[f"{self._facts['name']}_{verb}"] for verb in ("run", "reset"))
                self._run.argtypes = self._reset.argtypes = [ctypes.c_void_p]
                self._arenas = [self._make_arena()]
                self.name, self.module = self._facts["name"], self._make_module()
            except (ValueError, LookupError, TypeError, AttributeError, struct.error) as error:
                raise RelayError(f"cannot load {path}: it is damaged ({error})") from None
            except RelayError as error:
                raise RelayError(f"cannot load {path}: {error}") from None

    @staticmethod
    def _open_copy(file: BinaryIO) -> ctypes.CDLL:
        """The loader tells libraries by their names, so it would not see that a file has been replaced."""
        with TemporaryDirectory() as folder:
            file.seek(0)
            with open(f"{folder}/library.so", "wb") as copy:
                shutil.copyfileobj(file, copy)
            return ctypes.CDLL(copy.name)

    def _make_arena(self) -> tuple[int, dict[str, list[Array]]]:
        """Its address, and views of the inputs, the outputs and the state."""
        memory, facts = allocate_aligned(self._facts["arena"]), self._facts
        self._reset(address := memory.ctypes.data)

        def view(kind: str, number: int, port: Mapping[str, Any]) -> Array:
            find = self._code[f"{facts['name']}_{kind}_{number}"]
            find.argtypes, find.restype = [ctypes.c_void_p], ctypes.c_void_p
            return np.ndarray(port["shape"], dtypes.to_numpy(port["dtype"]), memory, find(address) - address)

        views = {kind: [view(kind, *each) for each in enumerate(facts[kind])] for kind in ("input", "output", "state")}
        return address, views | {"arena": [memory]}

    def _make_module(self) -> IRModule:
        def make_zeros(ty: Type) -> Expr:
            if isinstance(ty, TensorType):
                return call("zeros", shape=ty.shape, dtype=ty.dtype)
            return tuple_of(map(make_zeros, cast(TupleType, ty).fields))

        facts = self._facts
        params = [Var(port["name"], _read_type(port)) for port in (*facts["input"], *facts["state"])]
        first = {port["name"]: Constant(each.copy()) for port, each in zip(facts["state"], self._arenas[0][1]["state"])}
        return IRModule.from_expr(mark_state(Function(params, make_zeros(_read_type(facts["result"]))), first))

    def call_whole(self, module: IRModule, function: Function, args: Sequence[Value], omitted: object) -> Value:
        try:
            address, views = self._arenas.pop()
        except IndexError:  # Other threads have them all.
            address, views = self._make_arena()
        for view, value in zip((*views["input"], *views["state"]), args):
            view[...] = value
        status, results = self._run(address), [view.copy() for view in (*views["output"], *views["state"])]
        self._arenas.append((address, views))
        if status:
            what = next((what for what, code in FAULTS.items() if code == status), "result")
            raise RelayRuntimeError(f"the library gave the status {status}, for a bad {what}")
        return unflatten(function.checked_type.ret_type, iter(results))


def _read_type(facts: Any) -> Type:
    return TupleType(map(_read_type, facts)) if isinstance(facts, list) else TensorType(facts["shape"], facts["dtype"])


def _read_description(file: BinaryIO) -> dict[str, Any]:
    """It runs none of the library's code, and refuses one that this machine cannot run."""
    head, foreign = file.read(64), "it is not a library of `relay compile` or `export_library`"
    require(len(head) == 64 and head.startswith(b"\x7fELF"), foreign)
    machine, table, size, count = struct.unpack_from(_ELF_HEADERS[head[4]], head)
    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        require(table + size * count <= len(data), "it is cut short")
        require((start := data.find(MARK)) >= 0, f"{foreign}; one of TVM's must be built again")
        facts = json.loads(data[start + len(MARK) : data.find(b"\0", start + len(MARK))])
    require(facts["format"] <= FORMAT, f"its format is {facts['format']}, and needs a newer relay-ir")
    theirs, ours = _MACHINES.get(machine, "another processor"), platform.machine()
    require(
        sys.platform == "linux" and ours.startswith(theirs),
        f"it is for Linux on {theirs}, not {sys.platform} on {ours}",
    )
    if missing := sorted(set(facts["features"]) - read_features()):
        raise RelayError(
            f"it needs {', '.join(missing)}, which this processor lacks; compile it here, or with a -march in CC"
        )
    return facts
