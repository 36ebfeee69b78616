"""Instruments: objects that a `PassContext` calls around each pass."""

from collections.abc import Container
from dataclasses import dataclass
from time import perf_counter
from typing import Any, TextIO

from relay.ir.errors import RelayError
from relay.ir.module import IRModule
from relay.ir.passes.pipeline.manager import PassInfo


class PassInstrument:
    """A subclass overrides the hooks that it needs."""

    def enter_pass_ctx(self) -> None:
        pass

    def exit_pass_ctx(self) -> None:
        pass

    def should_run(self, mod: IRModule, info: PassInfo) -> bool:
        """A pass is skipped if any instrument says no, unless the context requires it."""
        return True

    def run_before_pass(self, mod: IRModule, info: PassInfo) -> None:
        pass

    def run_after_pass(self, mod: IRModule, info: PassInfo) -> None:
        pass


def pass_instrument(pi_cls: type | None = None) -> Any:
    """Makes an instrument of a class that has some of the methods of `PassInstrument`."""
    if pi_cls is None:
        return pass_instrument
    if not isinstance(pi_cls, type):
        raise RelayError(f"pass_instrument decorates a class, not {pi_cls!r}")
    if issubclass(pi_cls, PassInstrument):
        return pi_cls
    names = {name: getattr(pi_cls, name) for name in ("__module__", "__qualname__", "__doc__")}
    return type(pi_cls.__name__, (pi_cls, PassInstrument), names)


@dataclass
class _Timing:
    info: PassInfo
    depth: int
    start: float
    seconds: float | None = None


class PassTimingInstrument(PassInstrument):
    """Times each pass. As in TVM, the times are forgotten when the context ends, so `render` them within it."""

    def __init__(self) -> None:
        self._timings: list[_Timing] = []
        self._running: list[_Timing] = []

    def exit_pass_ctx(self) -> None:
        self._timings, self._running = [], []

    def run_before_pass(self, mod: IRModule, info: PassInfo) -> None:
        self._running.append(_Timing(info, len(self._running), perf_counter()))
        self._timings.append(self._running[-1])

    def run_after_pass(self, mod: IRModule, info: PassInfo) -> None:
        while self._running:
            timing = self._running.pop()  # One that is not this pass's has failed.
            if timing.info is info:
                timing.seconds = perf_counter() - timing.start
                return

    def render(self) -> str:
        """A line for each pass that has finished, indented under the pass that ran it."""
        done = [(each, each.seconds) for each in self._timings if each.seconds is not None]
        return "".join(f"{1e3 * seconds:10.1f} ms  {'  ' * each.depth}{each.info.name}\n" for each, seconds in done)


def print_module(mod: IRModule, heading: str, file: TextIO | None, show_meta_data: bool = False) -> None:
    print(f"// {heading}\n{mod.astext(show_meta_data).rstrip()}\n", file=file)


@dataclass
class PassPrintingInstrument(PassInstrument):
    """Prints the module around the passes that are named, to `file` or standard output."""

    print_before_pass_names: Container[str]
    print_after_pass_names: Container[str]
    file: TextIO | None = None

    def run_before_pass(self, mod: IRModule, info: PassInfo) -> None:
        if info.name in self.print_before_pass_names:
            print_module(mod, f"before {info.name}", self.file)

    def run_after_pass(self, mod: IRModule, info: PassInfo) -> None:
        if info.name in self.print_after_pass_names:
            print_module(mod, f"after {info.name}", self.file)


@dataclass
class PrintBeforeAll(PassInstrument):
    file: TextIO | None = None

    def run_before_pass(self, mod: IRModule, info: PassInfo) -> None:
        print_module(mod, f"before {info.name}", self.file)


@dataclass
class PrintAfterAll(PassInstrument):
    file: TextIO | None = None

    def run_after_pass(self, mod: IRModule, info: PassInfo) -> None:
        print_module(mod, f"after {info.name}", self.file)
