"""Runs each region on the device and on the CPU, from the same inputs, to find the first result that differs."""

from __future__ import annotations

from collections.abc import Callable

from relay.cuda.backend import CudaBackend
from relay.cuda.tensors import download_value
from relay.interp.comparison import find_difference
from relay.interp.regions import Region
from relay.interp.runner import interpret_region
from relay.interp.tolerance import Tolerance
from relay.interp.values import Value
from relay.ir.errors import RelayError
from relay.ir.nodes import Expr
from relay.ir.op import op_name


class RegionMismatch(Exception):
    """It holds a located message. It is no RelayError, since the program is not at fault."""


class ComparingBackend(CudaBackend):
    tolerance = Tolerance(is_scaled=True)
    operations = 0
    """How many operator calls have been compared."""

    def make_action(self, region: Region) -> Callable[..., tuple[Value, ...]]:
        on_device = super().make_action(region)
        calls = region.calls
        exposing_every_call = super().make_action(Region(region.steps, calls, self.embeds))

        def run(*args: Value) -> tuple[Value, ...]:
            results, expected = on_device(*args), interpret_region(region, args)
            self.operations += len(calls)
            if fused := self._first_difference(dict(zip(region.outputs, results)), expected):
                # Keeping every result undoes the fusion, and may take the difference away with it.
                raise self._first_difference(dict(zip(calls, exposing_every_call(*args))), expected) or fused
            return results

        return run

    def _first_difference(self, results: dict[Expr, Value], expected: dict[Expr, Value]) -> RegionMismatch | None:
        for node, result in results.items():
            if problem := self.difference(download_value(result), expected[node]):
                return RegionMismatch(RelayError(f"{op_name(node) or 'this tuple'} differs: {problem}", node.span))
        return None

    def difference(self, result: Value, expected: Value) -> str | None:
        """How the device's value differs from the CPU's, if it does."""
        return find_difference(result, expected, self.tolerance, skip_functions=True)
