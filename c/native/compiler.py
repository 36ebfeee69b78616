"""The host's compiler: the processor that it compiles for, and the libraries that it makes of kernels."""

from __future__ import annotations

import ctypes
import os
import platform
import re
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from relay.c.helpers import print_helpers
from relay.c.printer import CKernel
from relay.c.processors import Processor, describe_host
from relay.c.source import PRELUDE, print_kernel
from relay.c.tools import Tool, ToolError
from relay.codegen.cache import build_cached, read_sources
from relay.ir.errors import require
from relay.ir.support.progress import show_progress

FOLDER = Path(__file__).parent
_FLAGS = ("-O2", "-fPIC", "-shared", "-pipe", "-ffp-contract=off", "-fno-math-errno", "-fno-strict-aliasing")
_CHOOSES_PROCESSOR = ("-march", "-mcpu", "-target", "--target")
_SHARD_CHARACTERS = 40_000
"""Of the kernels in one library. Several libraries compile at once."""


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def count_threads() -> int:
    text = os.environ.get("RELAY_THREADS", "").strip()
    is_valid = not text or (text.isascii() and text.isdecimal() and int(text[:9]) > 0)
    require(is_valid, f"RELAY_THREADS must be a whole number from 1 up, not {text!r}")
    return int(text[:9]) if text else count_cores()


@cache
def read_features() -> frozenset[str]:
    """This processor's, as Linux names them. Elsewhere, the machine's name has to stand for them."""
    with suppress(OSError), open("/proc/cpuinfo", encoding="utf-8") as lines:
        for line in lines:
            if line.startswith(("flags", "Features")):
                return frozenset(line.partition(":")[2].split())
    return frozenset([platform.node()])


class HostCompiler(NamedTuple):
    tool: Tool
    flags: tuple[str, ...]
    macros: frozenset[str]
    processor: Processor
    key: tuple[str, ...]
    """All that its output depends on, but for the source."""

    def compile(self, source: str, output: Path, *options: str) -> None:
        output.with_suffix(".c").write_text(source, encoding="utf-8")
        name = output.with_suffix(".c").name  # With `-x c`, a command such as g++ will do.
        self.tool.run(*self.flags, "-x", "c", name, "-o", output.name, *options, folder=output.parent)
        output.with_suffix(".c").unlink()

    def load(self, source: str, *options: str) -> ctypes.CDLL:
        folder = build_cached(
            "native", (*self.key, source), lambda folder: self.compile(source, folder / "lib.so", *options)
        )
        try:
            return ctypes.CDLL(str(folder / "lib.so"))
        except OSError as error:
            raise ToolError(f"cannot load what {self.tool.words[0]} compiled: {error}") from None

    def load_kernels(self, kernels: Iterable[CKernel]) -> dict[CKernel, int]:
        """The address of each one's entry."""
        shards, room = list[list[CKernel]](), 0
        for kernel in dict.fromkeys(kernels):
            if (room := room - len(kernel.body)) < 0:
                shards, room = [*shards, []], _SHARD_CHARACTERS
            shards[-1].append(kernel)

        def load(shard: list[CKernel]) -> dict[CKernel, int]:
            parts = [show(f"kernel{n}", each) for n, each in enumerate(shard) for show in (print_kernel, print_entry)]
            library = self.load("\n\n".join([PRELUDE, print_helpers(parts, self.processor), *parts]), "-lm")
            entries = (ctypes.cast(library[f"enter_kernel{n}"], ctypes.c_void_p) for n in range(len(shard)))
            return {kernel: entry.value or 0 for kernel, entry in zip(shard, entries)}

        with show_progress(f"compiling {sum(map(len, shards))} kernels"), ThreadPoolExecutor(count_cores()) as threads:
            return {kernel: entry for each in threads.map(load, shards) for kernel, entry in each.items()}


def print_entry(name: str, kernel: CKernel) -> str:
    """A function that calls a kernel, with the one signature that the pool knows."""
    args = [f"buffers[{number}]" for number in range(len(kernel.parameters))]
    args += [*(f"sizes[{number}]" for _, number in kernel.variables), *["first", "last"] * (kernel.tasks is not None)]
    call = f"{name}({', '.join(args)})"
    head = f"int32_t enter_{name}(void *const *buffers, const int64_t *sizes, int64_t first, int64_t last)"
    result = call if kernel.can_fault else f"{call}, 0"
    return f"{head} {{\n    (void)sizes, (void)first, (void)last;\n    return {result};\n}}"


def probe_compiler(tool: Tool) -> HostCompiler:
    """Unless its command or a cross-compiler's nature says otherwise, it compiles for this processor."""
    return _probe(tool, (tool.identify(), *_FLAGS, *sorted(read_features())))


@cache
def _probe(tool: Tool, key: tuple[str, ...]) -> HostCompiler:
    def list_macros(folder: Path) -> None:
        (folder / "empty.c").touch()
        flag = "" if any(word.startswith(_CHOOSES_PROCESSOR) for word in tool.words) else "-march=native"
        try:
            macros = tool.run(*flag.split(), "-dM", "-E", folder / "empty.c")
        except ToolError:
            flag, macros = "", tool.run("-dM", "-E", folder / "empty.c")
        if "__GNUC__" not in macros:
            raise ToolError(f"{tool.words[0]} is neither GCC nor Clang: {tool.advice}")
        (folder / "macros.txt").write_text(f"{flag}\n{macros}", encoding="utf-8")

    listing = build_cached("native", key, list_macros) / "macros.txt"
    flag, _, text = listing.read_text(encoding="utf-8-sig").partition("\n")
    macros = frozenset(re.findall(r"#define (\w+)", text))
    return HostCompiler(tool, (*_FLAGS, *flag.split()), macros, describe_host(macros), (*key, flag, text))


@cache
def load_runner(compiler: HostCompiler) -> Callable[..., int]:
    """`run_steps`, from steps.c. Calling it releases the GIL."""
    function = compiler.load("".join(read_sources(FOLDER, "pool.c", "steps.c")), "-pthread").run_steps
    function.argtypes = [ctypes.c_void_p] * 3
    return function
