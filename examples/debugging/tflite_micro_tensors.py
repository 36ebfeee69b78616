"""Saves what TFLite Micro computes in every layer, for `relay compare --against`.

python tflite_micro_tensors.py MODEL.tflite INPUT.npy... OUT.npz
"""

import sys
from pathlib import Path

import numpy as np
import tflite
from tflite_micro.python.tflite_micro.runtime import Interpreter, InterpreterConfig

model_path, *input_paths, out_path = sys.argv[1:]
interpreter = Interpreter.from_file(
    model_path, arena_size=1 << 28, intrepreter_config=InterpreterConfig.kPreserveAllTensors
)
for number, path in enumerate(input_paths):
    interpreter.set_input(np.load(path), number)
interpreter.invoke()

graph = tflite.Model.GetRootAs(Path(model_path).read_bytes()).Subgraphs(0)
results = [index for layer in range(graph.OperatorsLength()) for index in graph.Operators(layer).OutputsAsNumpy()]
named = {name.decode(): index for index in results if (name := graph.Tensors(index).Name())}
np.savez(out_path, **{name: interpreter.GetTensor(index, 0)["tensor_data"] for name, index in named.items()})
