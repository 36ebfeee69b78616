"""Builds a whole program as one shared library, with its weights and a description. docs/native.md has the format."""

from __future__ import annotations

import hashlib
import json
import shutil
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from relay.c.external import list_external_files
from relay.c.helpers import C_TYPES
from relay.c.native.compiler import FOLDER, HostCompiler, print_entry
from relay.c.printer import CKernel
from relay.c.program import Program
from relay.c.source import SourcePrinter, print_header
from relay.codegen.cache import read_sources
from relay.codegen.evaluation import ALIGNMENT
from relay.codegen.plan import Buffer, Launch
from relay.ir.errors import require
from relay.ir.support.progress import show_progress
from relay.ir.types import TensorType, TupleType, Type

FORMAT = 1
MARK = b"relay-ir library description\0"
"""JSON follows it, and then a NUL."""

_X86 = (
    "avx avx2 avx512_bf16 avx512_bitalg avx512_fp16 avx512_vbmi2 avx512_vnni avx512_vpopcntdq avx512bw avx512cd "
    "avx512dq avx512f avx512ifma avx512vbmi avx512vl avx_vnni bmi2 f16c fma fma4 gfni movbe popcnt sse4_1 sse4_2 "
    "sse4a ssse3 xop"
)
_ARM = {"ATOMICS": "atomics", "DOTPROD": "asimddp", "FP16_VECTOR_ARITHMETIC": "asimdhp", "MATMUL_INT8": "i8mm"}
_ARM |= {"QRDMX": "asimdrdm", "RCPC": "lrcpc", "SHA3": "sha3", "SVE": "sve", "SVE2": "sve2", "FRINT": "frint"}
_FEATURES = {
    **{f"__{name.upper().replace('AVX512_', 'AVX512').replace('AVX_', 'AVX')}__": name for name in _X86.split()},
    "__BMI__": "bmi1",
    "__LZCNT__": "abm",
    "__SSE3__": "pni",
    "__APX_F__": "apx",
    **{f"__ARM_FEATURE_{macro}": name for macro, name in _ARM.items()},
}
"""The macros of the instructions that a compiler may use unasked, with Linux's names for them."""
_MOST_BYTES = 2**31 - 2**26
"""Of weights. Code reaches its data by 32-bit offsets."""


class _LibraryPrinter(SourcePrinter):
    """The weights go to a file, which the assembler includes: they would take minutes to compile as C."""

    def __init__(self, program: Program, name: str, weights: BinaryIO) -> None:
        super().__init__(program, name)
        self._weights, self.digest = weights, hashlib.sha256()

    def append_bytes(self, data: bytes | memoryview) -> int:
        """Gives their offset. At least one zero follows them."""
        offset = self._weights.tell()
        self._weights.writelines([data, bytes(ALIGNMENT - len(data) % ALIGNMENT)])
        self.digest.update(data)
        return offset

    def define_constant(self, name: str, buffer: Buffer) -> str:
        assert buffer.constant is not None
        offset = self.append_bytes(buffer.constant.reshape(-1).view("u1").data)
        return f"#define {name} (({C_TYPES[buffer.type.dtype]} *)(void *)(relay_weights + {offset}))"

    def define_layer(self, name: str, kernel: CKernel, body: str | None) -> str:
        return f"{super().define_layer(name, kernel, body)}\n\nstatic {print_entry(name, kernel)}"

    def print_call(self, launch: Launch[CKernel], pointers: list[str]) -> str:
        buffers, tasks = f"(void *const[]){{{', '.join(pointers)}}}", launch.kernel.tasks or 1
        return f"share_tasks(enter_{self.functions[launch]}, {buffers}, 0, {tasks}, thread_count)"


def _describe_type(ty: Type) -> Any:
    if isinstance(ty, TupleType):
        return [*map(_describe_type, ty.fields)]
    assert isinstance(ty, TensorType)
    return {"shape": ty.concrete_shape, "dtype": ty.dtype}


def _describe_program(program: Program, name: str, compiler: HostCompiler) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "name": name,
        "features": sorted(feature for macro, feature in _FEATURES.items() if macro in compiler.macros),
        "arena": program.arena_size,
        **{
            kind: [{"name": port.name, **_describe_type(port.type)} for port in ports]
            for kind, ports in (("input", program.inputs), ("output", program.outputs), ("state", program.state))
        },
        "result": _describe_type(program.result_type),
    }


def build_library(program: Program, name: str, compiler: HostCompiler, output: BinaryIO) -> None:
    nbytes = sum(buffer.nbytes + ALIGNMENT for buffer in program.constants)
    require(nbytes <= _MOST_BYTES, f"a library holds {_MOST_BYTES:,} bytes of weights, not {nbytes:,}")
    with TemporaryDirectory() as place, show_progress(f"compiling {len(program.launches)} kernels"):
        folder, description = Path(place), MARK + json.dumps(_describe_program(program, name, compiler)).encode()
        with (folder / "weights.bin").open("wb") as weights:
            printer = _LibraryPrinter(program, name, weights)
            printer.append_bytes(description)
            source = printer.print_source()
        (folder / f"{name}.h").write_text(print_header(program, name), encoding="utf-8")
        # The digest keeps a compiler that has a cache from serving other weights.
        parts = (f"/* {printer.digest.hexdigest()} */", *read_sources(FOLDER, "pool.c", "library.c"), source)
        options = ["-D_GNU_SOURCE", "-pthread", "-lm", "-Wl,-z,nodelete", "-I."]
        for path, text in list_external_files(program, name).items():
            (folder / path).parent.mkdir(parents=True, exist_ok=True)
            (folder / path).write_text(text, encoding="utf-8")
            options[:0] = [path] * path.endswith(".c")
        compiler.compile("\n".join(parts), folder / "library.so", *options)
        with (folder / "library.so").open("rb") as built:
            shutil.copyfileobj(built, output)
