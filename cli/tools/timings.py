"""Reports of time and memory, as `relay run --profile` prints them."""

from collections import Counter
from collections.abc import Callable, Hashable, Mapping
from typing import Any

from relay.cli.terminal import format_table
from relay.interp.backend import KernelCosts
from relay.interp.values import Value
from relay.ir.nodes import Call
from relay.ir.op import op_name
from relay.ir.source import TextSpan

_SLOWEST_LINES = 15


class Profile:
    def __init__(self) -> None:
        self.seconds: dict[Call, float] = {}
        self.runs = Counter[Call]()

    def __call__(self, call: Call, result: Value, seconds: float) -> None:
        self.seconds[call] = self.seconds.get(call, 0) + seconds
        self.runs[call] += 1

    def __str__(self) -> str:
        by_operator = self._table("operator", op_name, None)
        by_line = self._table("line", _place, _SLOWEST_LINES)
        return f"{by_operator}\n\n{by_line}\n\n{sum(self.seconds.values()) * 1e3:.3f} ms in {self.runs.total()} calls"

    def _table(self, heading: str, group: Callable[[Call], Hashable], most: int | None) -> str:
        seconds: dict[Hashable, float] = {}
        runs = Counter[Hashable]()
        for call, taken in self.seconds.items():
            seconds[group(call)] = seconds.get(group(call), 0) + taken
            runs[group(call)] += self.runs[call]
        total = sum(seconds.values()) or 1
        slowest = sorted(seconds.items(), key=lambda item: -item[1])[:most]
        rows = [(f"{taken * 1e3:.3f}", f"{taken / total:.1%}", str(runs[key]), str(key)) for key, taken in slowest]
        return format_table([("ms", "share", "calls", heading), *rows], right=(0, 1, 2))


def format_kernel_costs(costs: KernelCosts) -> str:
    total, is_time = sum(costs.totals.values()), costs.unit == "seconds"

    def show(cost: float) -> str:
        return f"{cost * 1e3:.3f}" if is_time else f"{cost:,.0f}"

    rows = [
        (show(cost), f"{cost / (total or 1):.1%}", costs.names[launch], str(launch.writes[0].type))
        for launch, cost in costs.totals.items()
    ]
    unit = "ms" if is_time else costs.unit
    figures = [f"{show(total)} {unit}", *(f"{nbytes:,} bytes of {what}" for what, nbytes in costs.memory.items())]
    return f"{format_table([(unit, 'share', 'layer', 'result'), *rows], right=(0, 1))}\n\n{', '.join(figures)}"


def format_memory(figures: Mapping[str, Any]) -> list[str]:
    """The lines that `relay compile` and `relay info` print for stand-alone C."""
    at = f", at {figures['peak_layer']}" if figures["peak_layer"] else ""
    return [
        f"arena bytes           {figures['arena_bytes']:,}",
        f"peak of live tensors  {figures['peak_bytes']:,}{at}",
        f"constant bytes        {figures['constant_bytes']:,}",
    ]


def _place(call: Call) -> str:
    span = call.span
    place = f"{span.source.name}:{span.line}" if isinstance(span, TextSpan) else span
    return f"{place} {op_name(call)}" if span else str(op_name(call))
