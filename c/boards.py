"""Builds a stand-alone program with a harness around it, and runs that: on this machine, or on a core under QEMU."""

from __future__ import annotations

import subprocess
from collections.abc import Mapping, Sequence
from ctypes import c_int32
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np

from relay.c.external import list_external_files
from relay.c.program import Port, Program
from relay.c.source import SourcePrinter, print_header
from relay.c.tools import Tool, find_compiler
from relay.codegen.cache import build_cached, read_sources
from relay.ir import dtypes
from relay.ir.errors import require
from relay.ir.limits import limits
from relay.ir.tensor import Array

_HARNESS = Path(__file__).parent / "harness"
_FLAGS = ("-O2", "-std=c99", "-ffunction-sections", "-fdata-sections", f"-I{_HARNESS}")
_QEMU = (
    "-display none -monitor none -serial none -nic none -chardev stdio,id=out "
    "-semihosting-config enable=on,target=native,chardev=out"
)
_FLASH_BYTES, _RAM_BYTES = 2_000_000, 3_900_000
"""What link.ld leaves of a board's memory for the model."""


class Board(NamedTuple):
    prefix: str
    """That of its GCC and binutils."""
    flags: str
    emulator: str
    packages: str
    memory: tuple[int, int, int]
    """The addresses of the vectors, of flash and of RAM."""

    def find_tool(self, command: str) -> Tool:
        return Tool(tuple(command.split()), f"on Debian, run `apt install {self.packages}`")


def _describe_arm(cpu: str, machine: str, counter: int, flash: int, ram: int) -> Board:
    flags, packages = (
        f"-mthumb {cpu} -DCOUNTER_ADDRESS={counter:#x}",
        "gcc-arm-none-eabi libnewlib-arm-none-eabi qemu-system-arm",
    )
    return Board("arm-none-eabi-", flags, f"qemu-system-arm -M {machine} -icount shift=7", packages, (0, flash, ram))


_MPS2 = (0x40028018, 0x400, 0x20000000)
BOARDS = {
    # QEMU's one M0 board has 16 KB of RAM, so M0+ code runs on an M3.
    "cortex-m0": _describe_arm("-mcpu=cortex-m0plus", "mps2-an385", *_MPS2),
    "cortex-m4": _describe_arm("-mcpu=cortex-m4 -mfloat-abi=hard -mfpu=fpv4-sp-d16", "mps2-an386", *_MPS2),
    "cortex-m55": _describe_arm("-mcpu=cortex-m55 -mfloat-abi=hard", "mps3-an547", 0x49302018, 0x01000000, 0x21000000),
    "rv32": Board(
        "riscv64-unknown-elf-",
        "-march=rv32imac -mabi=ilp32 --specs=picolibc.specs",
        "qemu-system-riscv32 -M virt -bios none -icount shift=0",
        "gcc-riscv64-unknown-elf picolibc-riscv64-unknown-elf qemu-system-misc",
        (0x80000000, 0x80000400, 0x80400000),
    ),
}


class Outcome(NamedTuple):
    status: int
    results: list[Array]
    """The outputs, and then the new state."""
    costs: list[int]
    """For each layer, its instructions on a core, or its nanoseconds on this machine."""
    flash: int
    ram: int
    """Both are 0 on this machine. They include the harness and the stack, as a firmware's own would be."""


class Firmware:
    def __init__(self, program: Program, target: str) -> None:
        self.program, self._board = program, BOARDS.get(target)
        if self._board:
            for what, nbytes, most in (
                ("constants", sum(each.nbytes for each in program.constants), _FLASH_BYTES),
                ("arena", program.arena.nbytes, _RAM_BYTES),
            ):
                problem = f"the emulated {target} has room for {most:,} bytes of {what}, not {nbytes:,}"
                require(nbytes <= most, f"{problem}; `relay compile` can still write this program's C")
        self._files = {
            "model.h": print_header(program, "model"),
            "model.c": SourcePrinter(program, "model", hook="count_layer").print_source(),
            "driver.c": _print_driver(program),
            **list_external_files(program, "model"),
        }

    def _build(self) -> Path:
        board = self._board
        compiler = board.find_tool(f"{board.prefix}gcc {board.flags}") if board else find_compiler()

        def build(folder: Path) -> None:
            for name, text in self._files.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                (folder / name).write_text(text, encoding="utf-8")
            link: Sequence[object] = [_HARNESS / "host.c"]
            if board:
                places = ",".join(
                    f"--defsym={name}_AT={at}" for name, at in zip(("BOOT", "FLASH", "RAM"), board.memory)
                )
                link = [
                    _HARNESS / "board.c",
                    "-nostartfiles",
                    f"-Wl,--gc-sections,{places}",
                    "-T",
                    _HARNESS / "link.ld",
                ]
            inputs = [folder / name for name in self._files if name.endswith(".c")]
            compiler.run(*_FLAGS, f"-I{folder}", *link, *inputs, "-lm", "-o", folder / "program")
            sections = board.find_tool(f"{board.prefix}size -A").run(folder / "program") if board else ""
            (folder / "sections.txt").write_text(sections, encoding="utf-8")
            for name in self._files:
                (folder / name).unlink()

        return build_cached(
            "firmware", (compiler.identify(), *_FLAGS, *self._files.values(), *read_sources(_HARNESS, "*.*")), build
        )

    def run(self, inputs: Sequence[Array]) -> Outcome:
        """`inputs` end with the state."""
        built, board, program = self._build(), self._board, self.program
        with TemporaryDirectory() as name:
            folder = Path(name)
            for number, array in enumerate(inputs):
                (folder / f"in{number}").write_bytes(array.tobytes())
            runner = (
                board.find_tool(f"{board.emulator} {_QEMU} -kernel")
                if board
                else Tool((str(built / "program"),), "the cache's folder must allow programs to run")
            )
            try:
                printed = runner.run(*[built / "program"] * bool(board), folder=folder, seconds=limits.run_seconds)
            except subprocess.TimeoutExpired:
                limits.check("run_seconds", limits.run_seconds + 1, "the time of this run")
            figures = {
                key: int(value)
                for key, _, value in (line.partition("=") for line in printed.splitlines())
                if value.isdecimal()
            }
            ports = enumerate((*program.outputs, *program.state))
            results = [_read_port(folder / f"out{number}", port) for number, port in ports]
            costs = np.fromfile(folder / "costs", np.uint64).tolist()[: len(program.launches)]
        rows = map(str.split, (built / "sections.txt").read_text(encoding="utf-8-sig").splitlines())
        sizes = {row[0]: int(row[1]) for row in rows if row and row[0].startswith(".")}
        flash, ram = (
            sum(sizes.get(each, 0) for each in names) for names in ((".text", ".rodata", ".data"), (".data", ".bss"))
        )
        status = c_int32(figures["status"]).value
        return Outcome(status, results, costs, flash, ram + figures.get("stack", 0) - 8 * len(costs) * bool(board))


def _read_port(path: Path, port: Port) -> Array:
    return np.fromfile(path, dtypes.to_numpy(port.type.dtype)).reshape(port.type.concrete_shape)


def _print_driver(program: Program) -> str:
    def move(verb: str, stem: str, ports: Mapping[str, list[Port]]) -> str:
        named = ((f"model_{kind}_{n}(arena)", port) for kind, each in ports.items() for n, port in enumerate(each))
        return "".join(
            f'    harness_{verb}("{stem}{n}", {place}, {port.type.nbytes});\n' for n, (place, port) in enumerate(named)
        )

    reads = move("read", "in", {"input": program.inputs, "state": program.state})
    writes = move("write", "out", {"output": program.outputs, "state": program.state})
    return f"""#include "harness.h"
#include "model.h"
static unsigned char arena[MODEL_ARENA_SIZE] __attribute__((aligned(16)));
static uint64_t costs[{len(program.launches) + 1}];
static uint32_t start, status;
void count_layer(int32_t layer) {{
    costs[layer] += harness_instructions(harness_ticks() - start);
    start = harness_ticks();
}}
void harness_setup(void) {{
    model_reset(arena);
{reads}}}
void harness_run(void) {{
    start = harness_ticks();
    status = (uint32_t)model_run(arena);
}}
void harness_finish(void) {{
{writes}    harness_write("costs", costs, sizeof costs);
    harness_report("status", status);
}}
"""
