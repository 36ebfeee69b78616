"""Compiles kernels, and the library that runs them, with the host's C++ compiler."""

import ctypes
import os
import re
import shlex
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from functools import cache
from pathlib import Path

from relay.codegen.cache import build_cached, read_sources
from relay.cuda.device import INCLUDE, Kernel
from relay.ir.errors import RelayRuntimeError

SHARED_SLOT = 1 << 16
LIBRARY, SYMBOLS = "library.so", "symbols.txt"

_HERE = Path(__file__).parent
_INCLUDE_LINE = re.compile(r"^#include .*\n", re.MULTILINE)
_FLAGS = ("-std=c++17", "-fPIC", "-pipe", "-march=native", f"-DSHARED_SLOT={SHARED_SLOT}")
_RUNTIME_FLAGS = ("-O3", "-shared", "-fno-semantic-interposition", "-fno-exceptions", "-Wl,-soname,relay-simulator.so")
_KERNEL_FLAGS = (
    # What a GPU does.
    *("-fwrapv", "-fsigned-char", "-fno-strict-aliasing", "-fno-math-errno", "-ffp-contract=off"),
    # Every access calls memory.cpp. A vector access stays whole, and none moves from where it was written.
    *("-fsanitize=thread", "--param=tsan-instrument-func-entry-exit=0", "-fno-tree-sra", "-fno-tree-loop-im"),
    *("-fno-plt", "-fno-exceptions", "-fno-asynchronous-unwind-tables", "-fno-gnu-unique", "-fvisibility=hidden", "-w"),
)


def _run(*command: str | Path, text: str = "") -> str:
    try:
        finished = subprocess.run(command, input=text, capture_output=True, encoding="utf-8", errors="replace")
    except OSError as error:
        problem = f"cuda-sim needs GCC's C++ compiler and binutils, but cannot run {command[0]}: {error.strerror}"
        raise RelayRuntimeError(problem) from error
    if finished.returncode:
        raise RelayRuntimeError(f"cuda-sim: {command[0]} failed:\n{finished.stderr[:4000]}")
    return finished.stdout


def _compile(*arguments: str | Path, text: str = "") -> str:
    return _run(*shlex.split(os.environ.get("CXX") or "g++"), *_FLAGS, *arguments, text=text)


@cache
def _make_runtime_key() -> tuple[str, ...]:
    compiler_and_processor = _compile("-dM", "-E", "-xc++", "-")
    return (compiler_and_processor, *_FLAGS, *_RUNTIME_FLAGS, *read_sources(_HERE, "*.h", "*.cpp"))


def _build_runtime_file() -> Path:
    arguments = (*_RUNTIME_FLAGS, *map(str, sorted(_HERE.glob("*.cpp"))))
    entry = build_cached("simulator", _make_runtime_key(), lambda folder: _compile(*arguments, "-o", folder / LIBRARY))
    return entry / LIBRARY


@cache
def build_runtime() -> Path:
    """The scheduler and the memory checks. They stay loaded, under this path and their soname, if the file goes."""
    path = _build_runtime_file()
    with suppress(OSError):  # Whoever needs the library will fail to load it too, and say so.
        ctypes.CDLL(str(path))
    return path


def build(arities: Mapping[Kernel, int], *, optimize: bool) -> Path:
    """A folder with a library in which `kernel_N` calls the Nth kernel, and the list of that library's symbols."""
    unit = _print_unit(arities)
    flags = (*_KERNEL_FLAGS, *(("-O2", "-fno-tree-pre", "-fno-code-hoisting") if optimize else ("-O0",)))

    def fill(folder: Path) -> None:
        code = folder / "kernels.o"
        _compile(*flags, "-include", _HERE / "cuda.h", "-I", INCLUDE, "-xc++", "-c", "-", "-o", code, text=unit)
        inputs = (code, _build_runtime_file(), "-lgcc")
        _compile("-shared", "-nostdlib", "-Wl,-z,noseparate-code", *inputs, "-o", folder / LIBRARY)
        code.unlink()
        (folder / SYMBOLS).write_text(_run("nm", "--portability", "--defined-only", folder / LIBRARY), encoding="utf-8")

    build_runtime()
    return build_cached("simulator", (*_make_runtime_key(), *flags, unit, *read_sources(INCLUDE, "*.cuh")), fill)


def _print_unit(arities: Mapping[Kernel, int]) -> str:
    """Each kernel's text, unchanged, in a namespace. Its headers are read beforehand, and so are skipped there."""
    parts = list(dict.fromkeys(line for kernel in arities for line in _INCLUDE_LINE.findall(kernel.source)))
    for number, (kernel, arity) in enumerate(arities.items()):
        arguments = ", ".join(f"simulator::Argument{{ranges[{i}].start}}" for i in range(arity))
        parts += (
            f"namespace unit_{number} {{",
            f"#define {kernel.name} {kernel.name}_unit_{number}",
            f'#line 1 "{kernel.name}.cu"',
            kernel.source,
            f"RELAY_ENTRY kernel_{number}(const simulator::Range* ranges) {{",
            f"  {kernel.name}({arguments});",
            f"}}\n#undef {kernel.name}\n}}",
        )
    return "\n".join(parts) + "\n"
