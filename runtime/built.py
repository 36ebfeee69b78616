"""TVM's way to run a model: build it, load it on a device, set the inputs, run, and fetch the outputs.

It is all an executor underneath. Nothing is generated, so there is no library, C source or bytecode to save.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, NoReturn

import numpy as np

from relay.interp.values import flatten
from relay.ir import dtypes
from relay.ir.errors import RelayError, counted, require, suggestion
from relay.ir.module import IRModule
from relay.ir.tensor import Tensor
from relay.ir.types import TensorType, tensors_in
from relay.runtime.executor import create_executor
from relay.runtime.inputs import as_input
from relay.runtime.targets import Device, target_name
from relay.runtime.tensor_files import load_param_dict


def no_library(*args: object, **kwargs: object) -> NoReturn:
    """Always an error, which says what to do instead."""
    raise RelayError(
        "there is no library, C source or bytecode: models are interpreted, and CUDA kernels are compiled as they "
        "run. Save mod.astext() and relay.save_param_dict(params), or export with relay.to_onnx"
    )


class Built:
    """A typed module with its target and weights. `built["default"](device)` loads it."""

    def __init__(self, mod: IRModule, target: object, params: Mapping[str, Any], name: str = "default") -> None:
        if str(target).partition(" ")[0] == "c":
            no_library()
        self.ir_mod, self.target, self.libmod_name = mod, target_name(target), name
        self.weights = {
            key: np.array(value) if isinstance(value, np.ndarray) else value for key, value in params.items()
        }

    def __getitem__(self, name: str) -> Callable[..., GraphModule]:
        require(name == self.libmod_name, f"the model is called {self.libmod_name}, not {name}")
        return lambda device=None: GraphModule(LoadedFunction(self, "main", device))

    def __iter__(self) -> Iterator[Any]:
        """The older `graph, lib, params = relay.build(...)`."""
        return iter((self.get_graph_json(), self.get_lib(), self.get_params()))

    def get_graph_json(self) -> IRModule:
        """The module itself, for `graph_executor.create`. There is no JSON."""
        return self.ir_mod

    def get_lib(self) -> Built:
        return self

    def get_params(self) -> dict[str, Tensor]:
        """The weights that are left for the caller to set: none."""
        return {}

    graph_json, lib, params = property(get_graph_json), property(get_lib), property(get_params)
    export_library = get_source = save = no_library


class LoadedFunction:
    """A global function on a device, with the inputs that are set so far and its last result."""

    def __init__(self, built: Built, name: str, device: Device | None) -> None:
        executor = create_executor("graph", built.ir_mod, device, built.target, built.weights)
        self._function = executor.evaluate(built.ir_mod.get_global_var(name))
        self._result: Any = None
        self.result_type = built.ir_mod[name].checked_type.ret_type
        self.weights = built.weights
        self.params = {param.name_hint: param for param in self._function.params}
        require(len(self.params) == len(self._function.params), f"the parameters of @{name} need different names")
        self.input_names = [key for key in self.params if key not in built.weights]
        self.inputs: dict[str, Any] = {}

    def name_of(self, key: str | int) -> str:
        if isinstance(key, str):
            require(key in self.params, f"there is no input {key}{suggestion(key, self.params)}")
            return key
        require(0 <= key < len(self.input_names), f"there is no input {key}, of {len(self.input_names)}")
        return self.input_names[key]

    def index_of(self, name: str) -> int:
        return self.input_names.index(name) if name in self.input_names else -1

    def set(self, key: str | int, value: Any) -> None:
        """Checks an input and keeps a copy. An array takes the parameter's dtype, if that does no more than round."""
        name = self.name_of(key)
        ty = self.params[name].checked_type
        if isinstance(value, np.ndarray) and isinstance(ty, TensorType):
            with np.errstate(invalid="ignore"):
                converted = np.array(value, dtypes.to_numpy(ty.dtype))
            value = converted if dtypes.is_float(ty.dtype) or np.array_equal(converted, value) else value
        as_input(value, self.params[name], self._function.machine)
        self.inputs[name] = value

    def run(self) -> Any:
        self._result = self._function(**self.inputs)
        return self._result

    def outputs(self) -> list[Any]:
        require(self._result is not None, "there are no outputs yet: run the model first")
        return list(flatten(self._result))

    def benchmark(self, repeat: int, number: int) -> BenchmarkResult:
        self.run()  # The first run compiles kernels.
        means = []
        for _ in range(repeat):
            start = time.perf_counter()
            for _ in range(number):
                self.run()
            means.append((time.perf_counter() - start) / number)
        spread = statistics.pstdev(means)
        return BenchmarkResult(statistics.mean(means), statistics.median(means), min(means), max(means), spread, means)


class BenchmarkResult(NamedTuple):
    """Seconds of wall-clock time for one run, with the copies of its inputs and outputs."""

    mean: float
    median: float
    min: float
    max: float
    std: float
    results: list[float]


class GraphModule:
    """`GraphModule(built["default"](device))`. Inputs go by name or by position; outputs are flattened."""

    def __init__(self, module: GraphModule | LoadedFunction) -> None:
        if not isinstance(module, GraphModule | LoadedFunction):
            raise RelayError('a GraphModule is made from relay.build(...)["default"](device)')
        self.module: LoadedFunction = module.module if isinstance(module, GraphModule) else module

    def set_input(self, key: str | int | None = None, value: Any = None, **params: Any) -> None:
        """Sets the input `key`, and those of `params` that the model has."""
        if key is not None:
            self.module.set(key, value)
        for name in params.keys() & self.module.params.keys():
            self.module.set(name, params[name])

    def load_params(self, params_bytes: bytes) -> None:
        self.set_input(None, None, **load_param_dict(params_bytes))

    def run(self, **input_dict: Any) -> None:
        self.set_input(None, None, **input_dict)
        self.module.run()

    def get_num_inputs(self) -> int:
        return len(self.module.input_names)

    def get_input_index(self, name: str) -> int:
        return self.module.index_of(name)

    def get_input_info(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The shapes and the dtypes of the inputs, by name."""
        types = {name: self.module.params[name].checked_type for name in self.module.input_names}
        return {name: ty.shape for name, ty in types.items()}, {name: ty.dtype for name, ty in types.items()}

    def get_input(self, index: str | int, out: Any = None) -> Tensor:
        name, known = self.module.name_of(index), self.module.weights | self.module.inputs
        require(name in known, f"the input {name} has not been set")
        return _into(out, np.array(known[name]).view(Tensor))

    def get_num_outputs(self) -> int:
        return len(tensors_in(self.module.result_type))

    def get_output(self, index: int, out: Any = None) -> Tensor:
        outputs = self.module.outputs()
        require(0 <= index < len(outputs), f"there is no output {index}: there are {counted(len(outputs), 'output')}")
        return _into(out, outputs[index])

    def benchmark(
        self, device: Device | None = None, func_name: str = "run", repeat: int = 5, number: int = 5, **inputs: Any
    ) -> BenchmarkResult:
        self.set_input(None, None, **inputs)
        return self.module.benchmark(repeat, number)

    def __getitem__(self, name: str) -> Callable[..., Any]:
        require(hasattr(GraphModule, name), f"a GraphModule has no function {name}")
        return getattr(self, name)


def _into(out: Any, tensor: Tensor) -> Tensor:
    if out is None:
        return tensor
    require(out.shape == tensor.shape and out.dtype == tensor.dtype, f"out must be {tensor.shape} of {tensor.dtype}")
    out[...] = tensor
    return out


class VirtualMachine:
    """Runs any global function of what `relay.vm.compile` gives."""

    def __init__(self, exe: Built, device: Device | list[Device] | None = None, memory_cfg: object = None) -> None:
        self._built, self._device = exe, device[0] if isinstance(device, list) else device
        self._functions: dict[str, LoadedFunction] = {}
        self._last = "main"

    def _function(self, name: str) -> LoadedFunction:
        if name not in self._functions:
            built = self._built if name == "main" else Built(self._built.ir_mod, self._built.target, {})
            self._functions[name] = LoadedFunction(built, name, self._device)
        return self._functions[name]

    def set_input(self, func_name: str, /, *args: Any, **kwargs: Any) -> None:
        """Those of `args` go to the inputs that `kwargs` does not name. Names that the function lacks are ignored."""
        function = self._function(func_name)
        unnamed = [name for name in function.input_names if name not in kwargs]
        require(len(args) <= len(unnamed), f"{counted(len(unnamed), 'input')} expected, but {len(args)} given")
        for name, value in (*zip(unnamed, args), *kwargs.items()):
            if name in function.params:
                function.set(name, value)

    def set_one_input(self, func_name: str, /, *args: Any, **kwargs: Any) -> None:
        """Takes `index, value`, `name, value` or `name=value`."""
        for key, value in [args] if args else kwargs.items():
            self._function(func_name).set(key, value)

    def get_input_index(self, input_name: str, func_name: str = "main") -> int:
        return self._function(func_name).index_of(input_name)

    def invoke(self, func_name: str, /, *args: Any, **kwargs: Any) -> Any:
        self.set_input(func_name, *args, **kwargs)
        self._last = func_name
        return self._function(func_name).run()

    invoke_stateful = invoke

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.invoke("main", *args, **kwargs)

    def get_outputs(self) -> list[Any]:
        return self._function(self._last).outputs()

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
        return self._function(func_name).benchmark(repeat, number)
