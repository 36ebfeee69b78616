"""The model that the tests of commands work on."""

MODEL = """def @main(%data: Tensor[(1, 2, 5, 5), float32], %conv.w: Tensor[(4, 2, 3, 3), float32],
          %fc.w: Tensor[(3, 16), float32], %fc.b: Tensor[(3), float32]) {
  %0 = nn.conv2d(%data, %conv.w, strides=[2, 2]);
  let %"../flat" = nn.batch_flatten(%0);
  (nn.bias_add(nn.dense(%"../flat", %fc.w), %fc.b), %0)
}
"""
