"""Reports of time and memory, as `relay run --profile` prints them."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from relay.cli.terminal import format_table
from relay.cli.tools.labels import find_layer_path, format_type
from relay.ir.analysis.cost import call_macs
from relay.ir.errors import format_count
from relay.ir.nodes import Call
from relay.ir.op import Fusion, declaration_of, op_name
from relay.ir.source import TextSpan

if TYPE_CHECKING:
    from relay.interp.backend import KernelCost, KernelCosts

_SLOWEST_KERNELS = 20


def attribute_work(costs: KernelCosts, counted: KernelCosts) -> None:
    """Gives fused kernels the multiply-accumulates and the shapes that were `counted` in NumPy's run.

    Other kernels prepare a product's operands, often at the end of the product before. Its own is the costliest.
    """
    owners: dict[Call, KernelCost] = {}
    for cost in sorted(costs.kernels.values(), key=lambda cost: -cost.total):
        if products := [call for call in cost.calls if call_macs(call) != 0]:
            owners.setdefault(products[0], cost)
    for cost in (cost for cost in costs.kernels.values() if not cost.macs):
        own = [call for call in cost.calls if call_macs(call) == 0 or owners.setdefault(call, cost) is cost]
        for call in own:
            macs = counted.kernels[call].macs if call in counted.kernels else call_macs(call) * cost.runs
            cost.macs += macs if isinstance(macs, int) else 0
        if own:
            cost.calls, cost.result = own, getattr(counted.kernels.get(own[-1]), "result", cost.result)


def format_profile(costs: KernelCosts) -> str:
    """Totals by operator, and then the slowest kernels; or on a core, every kernel in its order."""
    kernels, is_time = list(costs.kernels.values()), costs.unit == "seconds"
    total, unit = sum(cost.total for cost in kernels), "ms" if is_time else costs.unit
    heading = (unit, "share", "GMAC/s" if is_time else "MAC/instruction", "runs")

    def show(amount: float) -> str:
        return f"{amount * 1e3:.4f}" if is_time else f"{amount:,.0f}"

    def list_figures(group: Sequence[KernelCost]) -> tuple[str, ...]:
        spent, macs = sum(cost.total for cost in group), sum(cost.macs for cost in group)
        rate = f"{macs / spent / (1e9 if is_time else 1):,.2f}" if macs and spent else ""
        return show(spent), f"{spent / (total or 1):.1%}", rate, str(sum(cost.runs for cost in group))

    groups = defaultdict[str | None, list["KernelCost"]](list)
    for cost in kernels:
        groups[op_name(_find_main_call(cost.calls)) if cost.calls else "copy"].append(cost)
    ranked = sorted(groups.items(), key=lambda item: -sum(cost.total for cost in item[1]))
    by_operator = [(*heading, "operator"), *((*list_figures(group), str(name)) for name, group in ranked)]
    listed = sorted(kernels, key=lambda cost: -cost.total)[:_SLOWEST_KERNELS] if is_time else kernels
    by_kernel: list[Sequence[str]] = [(*heading, "result", "kernel")]
    by_kernel += ((*list_figures([cost]), format_type(cost.result), _describe_kernel(cost)) for cost in listed)
    summary = f"{show(total)} {unit} in {format_count(sum(cost.runs for cost in kernels), 'call')}"
    summary += "".join(f", {nbytes:,} bytes of {what}" for what, nbytes in costs.memory.items())
    return "\n\n".join([*(format_table(rows, right=range(4)) for rows in (by_operator, by_kernel)), summary])


def format_memory(figures: Mapping[str, Any]) -> list[str]:
    """The lines that `relay compile` and `relay info` print for stand-alone C."""
    at = f", at {figures['peak_layer']}" if figures["peak_layer"] else ""
    return [
        f"arena bytes           {figures['arena_bytes']:,}",
        f"peak of live tensors  {figures['peak_bytes']:,}{at}",
        f"constant bytes        {figures['constant_bytes']:,}",
    ]


def _find_main_call(calls: Sequence[Call]) -> Call:
    """The one that the others are fused around."""
    return max(calls, key=lambda call: getattr(declaration_of(call), "fusion", Fusion.ELEMENTWISE))


def _describe_kernel(cost: KernelCost) -> str:
    span = _find_main_call(cost.calls).span if cost.calls else None
    place = f"{span.source.name}:{span.line}" if isinstance(span, TextSpan) else find_layer_path(span)
    operators = "+".join(dict.fromkeys(str(op_name(call)) for call in cost.calls)) or "copy"
    return f"{cost.name or place or ''} {operators}".lstrip()
