"""Runs a model's own file in ONNX Runtime, LiteRT or TFLite Micro, and takes every tensor that it computes."""

import multiprocessing
import re
import struct
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import NamedTuple

import numpy as np

from relay.ir.errors import RelayError, require
from relay.ir.tensor import Array

_NUMPY_HOLDS = re.compile(r"tensor\((float|float16|double|bool|u?int(8|16|32|64))\)")
_ARENA_BYTES = 1 << 30
"""For TFLite Micro, which then reuses no memory. Pages that it does not touch cost nothing."""


class PeerRun(NamedTuple):
    tensors: dict[str, Array]
    """The results of the main graph's layers, by name."""
    outputs: list[Array]


class Job(NamedTuple):
    path: Path
    inputs: Mapping[str, Array]
    """In the model's order."""
    signature: str | None
    runs: int
    """Each takes the same inputs, and the state that the one before has left."""


def _run_onnxruntime(job: Job) -> list[PeerRun]:
    import onnx
    import onnxruntime

    model = onnx.load(job.path, format="protobuf", load_external_data=False)
    outputs = [each.name for each in model.graph.output]
    layers = (node for node in model.graph.node if node.op_type != "Constant")
    inner = {name: None for node in layers for name in node.output if name and name not in outputs}
    model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in inner)
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
    options.log_severity_level = 4  # An error is raised too.
    folder = str(job.path.absolute().parent)
    options.add_session_config_entry("session.model_external_initializers_file_folder_path", folder)
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
    names = [each.name for each in session.get_outputs() if _NUMPY_HOLDS.fullmatch(each.type)]
    tensors = dict(zip(names, session.run(names, dict(job.inputs)))) if names else {}
    return [PeerRun(tensors, [tensors[name] for name in outputs] if tensors.keys() >= {*outputs} else [])]


def _start_litert(content: bytes, inputs: Mapping[int, Array]) -> Callable[[], Callable[[int], Array]]:
    from ai_edge_litert.interpreter import Interpreter, OpResolverType

    interpreter = Interpreter(
        model_content=content,
        experimental_op_resolver_type=OpResolverType.BUILTIN_REF,
        experimental_preserve_all_tensors=True,
    )
    for index, tensor in inputs.items():
        interpreter.resize_tensor_input(index, tensor.shape)
    interpreter.allocate_tensors()

    def invoke() -> Callable[[int], Array]:
        for index, tensor in inputs.items():
            interpreter.set_tensor(index, tensor)
        interpreter.invoke()
        return interpreter.get_tensor

    return invoke


def _start_micro(content: bytes, inputs: Mapping[int, Array]) -> Callable[[], Callable[[int], Array]]:
    from tflite_micro.python.tflite_micro.runtime import Interpreter, InterpreterConfig

    config = InterpreterConfig.kPreserveAllTensors
    interpreter = Interpreter.from_bytes(content, arena_size=_ARENA_BYTES, intrepreter_config=config)

    def invoke() -> Callable[[int], Array]:
        for position, tensor in enumerate(inputs.values()):
            interpreter.set_input(tensor, position)
        interpreter.invoke()
        return lambda index: np.array(interpreter.GetTensor(index, 0)["tensor_data"])

    return invoke


def _run_tflite(start: Callable[..., Callable[[], Callable[[int], Array]]], job: Job) -> list[PeerRun]:
    from relay.frontend.tflite_import.reader import read_model

    model = read_model(content := job.path.read_bytes(), "")
    entry = next((index for key, index in model.signatures.items() if job.signature in (key, None)), 0)
    graph = model.subgraphs[entry]
    made = [tensor for operator in graph.operators for tensor in operator.outputs if tensor.dtype != "resource"]
    uses = Counter(tensor.name for tensor in made)
    named = {each.name: each.index for each in made if each.name and uses[each.name] == 1 and each.dtype[:3] != "com"}
    inputs = {tensor.index: array for tensor, array in zip(graph.inputs, job.inputs.values(), strict=True)}
    invoke = start(_make_first(content, entry), inputs)
    return [
        PeerRun({name: read(index) for name, index in named.items()}, [read(each.index) for each in graph.outputs])
        for read in (invoke() for _ in range(job.runs))
    ]


def _make_first(content: bytes, subgraph: int) -> bytes:
    """TFLite Micro runs only a model's first subgraph, so the first entry of their list is pointed at this one."""
    import tflite

    root, patched = tflite.Model.GetRootAs(content), bytearray(content)
    entries = root._tab.Vector(root._tab.Offset(8))  # The model's third field.
    struct.pack_into("<I", patched, entries, root.Subgraphs(subgraph)._tab.Pos - entries)
    return bytes(patched)


class Peer(NamedTuple):
    suffix: str
    module: str
    package: str
    """What follows `pip install`."""
    run: Callable[[Job], list[PeerRun]]


PEERS = {
    "onnxruntime": Peer(".onnx", "onnxruntime", "onnxruntime", _run_onnxruntime),
    "litert": Peer(".tflite", "ai_edge_litert", "ai-edge-litert", partial(_run_tflite, _start_litert)),
    "tflite-micro": Peer(".tflite", "tflite_micro", "--pre tflite-micro", partial(_run_tflite, _start_micro)),
}


def require_peer(name: str, path: Path) -> None:
    """That the runtime is installed, and reads such a file."""
    peer = PEERS[name]
    advice = "to check a program against its model, give the model's file as the reference"
    require(path.suffix.lower() == peer.suffix, f"{name} runs only {peer.suffix} files, not {path}; {advice}")
    try:
        import_module(peer.module)
    except ImportError as error:
        raise RelayError(f"{name} is not installed ({error}): pip install {peer.package}") from None


def run_peer(name: str, job: Job) -> Sequence[PeerRun]:
    if PEERS[name].suffix != ".tflite":
        return _run_reporting(name, job)
    # TFLite's kernels abort the process on what they do not support.
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        try:
            return pool.submit(_run_reporting, name, job).result()
        except BrokenProcessPool:
            raise RelayError(f"{name} crashed on {job.path}") from None


def _run_reporting(name: str, job: Job) -> list[PeerRun]:
    try:
        return PEERS[name].run(job)
    except Exception as error:  # Each runtime has classes of its own, and not all of them can be pickled.
        raise RelayError(f"{name} cannot run {job.path}: {error}") from None
