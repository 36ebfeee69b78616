"""A model with named layers, and its values worked by hand, for `relay cut` and `relay compare`."""

import numpy as np

MODEL = """def @main(%x: Tensor[(2, 2), float32], %w: Tensor[(2, 2), float32], %b: Tensor[(2), float32]) {
  %0 = nn.dense(%x, %w) /* span=fc/MatMul:0:0 */;
  %1 = add(%0, %b) /* span=fc/MatMul:0:0 */;
  %2 = nn.relu(%1) /* span=act:0:0 */;
  %3 = split(%2, indices_or_sections=2);
  let %sum = %3.0 + %3.1;
  %4 = cast(%sum, dtype="int8");
  (%4, %2)
}
"""
INPUTS = {"x": [[1, 2], [3, 4]], "w": [[1, 1], [1, -1]], "b": [10, 0]}
BY_HAND = {"0": [[3, -1], [7, -1]], "1": [[13, -1], [17, -1]], "2": [[13, 0], [17, 0]], "sum": [[30, 0]]}


def floats(tensors):
    return {name: np.array(value, "float32") for name, value in tensors.items()}
