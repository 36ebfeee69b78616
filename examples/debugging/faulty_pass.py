"""A plugin with one pass, which has a fault planted in it."""

import relay
from relay.dataflow_pattern import DFPatternCallback, is_op


class ToHWIO(DFPatternCallback):
    def __init__(self):
        super().__init__()
        self.pattern = is_op("nn.conv2d")(None).has_attr({"kernel_layout": "OIHW"})

    def callback(self, pre, post, node_map):
        data, weight = post.args
        weight = relay.transpose(weight, [3, 2, 1, 0])  # The fault: it must be [2, 3, 1, 0].
        return relay.Call(post.op, [data, weight], {**post.attrs, "kernel_layout": "HWIO"}, span=post.span)


@relay.transform.function_pass(opt_level=0, name="KernelsToHWIO")
def kernels_to_hwio(function, mod, ctx):
    return ToHWIO().rewrite(function)
