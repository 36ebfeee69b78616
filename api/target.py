"""TVM's `tvm.target`."""

from collections.abc import Mapping, Sequence

from relay.fronts.target_options import Target, TargetKind
from relay.ir.errors import RelayError
from relay.left_out import advise

__all__ = ["Target", "TargetKind", "cuda", "micro", "stm32"]

_BOARDS = {
    "": "host esp32",
    "cortex-m0": "rp2040",
    "cortex-m3": "sam3x8e",
    "cortex-m4": "atsamd51 cxd5602gg stm32l4r5zi",
    "cortex-m4+nodsp": "nrf52840",
    "cortex-m7": "imxrt10xx stm32f746xx stm32h7xx",
    "cortex-m33": "mps2_an521 nrf5340dk stm32u5xx",
    "cortex-m55": "mps3_an547",
    "cortex-r5": "zynq_mp_r5",
}
_STM32_SERIES = {
    "cortex-m0": "stm32F0xx",
    "cortex-m0+": "stm32G0xx stm32L0xx",
    "cortex-m3": "stm32F1xx stm32F2xx stm32L1xx",
    "cortex-m4": "stm32F3xx stm32F4xx stm32G4xx stm32L4xx",
    "cortex-m7": "stm32F7xx stm32H7xx",
    "cortex-m33": "stm32L5xx stm32U5xx",
}


def cuda(model: str = "unknown", arch: str | None = None) -> Target:
    return Target({"kind": "cuda", "model": model, **({"arch": arch} if arch else {})})


def micro(model: str = "unknown", options: str | Sequence[str] | None = None) -> Target:
    return _describe_chip(_BOARDS, model, f"-model={model}", options)


def stm32(series: str = "unknown", options: str | Sequence[str] | None = None) -> Target:
    return _describe_chip(_STM32_SERIES, series, "-keys=arm_cpu,cpu -device=arm_cpu", options)


def _describe_chip(table: Mapping[str, str], name: str, usual: str, options: str | Sequence[str] | None) -> Target:
    for core, names in table.items():
        if name in names.split():
            more = [options] if isinstance(options, str) else options or ()
            return Target(" ".join(["c", usual, f"-mcpu={core}" * bool(core), *more]))
    raise RelayError(f'{name} is not one of {" ".join(table.values())}; use Target("c -mcpu=CORE")')


advise(globals())
