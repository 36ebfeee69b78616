"""Compiles kernels for a GPU with NVRTC, which needs neither a GPU nor a driver."""

import re
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

from cuda.bindings import nvrtc

from relay.codegen.cache import build_cached, read_sources
from relay.cuda.chips import OLDEST_CAPABILITY
from relay.cuda.device import INCLUDE, Kernel
from relay.ir.errors import RelayError


class Cubin(NamedTuple):
    source: str
    cubin: bytes
    log: str
    """What the assembler said, which includes what the kernel uses."""

    @property
    def registers(self) -> int:
        return self._add_matches(r"Used (\d+) registers")

    @property
    def shared_bytes(self) -> int:
        return self._add_matches(r"(\d+) bytes smem")

    @property
    def spilled_bytes(self) -> int:
        return self._add_matches(r"(\d+) bytes spill stores")

    def _add_matches(self, pattern: str) -> int:
        return sum(map(int, re.findall(pattern, self.log)))


def _call(function: Any, *arguments: object) -> list[Any]:
    try:
        status, *results = function(*arguments)
    except RuntimeError as error:
        raise RelayError(
            f"NVRTC cannot be loaded; install relay-ir with its `cuda` or `cuda12` extra ({error})"
        ) from error
    if status:
        raise RelayError(f"{function.__name__} failed with {status.name}")
    return results


@cache
def get_version() -> tuple[int, ...]:
    return tuple(_call(nvrtc.nvrtcVersion))


@cache
def check_architecture(arch: str) -> None:
    (numbers,) = _call(nvrtc.nvrtcGetSupportedArchs)
    known = [f"sm_{number}" for number in numbers if number >= OLDEST_CAPABILITY]
    if arch not in known:
        raise RelayError(f"kernels cannot be compiled for {arch}, only for {', '.join(known)}")


def _read(program: object, measure: Any, fetch: Any) -> bytes:
    (size,) = _call(measure, program)
    contents = bytearray(size)
    _call(fetch, program, contents)
    return bytes(contents)


def _translate(kernel: Kernel, options: list[str], *products: tuple[Any, Any]) -> list[bytes]:
    """The log, and each of `products`: the functions that measure one and fetch it."""
    (program,) = _call(nvrtc.nvrtcCreateProgram, kernel.source.encode(), f"{kernel.name}.cu".encode(), 0, [], [])
    try:
        encoded = [option.encode() for option in (*options, f"--include-path={INCLUDE}")]
        (status,) = nvrtc.nvrtcCompileProgram(program, len(encoded), encoded)
        log = _read(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog).rstrip(b"\0")
        if status:
            raise RelayError(f"NVRTC cannot compile {kernel.name} ({status.name}):\n{log.decode(errors='replace')}")
        return [log, *(_read(program, *product) for product in products)]
    finally:
        _call(nvrtc.nvrtcDestroyProgram, program)


def _list_options(arch: str) -> list[str]:
    check_architecture(arch)
    # From 12.9 NVRTC has a cache of its own, which would leave out the assembler's report.
    uncached = ["--no-cache"] if get_version() >= (12, 9) else []
    return [f"--gpu-architecture={arch}", "--std=c++17", "--ptxas-options=--verbose", *uncached]


def compile_kernel(kernel: Kernel, arch: str) -> Cubin:
    """A kernel that asks for several blocks on a multiprocessor gives that up if it has to spill for them."""
    compiled = _compile(kernel, arch)
    alone = re.sub(r"(__launch_bounds__\(\d+), \d+", r"\1, 1", kernel.source)
    return _compile(replace(kernel, source=alone), arch) if compiled.spilled_bytes else compiled


def _compile(kernel: Kernel, arch: str) -> Cubin:
    options = _list_options(arch)

    def build(folder: Path) -> None:
        log, cubin = _translate(kernel, options, (nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN))
        (folder / "kernel.cubin").write_bytes(cubin)
        (folder / "log.txt").write_bytes(log)

    key = (str(get_version()), *options, kernel.source, *read_sources(INCLUDE, "*.cuh"))
    entry = build_cached("cubins", key, build)
    log = (entry / "log.txt").read_text(encoding="utf-8-sig")
    return Cubin(kernel.source, (entry / "kernel.cubin").read_bytes(), log)


def compile_kernels(kernels: Iterable[Kernel], arch: str) -> dict[Kernel, Cubin]:
    """Compiles on every core: NVRTC runs without Python's lock."""
    check_architecture(arch)
    distinct = list(dict.fromkeys(kernels))
    with ThreadPoolExecutor() as pool:
        return dict(zip(distinct, pool.map(partial(compile_kernel, arch=arch), distinct)))


def compile_ptx(kernel: Kernel, arch: str) -> str:
    check_architecture(arch)
    options = [f"--gpu-architecture={arch.replace('sm', 'compute')}", "--std=c++17"]
    _, text = _translate(kernel, options, (nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX))
    return text.rstrip(b"\0").decode()
