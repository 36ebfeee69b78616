"""TVM's graph executor: set the inputs, run, and fetch the outputs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from relay.fronts.loaded_function import BenchmarkResult, LoadedFunction, copy_into
from relay.ir.errors import RelayError, require
from relay.ir.tensor import Tensor
from relay.ir.types import tensors_in
from relay.runtime.targets import Device
from relay.runtime.tensor_files import load_param_dict


class GraphModule:
    """`GraphModule(built["default"](device))`. Inputs go by name or by position; outputs are flattened."""

    def __init__(self, module: GraphModule | LoadedFunction) -> None:
        if not isinstance(module, GraphModule | LoadedFunction):
            raise RelayError('a GraphModule is made from relay.build(...)["default"](device)')
        self.module: LoadedFunction = module.module if isinstance(module, GraphModule) else module

    def set_input(self, key: str | int | None = None, value: Any = None, **params: Any) -> None:
        """Sets the input `key`, and those of `params` that the model has."""
        if key is not None:
            self.module.set(self.module.find_parameter(key), value)
        self.module.set_known(params)

    def load_params(self, params_bytes: bytes) -> None:
        self.module.set_known(load_param_dict(params_bytes))

    def run(self, /, **input_dict: Any) -> None:
        self.module.set_known(input_dict)
        self.module.run()

    def get_num_inputs(self) -> int:
        return len(self.module.inputs)

    def get_input_index(self, name: str) -> int:
        return self.module.find_input_index(name)

    def get_input_info(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The shapes and the dtypes of the inputs, by name."""
        types = {param.name_hint: param.checked_type for param in self.module.inputs}
        return {name: ty.shape for name, ty in types.items()}, {name: ty.dtype for name, ty in types.items()}

    def get_input(self, index: str | int, out: Any = None) -> Tensor:
        """The input's own array: `get_input(0).copyfrom(x)` sets it."""
        return copy_into(out, self.module.get_buffer(self.module.find_parameter(index)))

    def get_num_outputs(self) -> int:
        return len(tensors_in(self.module.result_type))

    def get_output(self, index: int, out: Any = None) -> Tensor:
        outputs = self.module.list_outputs()
        require(0 <= index < len(outputs), f"there is no output {index}: the model has {len(outputs)}")
        return copy_into(out, outputs[index])

    def benchmark(
        self, device: Device | None = None, func_name: str = "run", repeat: int = 5, number: int = 5, **inputs: Any
    ) -> BenchmarkResult:
        self.module.set_known(inputs)
        return self.module.benchmark(repeat, number)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        require(hasattr(GraphModule, name), f"a GraphModule has no function {name}")
        return getattr(self, name)
