"""One timing, in a process of its own: `cpu_timings.py ENGINE TASK ARGUMENT...` prints its seconds.

It also runs in the Python that has TVM, so each engine imports only what it needs.
"""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

LOOP_TURNS = 100_000
LOOP = """#[version = "0.0.5"]
def @count(%left: int32, %total: int32) -> int32 {
  if (%left == 0) { %total } else { @count(%left - 1, %total + 1) }
}
def @main(%turns: int32) -> int32 { @count(%turns, 0) }
"""
_SECONDS_FOR_EACH_TIMING = 1.5


def find_median_time(work: Callable[[], object]) -> float:
    """The first time warms up, and counts only if the work is too long to repeat."""
    times: list[float] = []
    while sum(times) < _SECONDS_FOR_EACH_TIMING:
        start = time.perf_counter()
        work()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:] or times)


class Relay:
    """Each public method is a task. It gives what is to be timed, or does its work at once for a whole process."""

    def __init__(self) -> None:
        import relay

        self.relay = relay

    def check_once(self, program: str) -> None:
        self._check_text(Path(program).read_text(encoding="utf-8-sig"))

    def check(self, program: str) -> Callable[[], object]:
        return partial(self._check_text, Path(program).read_text(encoding="utf-8-sig"))

    def print(self, program: str) -> Callable[[], object]:
        return self.check(program)().astext

    def run_once(self, program: str, inputs: str) -> None:
        self.run(program, inputs)()

    def run(self, program: str, inputs: str) -> Callable[[], object]:
        import numpy as np

        module, arrays = self.check(program)(), list(np.load(inputs).values())
        names = [param.name_hint for param in module["main"].params]
        return partial(self._compile_module(module, dict(zip(names[1:], arrays[1:]))), arrays[0])

    def loop(self) -> Callable[[], object]:
        import numpy as np

        executor = self.relay.create_executor("vm", mod=self._check_text(LOOP), target="llvm")
        return partial(executor.evaluate(), np.array(LOOP_TURNS, "int32"))

    def _check_text(self, text: str) -> Any:
        return self.relay.transform.InferType()(self.relay.parse(text))

    def _compile_module(self, module: Any, weights: dict[str, Any]) -> Callable[[Any], object]:
        return self.relay.create_executor(mod=module, params=weights).evaluate()


class Tvm(Relay):
    def __init__(self) -> None:
        from tvm import relay

        self.relay = relay

    def _check_text(self, text: str) -> Any:
        return self.relay.parse(text)  # It checks types too.

    def _compile_module(self, module: Any, weights: dict[str, Any]) -> Callable[[Any], object]:
        import tvm
        from tvm.contrib.graph_executor import GraphModule

        target = f"llvm -mcpu={tvm.target.codegen.llvm_get_system_cpu()}"
        # With the weights as constants, TVM would fold away the parts of a model that only its mask feeds.
        floats = {name: array for name, array in weights.items() if array.dtype.kind == "f"}
        with tvm.transform.PassContext(opt_level=3):
            graph = GraphModule(self.relay.build(module, target, params=floats)["default"](tvm.cpu()))
        for name in weights.keys() - floats.keys():
            graph.set_input(name, weights[name])

        def run(data: Any) -> object:
            graph.run(**{module["main"].params[0].name_hint: data})
            return graph.get_output(0).numpy()

        return run


class Torch:
    """The same architectures from networks.py, in PyTorch's own fused layers."""

    def run(self, program: str, inputs: str) -> Callable[[], object]:
        import networks
        import torch

        torch.set_grad_enabled(False)
        if Path(program).stem == "resnet18":
            network, data = networks.RESNETS[18], torch.randn(1, 3, 224, 224)
        else:
            network = partial(networks.bert, length=128, words=30522, layers=6, width=384, heads=12)
            data = torch.randint(30522, (128,))
        return self._prepare_run(network, data)

    def _prepare_run(self, network: Any, data: Any) -> Callable[[], object]:
        import networks

        return partial(networks.build_torch_module(network, data), data)


class OnnxRuntime(Torch):
    def _prepare_run(self, network: Any, data: Any) -> Callable[[], object]:
        import networks
        import onnxruntime
        import torch

        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        session = onnxruntime.InferenceSession(networks.export_network(network, data, input_names=["data"]), options)
        return partial(session.run, None, {"data": data.numpy()})


ENGINES = {"relay-ir": Relay, "TVM": Tvm, "PyTorch": Torch, "ONNX Runtime": OnnxRuntime}

if __name__ == "__main__":
    engine, task, *arguments = sys.argv[1:]
    if work := getattr(ENGINES[engine](), task)(*arguments):
        print(find_median_time(work))
