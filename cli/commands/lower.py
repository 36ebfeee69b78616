"""Generates a program's CUDA kernels, compiles them with NVRTC and lists them. It needs no GPU and no weights.

What depends only on weights is computed once, and is not counted. The data, which are not weights, are the first
parameter and the int32 and int64 tensors that directly follow it (token ids and masks), unless --data names them.

example: relay lower model.relay --arch sm_80 -o kernels
"""

import argparse
from collections.abc import Iterable, Sequence
from pathlib import Path

from relay.cli.programs import open_model
from relay.cuda.chips import DEFAULT_ARCH, typical
from relay.cuda.plan import HostCall, Kernel, Launch, Step
from relay.cuda.survey import survey
from relay.cuda.targets import needing_cuda_extra
from relay.ir.errors import RelayError, counted, suggestion
from relay.ir.inference import infer_module
from relay.ir.nodes import Call, Var
from relay.ir.op import Op
from relay.ir.weights import usual_data
from relay.runtime.files import file_errors, write_text

_MOST_OPERATORS = 8


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="the program, or - for standard input")
    parser.add_argument("--arch", default=DEFAULT_ARCH, help="the architecture, from sm_75 (default %(default)s)")
    parser.add_argument("--data", action="append", metavar="NAME", help="a parameter that is not a weight; repeatable")
    parser.add_argument("--tf32", action="store_true", help="round float32 products' operands to use tensor cores")
    parser.add_argument("-o", "--output", metavar="DIR", help="write each kernel's .cu file, and the headers, here")


def run(options: argparse.Namespace) -> int:
    with needing_cuda_extra():
        from relay.cuda import nvrtc

    chip = typical(options.arch)
    nvrtc.check_architecture(options.arch)
    module = infer_module(open_model(options.file, options).frozen())
    plans, on_host, deferred = survey(module, _data(module["main"].params, options.data), chip, tf32=options.tf32)
    setup, steps = [step for plan in plans for step in plan.setup], [step for plan in plans for step in plan.steps]
    compiled = nvrtc.compile_kernels((launch.kernel for launch in _launches([*steps, *setup])), options.arch)
    width = len(str(len(compiled)))
    names = {kernel: f"{number:0{width}}_{kernel.name}" for number, kernel in enumerate(compiled)}
    if options.output:
        _write(Path(options.output), names, nvrtc.INCLUDE.glob("*.cuh"))

    name_width = max(map(len, ["kernel", *names.values()]))

    def show(name: str, registers: object, spills: object, shared: object, operators: str) -> None:
        print(f"{name:{name_width}}  {registers:>9}  {spills:>6}  {shared:>6}  {operators}")

    if compiled:
        show("kernel", "registers", "spills", "shared", "operators")
    for launch in _launches(steps):
        code = compiled[launch.kernel]
        show(names[launch.kernel], code.registers, code.spilled_bytes, code.shared_bytes, _operators(launch.calls))
    if once := _launches(setup):
        spills = sum(compiled[launch.kernel].spilled_bytes for launch in once)
        print(f"once, to prepare the weights: {counted(len(once), 'kernel')}, {spills} bytes of spills")
    on_host += (step.call for step in (*setup, *steps) if isinstance(step, HostCall))
    for call in on_host:
        print(f"on the host: {_operators([call])}" + (f" at {call.span}" if call.span else ""))
    if deferred:
        print(f"not counted, as shapes or values are known only at run time: {_operators(deferred)}")
    print(f"{len(_launches(steps))} kernels, {len(on_host)} host fallbacks")
    return 0


def _data(params: Sequence[Var], given: list[str] | None) -> list[str]:
    known = [param.name_hint for param in params]
    names = [name.removeprefix("%") for name in given] if given else [param.name_hint for param in usual_data(params)]
    for name in names:
        if name not in known:
            raise RelayError(f"there is no parameter %{name}{suggestion(name, known, '%')}")
    return names


def _launches(steps: Iterable[Step]) -> list[Launch]:
    return [step for step in steps if isinstance(step, Launch)]


def _operators(calls: Iterable[Call]) -> str:
    names = [call.op.name for call in calls if isinstance(call.op, Op)]
    more = f" and {len(names) - _MOST_OPERATORS} more" if len(names) > _MOST_OPERATORS else ""
    return ", ".join(names[:_MOST_OPERATORS]) + more


def _write(folder: Path, names: dict[Kernel, str], headers: Iterable[Path]) -> None:
    with file_errors(folder, "write"):
        folder.mkdir(parents=True, exist_ok=True)
    for header in headers:
        write_text(folder / header.name, header.read_text(encoding="utf-8-sig"))
    for kernel, name in names.items():
        write_text(folder / f"{name}.cu", f"// grid {kernel.grid}, block {kernel.block}\n{kernel.source}")
