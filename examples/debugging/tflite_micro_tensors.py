"""Saves what TFLite Micro computes in every layer, for `relay compare --against`.

python tflite_micro_tensors.py MODEL.tflite INPUT.npy OUT.npz
"""

import sys
from pathlib import Path

import numpy as np
import tflite
from tflite_micro.python.tflite_micro.runtime import Interpreter, InterpreterConfig

model_path, input_path, out_path = sys.argv[1:]
interpreter = Interpreter.from_file(
    model_path, arena_size=1 << 28, intrepreter_config=InterpreterConfig.kPreserveAllTensors
)
interpreter.set_input(np.load(input_path), 0)
interpreter.invoke()

graph = tflite.Model.GetRootAs(Path(model_path).read_bytes()).Subgraphs(0)
results = [index for layer in range(graph.OperatorsLength()) for index in graph.Operators(layer).OutputsAsNumpy()]
tensors = {graph.Tensors(index).Name().decode(): interpreter.GetTensor(index, 0)["tensor_data"] for index in results}
np.savez(out_path, **tensors)
