"""TVM's way to run a model: build it, load it on a device, set the inputs, run, and fetch the outputs.

It is all an executor underneath. Nothing is generated, so there is no library, C source or bytecode to save.
"""

from __future__ import annotations

import statistics
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple, NoReturn

import numpy as np

from relay.interp.values import flatten, type_of
from relay.ir import dtypes
from relay.ir.errors import RelayError, counted, require, suggestion
from relay.ir.module import IRModule
from relay.ir.nodes import Var
from relay.ir.tensor import Tensor
from relay.ir.types import TensorType, tensors_in
from relay.ir.weights import as_printed, names_before_printing
from relay.runtime.executor import create_executor
from relay.runtime.inputs import as_input
from relay.runtime.target_options import Target
from relay.runtime.targets import Device, target_name
from relay.runtime.tensor_files import load_param_dict

_NO_LIBRARY = (
    "there is no library, C source or bytecode: models are interpreted, and CUDA kernels are compiled as they run. "
    "Save mod.astext() and relay.save_param_dict(params), or export with relay.to_onnx"
)


def no_library(*args: object, **kwargs: object) -> NoReturn:
    """Always an error, which says what to do instead."""
    raise RelayError(_NO_LIBRARY)


class Built:
    """A typed module with its target and weights. `built["default"](device)` loads it."""

    def __init__(self, mod: IRModule, target: object, params: Mapping[str, Any], name: str = "default") -> None:
        kind = Target.canon_target(target).kind.name
        require(kind != "c", _NO_LIBRARY)
        self.ir_mod, self.target, self.libmod_name = mod, target_name(kind), name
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

    def get_function_params(self, func_name: str) -> list[str]:
        return [param.name_hint for param in LoadedFunction(self, func_name, None).inputs]

    @property
    def globals(self) -> list[str]:
        return [var.name_hint for var in self.ir_mod]

    graph_json, params = property(get_graph_json), property(get_params)
    lib = module = property(get_lib)
    export_library = get_source = save = load_exec = staticmethod(no_library)

    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"a built model has no {name!r}; {_NO_LIBRARY}")


class LoadedFunction:
    """A global function on a device, with the inputs that are set so far and its last result."""

    def __init__(self, built: Built, name: str, device: Device | None) -> None:
        mod = built.ir_mod
        self._printed = names_before_printing(mod[name], mod.functions.values())
        self.weights = as_printed(built.weights, self._printed) if name == "main" else {}
        executor = create_executor("graph", mod, device, built.target, self.weights)
        self._function = executor.evaluate(mod.get_global_var(name))
        self._result: Any = None
        self.result_type = mod[name].checked_type.ret_type
        self.inputs = [param for param in self._function.params if param.name_hint not in self.weights]
        self._named = {param.name_hint: param for param in reversed(self._function.params)}
        self.values: dict[Var, Any] = {}

    def parameter(self, key: str | int) -> Var:
        """An input by its position, or an input or a weight by its name."""
        if not isinstance(key, str):
            require(0 <= key < len(self.inputs), f"there is no input {key}, of {len(self.inputs)}")
            return self.inputs[key]
        if (param := self._named.get(self._printed.get(key, key))) is None:
            raise RelayError(f"there is no input {key}{suggestion(key, self._named)}")
        return param

    def index_of(self, name: str) -> int:
        return next((n for n, param in enumerate(self.inputs) if param.name_hint == self._printed.get(name, name)), -1)

    def set(self, param: Var, value: Any) -> None:
        """Checks an input and keeps a copy. An array takes the parameter's dtype, if that does no more than round."""
        ty = param.checked_type
        if isinstance(value, np.ndarray) and isinstance(ty, TensorType) and value.dtype.kind in "biuf":
            with np.errstate(all="ignore"):
                converted = value.astype(dtypes.to_numpy(ty.dtype), copy=False)
            is_rounded = dtypes.is_float(ty.dtype) and np.array_equal(np.isfinite(converted), np.isfinite(value))
            value = converted if converted is value or is_rounded or np.array_equal(converted, value) else value
        value, held = as_input(value, param, self._function.machine), self.values.get(param)
        if isinstance(value, np.ndarray) and isinstance(held, np.ndarray) and type_of(held, ty) is type_of(value, ty):
            held[...] = value  # The caller may have it from `held`.
        else:
            self.values[param] = value.copy() if isinstance(value, np.ndarray) else value

    def held(self, param: Var) -> Any:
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

    def outputs(self) -> list[Any]:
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


class GraphModule:
    """`GraphModule(built["default"](device))`. Inputs go by name or by position; outputs are flattened."""

    def __init__(self, module: GraphModule | LoadedFunction) -> None:
        if not isinstance(module, GraphModule | LoadedFunction):
            raise RelayError('a GraphModule is made from relay.build(...)["default"](device)')
        self.module: LoadedFunction = module.module if isinstance(module, GraphModule) else module

    def set_input(self, key: str | int | None = None, value: Any = None, **params: Any) -> None:
        """Sets the input `key`, and those of `params` that the model has."""
        if key is not None:
            self.module.set(self.module.parameter(key), value)
        self.module.set_known(params)

    def load_params(self, params_bytes: bytes) -> None:
        self.module.set_known(load_param_dict(params_bytes))

    def run(self, /, **input_dict: Any) -> None:
        self.module.set_known(input_dict)
        self.module.run()

    def get_num_inputs(self) -> int:
        return len(self.module.inputs)

    def get_input_index(self, name: str) -> int:
        return self.module.index_of(name)

    def get_input_info(self) -> tuple[dict[str, Any], dict[str, str]]:
        """The shapes and the dtypes of the inputs, by name."""
        types = {param.name_hint: param.checked_type for param in self.module.inputs}
        return {name: ty.shape for name, ty in types.items()}, {name: ty.dtype for name, ty in types.items()}

    def get_input(self, index: str | int, out: Any = None) -> Tensor:
        """The input's own array: `get_input(0).copyfrom(x)` sets it."""
        return _into(out, self.module.held(self.module.parameter(index)))

    def get_num_outputs(self) -> int:
        return len(tensors_in(self.module.result_type))

    def get_output(self, index: int, out: Any = None) -> Tensor:
        outputs = self.module.outputs()
        require(0 <= index < len(outputs), f"there is no output {index}: the model has {len(outputs)}")
        return _into(out, outputs[index])

    def benchmark(
        self, device: Device | None = None, func_name: str = "run", repeat: int = 5, number: int = 5, **inputs: Any
    ) -> BenchmarkResult:
        self.module.set_known(inputs)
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
        require(isinstance(exe, Built), "a VirtualMachine is made from what relay.vm.compile gives")
        self._built, self._device = exe, device[0] if isinstance(device, list) else device
        self._functions: dict[str, LoadedFunction] = {}
        self._last = "main"

    def _function(self, name: str) -> LoadedFunction:
        if name not in self._functions:
            self._functions[name] = LoadedFunction(self._built, name, self._device)
        return self._functions[name]

    def set_input(self, func_name: str, /, *args: Any, **kwargs: Any) -> None:
        """Those of `args` go to the inputs that `kwargs` does not name. Names that the function lacks are ignored."""
        function = self._function(func_name)
        unnamed = [param for param in function.inputs if param.name_hint not in kwargs]
        require(len(args) <= len(unnamed), f"{counted(len(unnamed), 'input')} expected, but {len(args)} given")
        for param, value in zip(unnamed, args):
            function.set(param, value)
        function.set_known(kwargs)

    def set_one_input(self, func_name: str, /, *args: Any, **kwargs: Any) -> None:
        """Takes `index, value`, `name, value` or `name=value`."""
        function = self._function(func_name)
        for key, value in [args] if args else kwargs.items():
            function.set(function.parameter(key), value)

    def get_input_index(self, input_name: str, func_name: str = "main") -> int:
        return self._function(func_name).index_of(input_name)

    def invoke(self, func_name: str, /, *args: Any, **kwargs: Any) -> Any:
        self.set_input(func_name, *args, **kwargs)
        self._last = func_name
        return self._function(func_name).run()

    invoke_stateful = invoke

    def run(self, /, *args: Any, **kwargs: Any) -> Any:
        return self.invoke("main", *args, **kwargs)

    def invoke_with_outputs(self, func_name: str, input_args: Mapping[str, Any], output_args: Sequence[Any]) -> None:
        """Writes the flattened result to the arrays `output_args`."""
        outputs = list(flatten(self.invoke(func_name, **input_args)))
        require(len(outputs) == len(output_args), f"the function has {counted(len(outputs), 'output')}")
        for out, tensor in zip(output_args, outputs):
            _into(out, tensor)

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
