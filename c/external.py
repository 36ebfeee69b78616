"""Calls of C that someone else supplies: for a region of an external compiler, or for a custom operator."""

from __future__ import annotations

import re
from collections.abc import Callable, Hashable, Sequence
from pathlib import Path
from typing import Any

from relay.c.helpers import C_TYPES
from relay.c.printer import INDENT
from relay.c.program import EXTERNAL_FAULT, ExternalKernel, Program
from relay.c.source import KEYWORDS
from relay.interp.compilers import GENERATORS, CFunction, strip_compiler
from relay.ir.errors import require
from relay.ir.inference import infer_module
from relay.ir.module import IRModule
from relay.ir.nodes import Call, Function, Var
from relay.ir.op import Op
from relay.ir.types import Type, holds_tensors, tensors_in
from relay.ir.variables import free_vars

CRT = Path(__file__).parent / "crt"
CRT_HEADERS = (
    "dlpack/dlpack.h",
    *(f"tvm/runtime/{name}.h" for name in ("c_runtime_api", "c_backend_api")),
    *(f"tvm/runtime/crt/{name}.h" for name in ("error_codes", "platform", "stack_allocator")),
)
"""Those of TVM's headers for which crt.h stands."""


class ExternalKernels:
    """Runs each generator once for each thing that it is asked for. A symbol that it makes up starts with `prefix`."""

    def __init__(self, prefix: str) -> None:
        self._prefix, self._kernels = prefix, dict[Hashable, tuple[ExternalKernel, Type]]()

    def generate_region(self, region: Function) -> tuple[ExternalKernel, Type]:
        """The kernel that calls it, and the type of its result."""
        if region not in self._kernels:
            compiler = str(region.attrs["Compiler"])
            require(compiler in GENERATORS, "this region's compiler has no generator; see relay.register_c_generator")
            require(not free_vars(region), "this region uses variables from outside it")
            self._kernels[region] = self._generate(strip_compiler(region), compiler, GENERATORS[compiler])
        return self._kernels[region]

    def generate_operator(self, call: Call, types: tuple[Type, ...]) -> tuple[ExternalKernel, Type]:
        assert isinstance(call.op, Op)
        if (key := (call.op, types, call.attrs)) not in self._kernels:
            params = [Var(f"input{number}", ty) for number, ty in enumerate(types)]
            module = IRModule.from_expr(Function(params, Call(call.op, params, call.attrs, span=call.span)))
            given = call.op.get_attr("c_function")
            generate = given if callable(given) else lambda _: given
            self._kernels[key] = self._generate(infer_module(module)["main"], call.op.name, generate)
        return self._kernels[key]

    def _generate(self, function: Function, stem: str, generate: Callable[..., Any]) -> tuple[ExternalKernel, Type]:
        ty = function.checked_type
        for part in (*ty.arg_types, ty.ret_type):
            is_plain = holds_tensors(part) and part.is_static and all(t.dtype in C_TYPES for t in tensors_in(part))
            require(is_plain, f"a C function takes and gives tensors of fixed sizes and of C's types, not {part}")
        made_up = re.sub(r"\W", "_", f"{self._prefix}_{stem}_{len(self._kernels)}", flags=re.ASCII)
        symbol = _check_symbol(function.attrs.get("global_symbol", made_up))
        given = generate(function.with_attr("global_symbol", symbol).set_type(ty))
        given = CFunction(symbol, given) if isinstance(given, str) else given
        is_valid = isinstance(given, CFunction) and isinstance(given.source, str)
        require(is_valid, f"its generator must give C source or a relay.CFunction, not a {type(given).__name__}")
        inputs = [f"in{number}" for number in range(sum(len(tensors_in(each)) for each in ty.arg_types))]
        outputs = [f"out{number}" for number in range(len(tensors_in(ty.ret_type)))]
        kernel = _make_kernel(given, inputs, outputs)
        for other, _ in self._kernels.values():
            is_same = other.function == given and len(other.parameters) == len(kernel.parameters)
            require(is_same or other.function.symbol != given.symbol, f"two C functions are called {given.symbol}")
        return kernel, ty.ret_type


def _check_symbol(symbol: object) -> str:
    is_valid = isinstance(symbol, str) and re.fullmatch(r"[A-Za-z_]\w*", symbol, re.ASCII) and symbol not in KEYWORDS
    require(is_valid, f"{symbol!r} cannot name a C function")
    return str(symbol)


def _make_kernel(function: CFunction, inputs: Sequence[str], outputs: Sequence[str]) -> ExternalKernel:
    arguments = ", ".join([*(f"(void *){name}" for name in inputs), *outputs])
    body = f"{INDENT}return {_check_symbol(function.symbol)}({arguments}) ? {EXTERNAL_FAULT} : 0;"
    parameters = (*(f"const void *{name}" for name in inputs), *(f"void *{name}" for name in outputs))
    return ExternalKernel(parameters, body, True, None, {}, function)


def list_external_sources(program: Program) -> list[str]:
    return [*filter(None, dict.fromkeys(each.function.source for each in program.external_kernels))]


def list_external_files(program: Program, name: str) -> dict[str, str]:
    """The sources that came with its external functions, and the headers of TVM's that they name, by path."""
    files = {f"{name}_external{number}.c": source for number, source in enumerate(list_external_sources(program))}
    named = [header for header in CRT_HEADERS if any(header in source for source in files.values())]
    return files | dict.fromkeys(named, (CRT / "crt.h").read_text(encoding="utf-8-sig"))
