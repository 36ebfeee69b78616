"""TVM's virtual machine, which runs any global of a built module."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from relay.fronts.executable import Executable
from relay.fronts.loaded_function import BenchmarkResult, LoadedFunction, copy_into
from relay.interp.values import flatten
from relay.ir.errors import format_count, require
from relay.runtime.targets import Device


class VirtualMachine:
    """Runs any global function of what `relay.vm.compile` gives."""

    def __init__(self, exe: Executable, device: Device | list[Device] | None = None, memory_cfg: object = None) -> None:
        require(isinstance(exe, Executable), "a VirtualMachine is made from what relay.vm.compile gives")
        self._built, self._device = exe, device[0] if isinstance(device, list) else device
        self._functions: dict[str, LoadedFunction] = {}
        self._last = "main"

    def _load_function(self, name: str) -> LoadedFunction:
        if name not in self._functions:
            self._functions[name] = self._built.load(name, self._device)
        return self._functions[name]

    def set_input(self, func_name: str, /, *args: Any, **kwargs: Any) -> None:
        """Replaces all the inputs, if any is given. Those of `args` go to the ones that `kwargs` does not name.

        Names that the function lacks are ignored.
        """
        function = self._load_function(func_name)
        if args or kwargs:
            function.clear()
        unnamed = [param for param in function.inputs if param.name_hint not in kwargs]
        require(len(args) <= len(unnamed), f"{format_count(len(unnamed), 'input')} expected, but {len(args)} given")
        for param, value in zip(unnamed, args):
            function.set(param, value)
        function.set_known(kwargs)

    def set_one_input(self, func_name: str, /, *args: Any, **kwargs: Any) -> None:
        """Takes `index, value`, `name, value` or `name=value`."""
        function = self._load_function(func_name)
        for key, value in [args] if args else kwargs.items():
            function.set(function.find_parameter(key), value)

    def get_input_index(self, input_name: str, func_name: str = "main") -> int:
        return self._load_function(func_name).find_input_index(input_name)

    def invoke(self, func_name: str, /, *args: Any, **kwargs: Any) -> Any:
        self.set_input(func_name, *args, **kwargs)
        self._last = func_name
        return self._load_function(func_name).run()

    invoke_stateful = invoke

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.invoke("main", *args, **kwargs)

    def invoke_with_outputs(self, func_name: str, input_args: Mapping[str, Any], output_args: Sequence[Any]) -> None:
        """Writes the flattened result to the arrays `output_args`."""
        outputs = list(flatten(self.invoke(func_name, **input_args)))
        require(len(outputs) == len(output_args), f"the function has {format_count(len(outputs), 'output')}")
        for out, tensor in zip(output_args, outputs):
            copy_into(out, tensor)

    def get_outputs(self) -> list[Any]:
        return self._load_function(self._last).list_outputs()

    def benchmark(
        self,
        device: Device | None,
        *args: Any,
        func_name: str = "main",
        repeat: int = 5,
        number: int = 5,
        **inputs: Any,
    ) -> BenchmarkResult:
        self.set_input(func_name, *args, **inputs)
        return self._load_function(func_name).benchmark(repeat, number)
