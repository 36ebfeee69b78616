"""Saves what ONNX Runtime computes in every layer, for `relay compare --against`.

python onnxruntime_tensors.py MODEL.onnx INPUTS.npz OUT.npz
"""

import sys

import numpy as np
import onnx
import onnxruntime

model_path, inputs_path, out_path = sys.argv[1:]
model = onnx.load(model_path)
# A layer's name lasts through printing, and a tensor's does not.
keys = {name: node.name or name for node in model.graph.node if len(node.output) == 1 for name in node.output}
outputs = {output.name for output in model.graph.output}
model.graph.output.extend(onnx.ValueInfoProto(name=name) for name in keys if name not in outputs)

options = onnxruntime.SessionOptions()
options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_DISABLE_ALL
session = onnxruntime.InferenceSession(model.SerializeToString(), options)
np.savez(out_path, **dict(zip(keys.values(), session.run(list(keys), dict(np.load(inputs_path))))))
