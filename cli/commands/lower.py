"""Generates a program's CUDA kernels, compiles them with NVRTC and lists them. It needs no GPU and no weights.

Each launch has its registers, its bytes of spills and of shared memory, its occupancy (the share of a multiprocessor's
threads that its blocks can fill), and the bytes that it moves to and from the GPU's memory.

What depends only on weights is computed once, and is not counted. The weights are the parameters that the model's file
or --inputs gives, except those that --data names. With no such file, they are all but the first parameter and the
int32 and int64 tensors that directly follow it (token ids and masks), or all but those that --data names.

example: relay lower model.relay --arch sm_80 -o kernels
"""

from __future__ import annotations

import argparse
import math
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from relay.cli.inputs import add_files_option, check_with_inputs, read_inputs
from relay.cli.programs import open_model
from relay.cli.terminal import format_table
from relay.codegen.plan import HostCall, Launch, Step
from relay.cuda.chips import DEFAULT_ARCH, Chip, get_typical_chip
from relay.cuda.device import Kernel
from relay.cuda.survey import survey_plans
from relay.cuda.targets import require_cuda_extra
from relay.ir.analysis.weights import guess_data_params
from relay.ir.errors import RelayError, format_count, suggest_name
from relay.ir.module import IRModule
from relay.ir.nodes import Call
from relay.ir.op import Op
from relay.ir.state import find_state
from relay.ir.support.files import report_file_errors, write_text
from relay.runtime.formats import READERS

if TYPE_CHECKING:
    from relay.cuda.nvrtc import Cubin

_MOST_OPERATORS = 8
_HEADINGS = ("kernel", "registers", "spills", "shared", "occupancy", "moved", "operators")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument("--arch", default=DEFAULT_ARCH, help="the architecture, from sm_75 (default %(default)s)")
    add_files_option(parser, "its names say which parameters are weights; repeatable")
    parser.add_argument("--data", action="append", metavar="NAME", help="a parameter that is not a weight; repeatable")
    parser.add_argument("--tf32", action="store_true", help="round float32 products' operands to use tensor cores")
    parser.add_argument("-o", "--output", metavar="DIR", help="write each kernel's .cu file, and the headers, here")


def run(options: argparse.Namespace) -> int:
    with require_cuda_extra():
        from relay.cuda import nvrtc

    chip = get_typical_chip(options.arch)
    nvrtc.check_architecture(options.arch)
    model = open_model(options.file, options)
    given = read_inputs(model, options)
    module = check_with_inputs(model.module, given)
    state = [param.name_hint for param in find_state(module["main"])]
    plans, on_host, deferred = survey_plans(module, [*_data(module, given, options), *state], chip, tf32=options.tf32)
    setup, steps = [step for plan in plans for step in plan.setup], [step for plan in plans for step in plan.steps]
    compiled = nvrtc.compile_kernels((launch.kernel for launch in _launches([*steps, *setup])), options.arch)
    width = len(str(len(compiled)))
    names = {kernel: f"{number:0{width}}_{kernel.name}" for number, kernel in enumerate(compiled)}
    if options.output:
        _write(Path(options.output), names, compiled, nvrtc.INCLUDE.glob("*.cuh"))
    if compiled:
        rows = [_row(names[launch.kernel], launch, compiled[launch.kernel], chip) for launch in _launches(steps)]
        print(format_table([_HEADINGS, *rows], right=range(1, len(_HEADINGS) - 1)))
    if any(launch.kernel.varies for launch in _launches(steps)):
        print("* takes the sizes that vary as arguments; its bytes are for sizes of about 64")
    if once := _launches(setup):
        spills = sum(compiled[launch.kernel].spilled_bytes for launch in once)
        print(f"once, to prepare the weights: {format_count(len(once), 'kernel')}, {spills} bytes of spills")
    on_host += (step.call for step in (*setup, *steps) if isinstance(step, HostCall))
    for call in on_host:
        print(f"on the host: {_operators([call])}" + (f" at {call.span}" if call.span else ""))
    if deferred:
        print(f"not lowered, as shapes or values are known only at run time: {_operators(deferred)}")
    print(_format_totals(len(_launches(steps)), len(on_host), len(deferred)))
    return 0


def _format_totals(kernels: int, fallbacks: int, deferred: int) -> str:
    """A call that is not lowered may yet run on the host."""
    if not deferred:
        return f"{kernels} kernels, {fallbacks} host fallbacks"
    least = f"at least {fallbacks}" if fallbacks else "an unknown number of"
    return f"{kernels} kernels, {least} host fallbacks, {format_count(deferred, 'call')} not lowered"


def _data(module: IRModule, weights: Collection[str], options: argparse.Namespace) -> Collection[str]:
    """The parameters that are not weights."""
    params = module["main"].params
    known, named = [param.name_hint for param in params], [name.removeprefix("%") for name in options.data or ()]
    for name in named:
        if name not in known:
            raise RelayError(f"there is no parameter %{name}{suggest_name(name, known, '%')}")
    if weights or Path(options.file).suffix.lower() in READERS:  # An importer knows all of a model's weights.
        data = {*named, *(name for name in known if name not in weights)}
        if data or not known:
            return data
    return named or [param.name_hint for param in guess_data_params(params)]  # Also if the files hold a sample input.


def _row(name: str, launch: Launch, code: Cubin, chip: Chip) -> tuple[str, ...]:
    threads = math.prod(launch.kernel.block)
    occupancy = chip.resident_blocks(threads, code.registers, code.shared_bytes) * threads / chip.threads
    figures = (code.registers, code.spilled_bytes, code.shared_bytes, f"{occupancy:.0%}", launch.traffic)
    return name + "*" * launch.kernel.varies, *map(str, figures), _operators(launch.calls)


def _launches(steps: Iterable[Step]) -> list[Launch]:
    return [step for step in steps if isinstance(step, Launch)]


def _operators(calls: Iterable[Call]) -> str:
    names = [call.op.name for call in calls if isinstance(call.op, Op)]
    more = f" and {len(names) - _MOST_OPERATORS} more" if len(names) > _MOST_OPERATORS else ""
    return ", ".join(names[:_MOST_OPERATORS]) + more


def _write(folder: Path, names: dict[Kernel, str], compiled: dict[Kernel, Cubin], headers: Iterable[Path]) -> None:
    with report_file_errors(folder, "write"):
        folder.mkdir(parents=True, exist_ok=True)
    for header in headers:
        write_text(folder / header.name, header.read_text(encoding="utf-8-sig"))
    for kernel, name in names.items():
        write_text(folder / f"{name}.cu", f"// grid {kernel.grid}, block {kernel.block}\n{compiled[kernel].source}")
