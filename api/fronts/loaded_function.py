"""A function that keeps its inputs between runs: what `GraphModule` and `VirtualMachine` are fronts of."""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import numpy as np

from relay.interp.backend import Backend
from relay.interp.values import flatten, type_of
from relay.ir import dtypes
from relay.ir.analysis.weights import as_printed, recover_unprinted_names
from relay.ir.errors import RelayError, require, suggest_name
from relay.ir.module import IRModule
from relay.ir.nodes import Var
from relay.ir.tensor import Tensor
from relay.ir.types import TensorType
from relay.runtime.executor import Executor, change_tensors, create_executor
from relay.runtime.inputs import as_input
from relay.runtime.targets import Device


class LoadedFunction:
    """A global function on a device, with the inputs that are set so far and its last result."""

    def __init__(
        self, mod: IRModule, name: str, weights: Mapping[str, Any], target: str | Backend, device: Device | None
    ) -> None:
        self._printed = recover_unprinted_names(mod[name], mod.functions.values())
        self.weights = as_printed(weights, self._printed) if name == "main" else {}
        if isinstance(target, Backend):
            executor = Executor(mod, target)
        else:
            executor = create_executor("graph", mod, device, target, self.weights)
        self._function = executor.evaluate(mod.get_global_var(name))
        self._result: Any = None
        self.result_type = mod[name].checked_type.ret_type
        self.inputs = [param for param in self._function.params if param.name_hint not in self.weights]
        self._named = {param.name_hint: param for param in reversed(self._function.params)}
        self.values: dict[Var, Any] = {}
        self.clear()

    def clear(self) -> None:
        """Forgets the inputs that were set. State goes back to its first values."""
        self.values.clear()
        for param, first in self._function.state.items():
            if param.name_hint not in self.weights:
                self.set(param, first)

    def find_parameter(self, key: str | int) -> Var:
        """An input by its position, or an input or a weight by its name."""
        if not isinstance(key, str):
            require(0 <= key < len(self.inputs), f"there is no input {key}, of {len(self.inputs)}")
            return self.inputs[key]
        if (param := self._named.get(self._printed.get(key, key))) is None:
            raise RelayError(f"there is no input {key}{suggest_name(key, self._named)}")
        return param

    def find_input_index(self, name: str) -> int:
        return next((n for n, param in enumerate(self.inputs) if param.name_hint == self._printed.get(name, name)), -1)

    def set(self, param: Var, value: Any) -> None:
        """Checks an input and keeps a copy. An array takes the parameter's dtype, if that does no more than round."""
        ty = param.checked_type
        if isinstance(value, np.ndarray) and isinstance(ty, TensorType) and value.dtype.kind in "biuf":
            with np.errstate(all="ignore"):
                converted = value.astype(dtypes.to_numpy(ty.dtype), copy=False)
            is_rounded = dtypes.is_float(ty.dtype) and np.array_equal(np.isfinite(converted), np.isfinite(value))
            value = converted if converted is value or is_rounded or np.array_equal(converted, value) else value
        machine, held = self._function.machine, self.values.get(param)
        value = as_input(value, param, machine)
        if isinstance(value, np.ndarray) and isinstance(held, np.ndarray) and type_of(held, ty) is type_of(value, ty):
            held[...] = value  # The caller may have it from `get_buffer`.
        else:
            self.values[param] = change_tensors(machine.backend.copy, value)

    def get_buffer(self, param: Var) -> Any:
        """What the next run reads for `param`, so that writing to it sets the input. At first, a tensor is zeros."""
        ty = param.checked_type
        if param not in self.values and param.name_hint in self.weights:
            self.set(param, self.weights[param.name_hint])
        elif param not in self.values:
            require(isinstance(ty, TensorType) and ty.is_static, f"the input {param.name_hint} has not been set")
            self.set(param, np.zeros(ty.shape, dtypes.to_numpy(ty.dtype)))
        value = self.values[param]
        return value.view(Tensor) if isinstance(value, np.ndarray) else value

    def set_known(self, named: Mapping[str, Any]) -> None:
        """Sets those of `named` that are parameters."""
        for name, value in as_printed(named, self._printed).items():
            if name in self._named:
                self.set(self._named[name], value)

    def run(self) -> Any:
        for param in self.inputs:
            if param not in self.values:
                raise RelayError(f"the input {param.name_hint} has not been set", param.span)
        replaced = {param.name_hint: value for param, value in self.values.items() if param.name_hint in self.weights}
        self._result = self._function(*map(self.values.get, self.inputs), **replaced)
        return self._result

    def list_outputs(self) -> list[Any]:
        require(self._result is not None, "there are no outputs yet: run the model first")
        return list(flatten(self._result))

    def benchmark(self, repeat: int, number: int) -> BenchmarkResult:
        require(repeat > 0 and number > 0, "repeat and number must be at least 1")
        self.run()  # The first run compiles kernels.
        means = []
        for _ in range(repeat):
            start = time.perf_counter()
            for _ in range(number):
                self.run()
            means.append((time.perf_counter() - start) / number)
        spread = statistics.pstdev(means)
        return BenchmarkResult(statistics.mean(means), statistics.median(means), min(means), max(means), spread, means)

    def time_evaluator(
        self, func_name: str, dev: Device | None, number: int = 10, repeat: int = 1, **tuning: object
    ) -> Callable[[], BenchmarkResult]:
        """The older `module.module.time_evaluator("run", dev)()`."""
        require(func_name == "run", f"only run can be timed, not {func_name}")
        return lambda: self.benchmark(repeat, number)


class BenchmarkResult(NamedTuple):
    """Seconds of wall-clock time for one run, with the copies of its inputs and outputs."""

    mean: float
    median: float
    min: float
    max: float
    std: float
    results: list[float]


def copy_into(out: Any, tensor: Tensor) -> Tensor:
    """`out` with the contents of `tensor`, or without an `out`, `tensor` itself."""
    if out is None:
        return tensor
    require(out.shape == tensor.shape and out.dtype == tensor.dtype, f"out must be {tensor.shape} of {tensor.dtype}")
    out[...] = tensor
    return out
