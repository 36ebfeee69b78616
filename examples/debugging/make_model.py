"""Writes a small network with random weights as model.onnx, and an input for it as image.npz."""

import numpy as np
import onnx

model = onnx.parser.parse_model("""
<ir_version: 10, opset_import: ["" : 21]>
block (float[1, 3, 16, 16] image) => (float[1, 10] scores) {
  [stem] stem_out = Conv(image, stem_w)
  [stem_relu] wide = Relu(stem_out)
  [squeeze] squeeze_out = Conv(wide, squeeze_w)
  [squeeze_relu] narrow = Relu(squeeze_out)
  [expand] expand_out = Conv<pads = [1, 1, 1, 1]>(narrow, expand_w, expand_b)
  [skip] joined = Add(expand_out, wide)
  [pool] pooled = GlobalAveragePool(joined)
  [flatten] features = Flatten(pooled)
  [classify] scores = Gemm<transB = 1>(features, classify_w)
}""")
shapes = {
    "stem_w": (8, 3, 1, 1),
    "squeeze_w": (4, 8, 1, 1),
    "expand_w": (8, 4, 3, 3),
    "expand_b": (8,),
    "classify_w": (10, 8),
}
random = np.random.default_rng(0)
for name, shape in shapes.items():
    model.graph.initializer.append(onnx.numpy_helper.from_array(random.standard_normal(shape, "float32"), name))
onnx.save(model, "model.onnx")
np.savez("image.npz", image=random.standard_normal((1, 3, 16, 16), "float32"))
